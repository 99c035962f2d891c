// The set of call stacks that have been seen. It takes no lock.
#include "trials.h"

enum { kKeySlots = 1 << 18, kMostKeys = kKeySlots / 2 };

static uint64_t* keys;
static size_t key_count;

void start_keys(void) { keys = map_unscanned(kKeySlots * sizeof *keys); }

bool is_new(uint64_t key) {
  if (key_count >= kMostKeys) return false;
  for (size_t slot = (key >> 1) % kKeySlots;; slot = (slot + 1) % kKeySlots) {
    uint64_t before = __sync_val_compare_and_swap(&keys[slot], 0, key);
    if (before == key) return false;
    if (!before) break;
  }
  if (__atomic_add_fetch(&key_count, 1, __ATOMIC_RELAXED) == kMostKeys) write_record(-1, NULL, 0, "full");
  return true;
}
