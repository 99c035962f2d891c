// Decides about each place where threads synchronize: a survey logs it, and a trial pauses there if it is the plan's.
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>

#include "delays.h"

enum { kCallerSlots = 1 << 14, kAlwaysWalked = 2048, kThenOneIn = 32 };

WEAK void __sanitizer_set_report_path(const char* path);

bool is_armed;
static uint64_t test_number;
static THREAD_LOCAL bool is_deciding;

static uint64_t point_number(const char* point) {
  uint64_t hash = 0;
  while (*point) hash = mixed(hash, (uint8_t)*point++);
  return hash;
}

// Taking a stack costs a hundred times as much as a lock does. Calls from one place and depth mostly share theirs.
static bool is_worth_a_stack(void* caller) {
  static struct {
    uint64_t key, count;
  } callers[kCallerSlots];
  uint64_t key = mixed(mixed(test_number, (uintptr_t)caller), (uintptr_t)__builtin_frame_address(0));
  __auto_type slot = &callers[key % kCallerSlots];
  if (slot->key != key) slot->key = key, slot->count = 0;
  return ++slot->count < kAlwaysWalked || slot->count % kThenOneIn == 0;
}

// A trial logs its site too, which proves that it came there.
static bool decide(const char* point, void* caller) {
  bool is_survey = plan.mode == kSurvey;
  if (is_survey ? !is_worth_a_stack(caller) : !may_pause() || !is_planned_caller(place_of(caller))) return false;
  Stack stack;
  uint64_t key = take_key(&stack);
  if (!key) return false;
  key = mixed(key, point_number(point));
  if (!is_survey && !planned_site(key)) return false;
  if (is_new(mixed(key, test_number) | 1))
    write_record(-1, stack.places, stack.count, "site %" PRIx64 " %s", key, point);
  return !is_survey;
}

bool is_delayed(const char* point, void* caller) {
  if (!is_armed || is_deciding || !has_threads()) return false;
  int error = errno;
  is_deciding = true;
  bool result = decide(point, caller);
  is_deciding = false;
  errno = error;
  return result;
}

void reach(const char* point, void* caller) {
  if (is_delayed(point, caller)) pause_thread();
}

// `inside/worker/trials.py` calls these two. Each of pytest's tests has its own sites.
EXPORT void sanrig_begin_test(const char* name) {
  if (plan.mode == kOff) return;
  write_record(-1, NULL, 0, "test %s", name);
  test_number++;
  is_armed = true;
}

EXPORT void sanrig_end_test(int has_failed) { is_armed = false; }

__attribute__((constructor)) static void start(void) {
  if (!__sanitizer_set_report_path) return;  // a shell, or another program on the way to the test
  int error = errno;
  read_plan();
  if (plan.mode != kOff) {
    start_keys();
    forget_modules();
    pthread_atfork(NULL, NULL, forget_threads);
    write_record(-1, NULL, 0, "started");
    is_armed = !plan.is_pytest;
  }
  errno = error;
}
