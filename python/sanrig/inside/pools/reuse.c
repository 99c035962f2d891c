// The experiment that tells whether a pool takes a slot to be free: its allocator then hands that slot out again.
#include "pools.h"

typedef struct {
  Slot slot;
  uintptr_t site, arguments[kArguments];
  size_t most_calls, most_bytes;
  Reuse reuse;
} Attempt;

static void allocate_until_reused(void* data) {
  Attempt* attempt = data;
  const Slot* slot = &attempt->slot;
  if (attempt->site) call_again(attempt->site, attempt->arguments);
  size_t calls_left = attempt->most_bytes / slot->size + 4;
  if (calls_left > attempt->most_calls) calls_left = attempt->most_calls;
  while (calls_left--) {
    uintptr_t result = call_again(slot->site, slot->arguments);
    if (!is_pointer(result)) return;
    const Slot* other = slot_at(result);
    if (result < slot->real + slot->size && slot->real < result + slot->size) {
      attempt->reuse.comes_back = true;
      if (calls_left > 4) calls_left = 4;
    } else if (other && !other->released_by && other->allocator == slot->allocator) {
      attempt->reuse.others_come_back = true;
    }
  }
}

// Unless `site` is 0, that function is called first. Do not hold the lock.
Reuse try_reuse(const Slot* slot, uintptr_t site, const uintptr_t* arguments, Effort effort) {
  Attempt attempt = {*slot, site, .most_calls = 1 << effort};
  attempt.most_bytes = 64 * attempt.most_calls;
  if (site) copy_bytes(attempt.arguments, arguments, sizeof attempt.arguments);
  run_confined(allocate_until_reused, &attempt, sizeof attempt, 50 + (1 << effort) / 1000);
  return attempt.reuse;
}
