// Makes and frees the stand-ins.
//
// A strict one has its slot's exact size, and is freed with it. A lenient one has room on both sides and outlives its
// slot. A test that has a bug with the first, and passes with the second, does not depend on where its slots lie.
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "pools.h"

enum { kRoomBefore = 128, kAmpleRoom = 8192, kAmpleSlots = 1 << 14, kRoomAfter = 512, kOutliving = 1 << 17 };

static const uintptr_t kMark = 0x5a6e7c01d0575107;  // at the start of a lenient block, before its slot's address

void __lsan_disable(void);
void __lsan_enable(void);

// The real slot's alignment, as far as the caller can have meant it.
static size_t alignment_of(const Slot* slot) {
  const Fact* allocator = slot->allocator;
  size_t natural = slot->real & -slot->real, unit = allocator->size_arguments ? allocator->step : slot->size;
  size_t wanted = unit & -unit;
  for (int i = 0; i < kArguments; i++) {
    uintptr_t value = allocator->size_arguments >> i & 1 ? 0 : slot->arguments[i];
    if (value > wanted && value <= natural && !(value & (value - 1))) wanted = value;
  }
  if (wanted > natural) wanted = natural;
  return wanted < 16 ? 16 : wanted;
}

// Leaves `block` at 0 if there is no memory.
void make_stand_in(Slot* slot) {
  bool is_lenient = shared->mode == kLenient, may_leak = slot->allocator->leak_check && !is_lenient;
  size_t header = slot->allocator->header, alignment = alignment_of(slot);
  size_t before = round_up(is_lenient ? kRoomBefore : header, alignment);
  size_t after = !is_lenient ? 0 : last_serial < kAmpleSlots ? kAmpleRoom : kRoomAfter;
  if (!may_leak) __lsan_disable();
  char* block = sanrig_as_called_from(alignment, before + slot->size + after, memalign, slot->site);
  if (!may_leak) __lsan_enable();
  if (!block) return;
  slot->block = (uintptr_t)block;
  slot->stand_in = slot->block + before;
  if (is_lenient) {
    memset(block, 0xa5, before);
    memset(block + before + slot->size, 0, after);
    ((uintptr_t*)block)[0] = kMark;
    ((uintptr_t*)block)[1] = slot->real;
  }
  take_back(slot);
  // Code that still uses the real slot would see stale bytes. The poison shows that there is such code.
  if (!slot->allocator->is_unguarded) __asan_poison_memory_region(slot->real, slot->size);
}

// Brings the real slot up to date, for one of the pool's own functions.
void lend(Slot* slot) {
  slot->is_lent = true;
  if (!slot->stand_in) return;
  __asan_unpoison_memory_region(slot->real, slot->size);
  copy_bytes((void*)slot->real, (const void*)slot->stand_in, slot->size);
}

void take_back(const Slot* slot) {
  size_t header = slot->allocator->header;
  copy_bytes((void*)(slot->stand_in - header), (const void*)(slot->real - header), header + slot->size);
}

// Do not hold the lock. `site` is in the pool's function that ended the slot.
void free_stand_in(uintptr_t block, uintptr_t site) {
  static uintptr_t outliving[kOutliving];
  static size_t next;
  if (block && shared->mode == kLenient) {
    size_t turn = __atomic_fetch_add(&next, 1, __ATOMIC_RELAXED);
    block = __atomic_exchange_n(&outliving[turn % kOutliving], block, __ATOMIC_RELAXED);
  }
  if (block) sanrig_as_called_from(block, 0, free, site);
}

// For an address that is no live stand-in. If it is a freed one, ASan reports that. Returns what the pool is to get.
uintptr_t release_again(uintptr_t stand_in, uintptr_t site) {
  if (shared->mode == kLenient) {
    const uintptr_t* block = (const uintptr_t*)(stand_in - kRoomBefore);
    return __sanitizer_get_ownership((uintptr_t)block) && block[0] == kMark ? block[1] : stand_in;
  }
  enum { kFreedHeap = 0xfd };
  uintptr_t block;
  size_t size;
  if (__asan_region_is_poisoned(stand_in, 1) && *(const uint8_t*)((stand_in >> 3) + 0x7fff8000) == kFreedHeap) {
    __asan_locate_address(stand_in, NULL, 0, &block, &size);
    sanrig_as_called_from(block, 0, free, site);
  }
  return stand_in;
}
