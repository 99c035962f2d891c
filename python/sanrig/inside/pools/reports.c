// Checks each of ASan's reports against the real pool, just before the process ends.
//
// A report that the pool contradicts proves one of the facts wrong. sanrig then discards it, and runs the test again.
#include "pools.h"

uintptr_t __asan_get_report_address(void);
uintptr_t __asan_get_report_bp(void);
const char* __asan_get_report_description(void);

static void note_change(void) { __atomic_fetch_add(&shared->changes, 1, __ATOMIC_RELAXED); }

void note_trouble(Fact* allocator, Trouble trouble) {
  if (!allocator->trouble) allocator->trouble = trouble;
  note_change();
}

static const Slot* slot_around(uintptr_t real) {
  const Slot* smallest = NULL;
  for (const Slot* slot = NULL; (slot = next_slot(slot));) {
    if (real - slot->real < slot->size && (!smallest || slot->size < smallest->size)) smallest = slot;
  }
  return smallest;
}

// A released slot's block may be in use again, so the newest counts.
static const Slot* slot_of_block(uintptr_t block) {
  const Slot* newest = NULL;
  for (const Slot* slot = NULL; (slot = next_slot(slot));) {
    if (slot->block == block && (!newest || slot->serial > newest->serial)) newest = slot;
  }
  return newest;
}

static void on_real_slot_touched(const Slot* slot) {
  Fact* allocator = slot->allocator;
  // After a reset that has no function, the allocator may clear what it hands out again.
  if (allocator->ends_in_bulk && is_allocating((const uintptr_t*)__asan_get_report_bp())) {
    allocator->is_unguarded = true;
    note_change();
  } else {
    note_trouble(allocator, kTouched);
  }
}

// The function may release only at times, as one that counts references does.
static void check_release(const Slot* slot) {
  if (try_reuse(slot, 0, NULL, kThorough).comes_back) return;
  Fact* fact = slot->released_by;
  if (fact->role == kRelease) fact->role = kBorrower;
  if (fact->role == kReset) fact->role = kRewind;
  slot->allocator->leak_check = kNoLeakCheck;
  note_change();
}

// Only a slot that was asked for in the same way says something about this one, since the size may come from a type.
static bool is_alike(const Slot* slot, const Slot* other) {
  for (int i = 0; other && i < 3; i++) {
    if (is_pointer(slot->arguments[i]) && slot->arguments[i] != other->arguments[i]) return false;
  }
  return other && other->allocator == slot->allocator;
}

static bool has_neighbour(const Slot* slot, size_t distance) {
  const Slot* next = slot_at(slot->real + distance);
  return (next && !next->released_by) || is_alike(slot, next) || is_alike(slot, slot_at(slot->real - distance));
}

// Whether the real slot is no larger than its stand-in, apart from rounding.
static bool has_right_size(const Slot* slot) {
  const Fact* allocator = slot->allocator;
  if (allocator->is_cache) return true;
  size_t expected = slot->size + allocator->header;
  if (!allocator->size_arguments && has_neighbour(slot, expected)) return true;
  size_t spacing = measure_spacing(slot->site, slot->arguments, allocator->size_arguments ? 0 : slot->real);
  if (!allocator->size_arguments) return spacing == expected;
  if (allocator->tells_size) return spacing <= expected;
  size_t size_class = allocator->step;
  while (size_class < expected) size_class *= 2;
  return spacing <= size_class || spacing < expected + allocator->step + 64;
}

// The lock stays held, so that other threads leave the table alone.
void on_report(const char* text) {
  if (is_experiment) end_experiment();
  is_busy = true;
  lock_slots();
  uintptr_t address = __asan_get_report_address(), block = 0;
  size_t size;
  if (hash_text(0, __asan_get_report_description()) == hash_text(0, "use-after-poison") ||
      hash_text(0, __asan_get_report_description()) == hash_text(0, "unknown-crash")) {
    const Slot* touched = slot_around(address);
    if (touched && touched->stand_in && !touched->released_by) return on_real_slot_touched(touched);
  }
  if (!is_pointer(address) || shared->mode == kLenient) return;
  __asan_locate_address(address, NULL, 0, &block, &size);
  const Slot* slot = block ? slot_of_block(block) : NULL;
  if (!slot) return;  // the pool has handed it out again or freed its memory, which is proof enough
  if (slot->released_by) {
    if (!__sanitizer_get_ownership(block)) check_release(slot);
  } else if (address < slot->stand_in) {
    if (!slot_around(slot->real - (slot->stand_in - address))) note_trouble(slot->allocator, kReadsHeader);
  } else if (!has_right_size(slot)) {
    note_trouble(slot->allocator, kWrongSize);
  }
}
