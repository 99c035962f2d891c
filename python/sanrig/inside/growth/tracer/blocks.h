// Remembers the site and the size of each heap block in a side table, so that the blocks themselves stay as the
// program's own allocator made them. The table has one slot for each 32 bytes of address space.
#pragma once

#include "sites.h"
#include "timeline.h"

enum {
  kRegionBits = 26,
  kAddressBits = sizeof(void*) == 8 ? 48 : 32,
  kSizeBits = 11,
  kLongSize = (1 << kSizeBits) - 1
};

// A block of kLongSize or more has its size in the next two slots, 31 bits in each, with `is_size` set.
typedef union {
  uint32_t all;
  struct {
    uint32_t site : kSiteBits, size : kSizeBits, offset : 2, is_marked : 1, is_size : 1;
  };
} Slot;

typedef struct {
  Slot slots[(1 << kRegionBits >> 5) + 2];
  Slot tiny[1 << kRegionBits >> 3];  // for blocks so small that several may share 32 bytes
} Region;

extern HIDDEN Region** regions;

// Must come before `open_table`. False on failure.
int start_blocks(void);
Region* add_region(uintptr_t address);

static inline Region* region_of(uintptr_t address) {
  return regions[(uint64_t)address >> kRegionBits & ((1 << (kAddressBits - kRegionBits)) - 1)];
}

static inline uintptr_t in_region(uintptr_t address) { return address & ((1 << kRegionBits) - 1); }

// The slot of the block that starts at this address, if there is one.
ALWAYS_INLINE Slot* slot_of(uintptr_t address) {
  Region* region = region_of(address);
  if (!region) return NULL;
  Slot* slot = &region->slots[in_region(address) >> 5];
  if (slot->all && !slot->is_size && slot->offset == (address >> 3 & 3)) return slot;
  slot = &region->tiny[in_region(address) >> 3];
  return slot->all ? slot : NULL;
}

static inline size_t size_in(const Slot* slot) {
  if (slot->size != kLongSize) return slot->size;
  return (size_t)((uint64_t)(slot[1].all & INT32_MAX) << 31 | (slot[2].all & INT32_MAX));
}

ALWAYS_INLINE void release_slot(Slot* slot) {
  add_to_site(slot->site, -(int64_t)size_in(slot), -1);
  if (slot->size == kLongSize) slot[1].all = slot[2].all = 0;
  slot->all = 0;
}

// The allocator puts blocks of `tiny_limit` bytes or less closer than 32 bytes apart.
ALWAYS_INLINE void note_block(void* block, size_t size, void* caller, ptrdiff_t tiny_limit) {
  if (!block || !table || is_paused) return;
  uintptr_t address = (uintptr_t)block;
  Region* region = region_of(address);
  if (__builtin_expect(!region, 0) && !(region = add_region(address))) return;
  int is_tiny = (ptrdiff_t)size <= tiny_limit;
  Slot* slot = is_tiny ? &region->tiny[in_region(address) >> 3] : &region->slots[in_region(address) >> 5];
  if (__builtin_expect(slot->all && !slot->is_size, 0)) release_slot(slot);  // it was freed in a way that is not seen
  uint32_t site = site_for(kHeap, caller, size);
  slot->all =
      (Slot){.site = site, .size = size < kLongSize ? (uint32_t)size : kLongSize, .offset = address >> 3 & 3}.all;
  if (size >= kLongSize) {
    slot[1].all = (uint32_t)((uint64_t)size >> 31) | 1u << 31;
    slot[2].all = (uint32_t)size | 1u << 31;
  }
  add_to_site(site, (int64_t)size, 1);
  count_event(size);
}

// Call it before the block is freed, since another thread may get the address at once. Returns its size.
ALWAYS_INLINE size_t forget_block(void* block) {
  Slot* slot = block && table ? slot_of((uintptr_t)block) : NULL;
  if (!slot) return 0;
  size_t size = size_in(slot);
  release_slot(slot);
  return size;
}
