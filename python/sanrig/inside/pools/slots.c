// The table of slots: by real address, by stand-in, and the live ones of each pool in the order of their allocation.
#include <sys/syscall.h>

#include "pools.h"

enum { kSlotLimit = 1 << 26, kBuckets = 1 << 20, kBucketBytes = 128, kPoolBuckets = 1 << 10 };

typedef struct {
  Slot *by_real[kBuckets], *by_stand_in[kBuckets];
  Slot *oldest[kPoolBuckets], *newest[kPoolBuckets];
  Slot* unused;
  size_t used, count;
  Slot slots[kSlotLimit];
} Table;

uint64_t last_serial;
static Table* table;
static bool is_locked;

bool open_slots(void) { return (table = map_private(sizeof *table)); }

void lock_slots(void) {
  while (__atomic_exchange_n(&is_locked, true, __ATOMIC_ACQUIRE)) raw_syscall(SYS_sched_yield, 0, 0, 0, 0, 0, 0);
}

void unlock_slots(void) { __atomic_store_n(&is_locked, false, __ATOMIC_RELEASE); }

bool has_slots(void) { return table->count; }

static Slot** real_bucket(uintptr_t real) { return &table->by_real[real / kBucketBytes % kBuckets]; }

static Slot** stand_in_bucket(uintptr_t stand_in) { return &table->by_stand_in[stand_in / 32 % kBuckets]; }

// Global pools are told apart by their allocators.
static size_t pool_bucket(uintptr_t pool, const Fact* allocator) {
  return ((pool ? pool : (uintptr_t)allocator) * 0x9e3779b97f4a7c15 >> 32) % kPoolBuckets;
}

// NULL if the table is full.
Slot* add_slot(const Slot* values) {
  Slot* slot = table->unused;
  if (!slot && table->used == kSlotLimit) return NULL;
  if (slot) table->unused = slot->next_by_real;
  if (!slot) slot = &table->slots[table->used++];
  *slot = *values;
  table->count++;
  slot->serial = ++last_serial;
  slot->next_by_real = *real_bucket(slot->real);
  *real_bucket(slot->real) = slot;
  if (slot->stand_in) {
    slot->next_by_stand_in = *stand_in_bucket(slot->stand_in);
    *stand_in_bucket(slot->stand_in) = slot;
  }
  size_t pool = pool_bucket(slot->pool, slot->allocator);
  slot->older = table->newest[pool];
  *(slot->older ? &slot->older->newer : &table->oldest[pool]) = slot;
  return table->newest[pool] = slot;
}

void mark_released(Slot* slot, Fact* by) {
  size_t pool = pool_bucket(slot->pool, slot->allocator);
  *(slot->older ? &slot->older->newer : &table->oldest[pool]) = slot->newer;
  *(slot->newer ? &slot->newer->older : &table->newest[pool]) = slot->older;
  slot->released_by = by;
  if (!slot->stand_in) return;
  Slot** link = stand_in_bucket(slot->stand_in);
  while (*link != slot) link = &(*link)->next_by_stand_in;
  *link = slot->next_by_stand_in;
}

void remove_slot(Slot* slot) {
  if (!slot->released_by) mark_released(slot, slot->allocator);
  Slot** link = real_bucket(slot->real);
  while (*link != slot) link = &(*link)->next_by_real;
  *link = slot->next_by_real;
  slot->real = 0;
  slot->next_by_real = table->unused;
  table->unused = slot;
  table->count--;
}

// Where one pool lies in a slot of another, the inner one's.
Slot* slot_at(uintptr_t real) {
  Slot* slot = *real_bucket(real);
  while (slot && slot->real != real) slot = slot->next_by_real;
  return slot;
}

// Only a live one.
Slot* slot_behind(uintptr_t stand_in) {
  Slot* slot = *stand_in_bucket(stand_in);
  while (slot && slot->stand_in != stand_in) slot = slot->next_by_stand_in;
  return slot;
}

// Iterates over the slots that overlap a range, apart from one that starts long before it. Begin with `*cursor` at 0.
// `after` is the last one that this returned and that is still in the table, or NULL.
Slot* next_overlapping(uintptr_t* cursor, uintptr_t start, uintptr_t end, const Slot* after) {
  if (!*cursor) *cursor = (start / kBucketBytes - 1) * kBucketBytes;
  for (; *cursor < end; *cursor += kBucketBytes) {
    bool resumes = after && after->real - *cursor < kBucketBytes;
    for (Slot* slot = resumes ? after->next_by_real : *real_bucket(*cursor); slot; slot = slot->next_by_real) {
      if (slot->real - *cursor < kBucketBytes && slot->real < end && slot->real + slot->size > start) return slot;
    }
  }
  return NULL;
}

// Iterates over a pool's live slots. Begin with `after` at NULL.
Slot* next_live(const Slot* after, uintptr_t pool, const Fact* allocator, bool newest_first) {
  size_t bucket = pool_bucket(pool, allocator);
  Slot* slot = newest_first ? table->newest[bucket] : table->oldest[bucket];
  if (after) slot = newest_first ? after->older : after->newer;
  while (slot && (slot->pool != pool || (!pool && slot->allocator != allocator))) {
    slot = newest_first ? slot->older : slot->newer;
  }
  return slot;
}

// Iterates over all slots. Begin with `after` at NULL.
Slot* next_slot(const Slot* after) {
  for (size_t number = after ? after - table->slots + 1 : 0; number < table->used; number++) {
    if (table->slots[number].real) return &table->slots[number];
  }
  return NULL;
}
