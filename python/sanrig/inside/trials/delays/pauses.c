// Pauses one thread at a time, until the others can get no further without it, or for the plan's time.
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

// In the order in which one thread's state outweighs another's.
typedef enum { kBlocked, kAsleep, kRunnable } State;

bool has_paused;
static int threads[kMostThreads], thread_count, is_pausing;
static long time_paused;

void count_thread(int change) { __atomic_add_fetch(&thread_count, change, __ATOMIC_RELAXED); }

void forget_threads(void) { thread_count = is_pausing = 0; }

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
  return words[0] == SYS_futex && !words[4] ? kBlocked : kAsleep;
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
  return time_paused < 2 * full ? full : time_paused < 3 * full ? full / 10 : time_paused < 4 * full ? full / 100 : 0;
}

bool may_pause(void) { return !__atomic_load_n(&is_pausing, __ATOMIC_RELAXED) && longest_pause(); }

// Returns the time that counts. Time in which the others wanted a processor and had none does not.
static long wait_for_others(long limit) {
  long start = now(CLOCK_MONOTONIC), counted = 0, step = kFirstStep;
  for (int blocked = 0; blocked < 2 && counted < limit && now(CLOCK_MONOTONIC) - start < kOnBusyMachine * limit;) {
    long wall = now(CLOCK_MONOTONIC), used = now(CLOCK_PROCESS_CPUTIME_ID);
    syscall(SYS_nanosleep, &(struct timespec){0, step * 1000}, NULL);
    wall = now(CLOCK_MONOTONIC) - wall;
    used = now(CLOCK_PROCESS_CPUTIME_ID) - used;
    State state = state_of_others();
    counted += state != kAsleep && used < wall ? used : wall;
    blocked = state == kBlocked ? blocked + 1 : 0;  // twice, because the threads are read one by one
    step = 2 * step < kLongestStep ? 2 * step : kLongestStep;
  }
  return counted + kFirstStep;
}

void pause_thread(void) {
  if (__atomic_exchange_n(&is_pausing, 1, __ATOMIC_ACQUIRE)) return;
  int error = errno;
  has_paused = true;
  time_paused += wait_for_others(longest_pause());
  errno = error;
  __atomic_store_n(&is_pausing, 0, __ATOMIC_RELEASE);
}
