// A trial refuses one allocation. It usually runs in a fork, while the test waits and then continues unaffected.
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "refusal.h"

enum { kHighDescriptor = 700, kNanosecondsAfterCall = 300 * 1000 * 1000 };

WEAK void __sanitizer_set_report_fd(void* descriptor);
WEAK void __asan_set_error_report_callback(void (*callback)(const char*));
WEAK void __sanitizer_set_death_callback(void (*callback)(void));

static const int kCrashes[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
static struct sigaction crash_handlers[sizeof kCrashes / sizeof *kCrashes];

int trial_log = -1;
static bool is_forked_trial;

// Saves ASan's handlers. Test frameworks and Python install their own, which would swallow the report.
void remember_crash_handlers(void) {
  for (size_t i = 0; i < sizeof kCrashes / sizeof *kCrashes; i++) sigaction(kCrashes[i], NULL, &crash_handlers[i]);
}

void end_trial(const char* record) {
  write_record(trial_log, NULL, 0, "%s", record);
  for (;;) syscall(SYS_exit_group, 0);
}

void end_test(int status, void* unused) {
  const char* record = status ? "failed" : "passed";
  if (is_forked_trial) end_trial(record);
  write_record(trial_log, NULL, 0, "%s", record);
}

static void kill_after(clockid_t clock, long seconds, long nanoseconds) {
  struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
  struct itimerspec limit = {.it_value = {seconds, nanoseconds}};
  int timer;
  if (!syscall(SYS_timer_create, clock, &event, &timer)) syscall(SYS_timer_settime, timer, 0, &limit, NULL);
}

// Damage from a refusal usually shows soon after the call, so a fork does not run the rest of a long test.
void shorten_trial(void) {
  if (is_forked_trial) kill_after(CLOCK_PROCESS_CPUTIME_ID, 0, kNanosecondsAfterCall);
}

static bool is_out_of_time(void) {
  struct timespec now;
  syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
  return plan.deadline && now.tv_sec * 1000 + now.tv_nsec / 1000000 >= plan.deadline;
}

// Several processes of a test may reach the site. The one that creates its log runs the trial; the others get -1.
static int claim(const Site* site) {
  char name[32];
  snprintf(name, sizeof name, "%d.trial", site->number);
  int log = open_log(name, O_WRONLY | O_APPEND | O_CREAT | O_EXCL);
  long moved = syscall(SYS_fcntl, log, F_DUPFD_CLOEXEC, kHighDescriptor);  // out of the test's way
  if (moved < 0) return log;
  syscall(SYS_close, log);
  return (int)moved;
}

// Returns true in the child. The test's fork handlers do not run, and it gets no SIGCHLD.
static bool fork_and_wait(int log) {
  long child = has_other_threads() ? -1 : syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
  if (child == 0) return true;
  int status = 0;
  while (child > 0 && syscall(SYS_wait4, child, &status, __WALL, NULL) < 0 && errno == EINTR) continue;
  if (child < 0) write_record(log, NULL, 0, "needs-process");
  if (WIFSIGNALED(status)) write_record(log, NULL, 0, "signal %d", WTERMSIG(status));
  syscall(SYS_close, log);
  return false;
}

bool start_trial(const Site* site, const char* function, size_t size, const Stack* stack) {
  int log = is_out_of_time() ? -1 : claim(site);
  if (log < 0) return false;
  if (plan.mode == kFork && !fork_and_wait(log)) return false;
  trial_log = log;
  is_forked_trial = plan.mode == kFork;
  if (is_forked_trial) {
    kill_after(CLOCK_MONOTONIC, plan.trial_seconds, 0);
    if (!confine()) end_trial("needs-process");
  }
  for (size_t i = 0; i < sizeof kCrashes / sizeof *kCrashes; i++) sigaction(kCrashes[i], &crash_handlers[i], NULL);
  __sanitizer_set_report_fd((void*)(intptr_t)log);
  __sanitizer_set_death_callback(NULL);
  __asan_set_error_report_callback(NULL);
  on_exit(end_test, NULL);
  write_record(log, NULL, 0, "test %s", current_test);
  write_record(log, stack->places, stack->count, "refused %s %zu", function, size);
  await_return(site, stack);
  return true;
}
