// The library behind --fail-allocations. It is preloaded ahead of ASan, and built without instrumentation.
// `sanrig/allocations/protocol.py` describes the plan that it reads and the logs that it writes.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))
#define WEAK __attribute__((weak))
#define THREAD_LOCAL __attribute__((tls_model("initial-exec"))) __thread

enum { kMostFrames = 256 };

// A code address that means the same in every process: a hash of its module's path, then its offset there.
typedef uint64_t Place;

typedef struct {
  int count;
  uintptr_t entry;            // the project's outermost function, or 0 if the stack was cut short
  Place places[kMostFrames];  // innermost first
  uintptr_t addresses[kMostFrames], stack_pointers[kMostFrames];
} Stack;

typedef enum { kOff, kSurvey, kFork, kRefuse } Mode;

typedef struct {
  uint64_t key;
  Place caller;  // where the test goes on once its call has returned
  int number, caller_depth;
  int is_inlined;  // project code may be inlined into the caller, so the caller's return is checked too
} Site;

typedef struct {
  Mode mode;
  bool is_pytest;
  long deadline, trial_seconds;
} Plan;

// plan.c
extern Plan plan;
void read_plan(void);
bool is_project_file(const char* path);
const Site* planned_site(uint64_t key);
int open_log(const char* name, int flags);
void write_record(int log, const Place* places, int count, const char* format, ...);  // log -1: the shared log
void* map_unscanned(size_t bytes);

// stacks.c
bool is_project_code(void* address);
uint64_t take_key(Stack* stack);  // 0 unless the project's code is near the top
void take_stack(Stack* stack);
void forget_modules(void);

// sites.c
extern bool is_armed;
bool refuses(const char* function, size_t size, void* direct_caller);
void* allocated(void* block);
void forget_blocks(void);
bool may_have_leaked(void);
void write_recent_blocks(int log);

// trial.c
extern int trial_log;
void remember_crash_handlers(void);
bool start_trial(const Site* site, const char* function, size_t size, const Stack* stack);  // true: refuse it
void shorten_trial(void);
void end_test(int status, void* unused);
_Noreturn void end_trial(const char* record);

// confine.c
bool has_other_threads(void);
bool confine(void);

// call_end.c
void await_return(const Site* site, const Stack* stack);
void notice_catch(uintptr_t handler, uintptr_t stack_pointer);

// python.c
typedef void (*VisitRange)(const void* start, size_t size);
extern char current_test[];
void for_python_frames(VisitRange visit);  // LSan does not know where CPython keeps its local variables
