// Pauses a thread until the others can get no further without it, or for the plan's time.
//
// The first thread at the site leads. Others that come there meanwhile follow it, once each, so that no sibling can
// do its work for it. They go on before the leader does, and from then on pass it freely. If there were any, a second
// trial has the leader go on first.
// It uses raw system calls, which TSan does not take for synchronization, and which cannot be cancelled.
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "delays.h"

// All times are in microseconds.
enum { kMostThreads = 1024, kFirstStep = 50, kLongestStep = 2000, kOnBusyMachine = 10 };
enum { kMostFollowers = 3, kExitSteps = 500 };

// In the order in which one thread's state outweighs another's.
typedef enum { kBlocked, kAsleep, kRunnable } State;

bool has_paused;
static int threads[kMostThreads], thread_count;
static volatile int is_pausing, followers, is_exiting;
static THREAD_LOCAL bool has_been_late;
static long time_paused;

void count_thread(int change) { __atomic_add_fetch(&thread_count, change, __ATOMIC_RELAXED); }

void forget_threads(void) { thread_count = is_pausing = followers = 0; }

bool has_threads(void) { return __atomic_load_n(&thread_count, __ATOMIC_RELAXED) > 0; }

// The threads are listed here because /proc has the sanitizer's own among them. Those that end are struck off later.
void remember_this_thread(void) {
  int id = (int)syscall(SYS_gettid);
  for (int i = 0; i < kMostThreads; i++) {
    if (__sync_bool_compare_and_swap(&threads[i], 0, id)) return;
  }
  threads[id % kMostThreads] = id;
}

static long now(clockid_t clock) {
  struct timespec time;
  syscall(SYS_clock_gettime, clock, &time);
  return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

// The file says "running", or has the number and the arguments of the system call that the thread sleeps in.
static State state_of(int* thread) {
  char path[64], text[256], *rest = text;
  if (!*thread || *thread == syscall(SYS_gettid)) return kBlocked;
  snprintf(path, sizeof path, "/proc/self/task/%d/syscall", *thread);
  long file = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
  if (file < 0 && errno == ENOENT) return *thread = 0, kBlocked;
  long size = syscall(SYS_read, file, text, sizeof text - 1);
  syscall(SYS_close, file);
  if (size <= 0) return kAsleep;
  if (text[0] == 'r') return kRunnable;
  text[size] = 0;
  unsigned long words[5];
  for (int i = 0; i < 5; i++) words[i] = strtoul(rest, &rest, 0);
  bool is_paused = words[1] == (uintptr_t)&is_exiting;
  return words[0] == SYS_futex && (!words[4] || is_paused) ? kBlocked : kAsleep;
}

static State state_of_others(void) {
  int main_thread = (int)syscall(SYS_getpid), listed = 1;
  State state = state_of(&main_thread);
  for (int i = 0; i < kMostThreads && state != kRunnable; i++) {
    State own = state_of(&threads[i]);
    state = own > state ? own : state;
    listed += threads[i] != 0;
  }
  return listed <= thread_count ? kRunnable : state;  // one has been created, and has not started yet
}

// A site that is reached again and again gets shorter pauses, and in the end none, so that the test finishes.
static long longest_pause(void) {
  long full = plan.pause_milliseconds * 1000;
  if (is_exiting || time_paused >= 4 * full) return 0;
  return time_paused < 2 * full ? full : time_paused < 3 * full ? full / 10 : full / 100;
}

bool may_pause(void) { return longest_pause() && !((is_pausing || followers) && has_been_late); }

// Returns the time that counts. Time in which the others wanted a processor and had none does not.
static long wait_for_others(long limit, bool is_leader) {
  long start = now(CLOCK_MONOTONIC), counted = 0, step = kFirstStep;
  int blocked = 0;  // it takes two looks, because the threads are read one by one
  while (blocked < 2 && counted < limit && now(CLOCK_MONOTONIC) - start < kOnBusyMachine * limit && !is_exiting) {
    long wall = now(CLOCK_MONOTONIC), used = now(CLOCK_PROCESS_CPUTIME_ID);
    syscall(SYS_futex, &is_exiting, FUTEX_WAIT_PRIVATE, 0, &(struct timespec){0, step * 1000});
    step = 2 * step < kLongestStep ? 2 * step : kLongestStep;
    if (is_leader && followers && plan.leader_first) break;
    if (is_leader && followers) continue;
    wall = now(CLOCK_MONOTONIC) - wall;
    used = now(CLOCK_PROCESS_CPUTIME_ID) - used;
    State state = state_of_others();
    counted += state != kAsleep && used < wall ? used : wall;
    blocked = state == kBlocked ? blocked + 1 : 0;
  }
  return counted + kFirstStep;
}

// A thread that is still paused when the program ends would never get to show what it does next.
static void let_late_threads_run(void) {
  is_exiting = 1;
  if (!is_pausing) return;
  for (int step = 0; step < kExitSteps && (is_pausing || state_of_others() == kRunnable); step++) {
    syscall(SYS_nanosleep, &(struct timespec){0, kLongestStep * 1000}, NULL);
  }
}

void pause_thread(void) {
  int error = errno;
  bool was_late = has_been_late;
  has_been_late = true;
  if (!__atomic_exchange_n(&has_paused, true, __ATOMIC_RELAXED)) atexit(let_late_threads_run);
  if (!__atomic_exchange_n(&is_pausing, 1, __ATOMIC_ACQUIRE)) {
    time_paused += wait_for_others(longest_pause(), true);
    __atomic_store_n(&is_pausing, 0, __ATOMIC_RELEASE);
  } else if (!was_late && followers < kMostFollowers) {
    write_record(-1, NULL, 0, "followed");
    __atomic_add_fetch(&followers, 1, __ATOMIC_RELAXED);
    time_paused += wait_for_others(longest_pause(), false) / kMostFollowers;
    __atomic_sub_fetch(&followers, 1, __ATOMIC_RELAXED);
  }
  errno = error;
}
