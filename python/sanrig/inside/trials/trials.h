// What the libraries of all kinds of site share. Each is preloaded ahead of the sanitizer, and is not instrumented.
// `sanrig/trials/protocol.py` describes the plan that they read and the log that they write.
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

typedef enum { kOff, kSurvey, kFork, kInProcess } Mode;

typedef struct {
  uint64_t key;
  Place caller;  // a return address: into the test for an allocation, and from the delayed call for a delay
  int number, caller_depth;
  int is_inlined;  // project code may be inlined into the caller, so the caller's return is checked too
} Site;

typedef struct {
  Mode mode;
  bool is_pytest, leader_first;
  long deadline, trial_seconds, pause_milliseconds;
} Plan;

// plan.c
extern Plan plan;
void read_plan(void);
bool is_project_file(const char* path);
const Site* planned_site(uint64_t key);
bool is_planned_caller(Place caller);
int open_log(const char* name, int flags);
void write_record(int log, const Place* places, int count, const char* format, ...);  // log -1: the shared log
void* map_unscanned(size_t bytes);

// stacks.c
uint64_t mixed(uint64_t hash, uint64_t value);
Place place_of(void* address);
bool is_project_code(void* address);
uint64_t take_key(Stack* stack);  // 0 unless the project's code is near the top
void take_stack(Stack* stack);
void forget_modules(void);

// keys.c
void start_keys(void);
bool is_new(uint64_t key);  // true only the first time

// Each kind defines this. Under pytest it holds only during a test.
extern bool is_armed;
