// Linked into every program of a sanitizer build, so that no process can end without being accounted for.
//
// Under sanrig, it sends reports to the test's logs whatever the environment says, makes the leak check on every way
// out, and records that it did. `checkers/logs/processes.py` reads the records. Outside sanrig, it does nothing.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define WEAK __attribute__((weak))

enum { kCommandLimit = 1 << 14, kStackLimit = 1 << 20, kDeadWords = 512, kCheckSeconds = 20 };

WEAK void __sanitizer_set_report_path(const char* path);
WEAK void __lsan_init(void);
WEAK int __lsan_do_recoverable_leak_check(void);
WEAK void __lsan_register_root_region(const void* start, size_t size);
WEAK void __interceptor__exit(int status);
WEAK void sanrig_record_exit(int status);                                 // in programs.c
extern __attribute__((visibility("hidden"))) const char sanrig_inside[];  // in tree_path.c
WEAK extern char __libc_single_threaded;
WEAK extern void* __libc_stack_end;
int __cxa_atexit(void (*function)(void*), void* argument, void* library);

static char logs[PATH_MAX];
static pid_t started, forked, checked;
static int was_single_threaded, is_exiting, is_checking, was_asked;

// A fork server gives each child a new folder, and a test may clear its environment.
static const char* log_folder(void) {
  const char* folder = getenv("SANRIG_LOGS");
  return folder ? folder : logs;
}

static void record(const char* event, const char* details, size_t size) {
  char path[PATH_MAX + 16], head[64];
  snprintf(path, sizeof path, "%s/processes", log_folder());
  int length = snprintf(head, sizeof head, "%s %d%c", event, (int)getpid(), 0);
  struct iovec parts[] = {{head, (size_t)length}, {(void*)details, size}, {"\x1e", 1}};
  // By system call: the project may have its own open and write.
  long file = syscall(SYS_openat, AT_FDCWD, path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
  if (file < 0) return;
  syscall(SYS_writev, file, parts, 3);
  syscall(SYS_close, file);
}

static void record_start(void) {
  char details[PATH_MAX + kCommandLimit];
  long size = syscall(SYS_getcwd, details, PATH_MAX);
  if (size <= 0) details[0] = 0, size = 1;
  long length = syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", details + size, kCommandLimit / 4);
  size += length > 0 ? length : 0;
  details[size++] = 0;
  long file = syscall(SYS_openat, AT_FDCWD, "/proc/self/cmdline", O_RDONLY);
  if (file >= 0) {
    length = syscall(SYS_read, file, details + size, sizeof details - (size_t)size);
    size += length > 0 ? length : 0;
    syscall(SYS_close, file);
  }
  record("started", details, (size_t)size);
}

// LSan calls this at the start of each check. Only its own check at exit is turned off, because that one would replace
// the test's exit code.
__attribute__((visibility("default"))) int __lsan_is_turned_off(void) {
  was_asked = 1;
  return is_exiting && !is_checking;
}

// The check's own frames would leave gaps in which a dead frame's pointer keeps a lost block reachable.
__attribute__((noinline)) static void clear_dead_stack(void) {
  volatile uint64_t dead[kDeadWords];
  for (size_t i = 0; i < kDeadWords; i++) dead[i] = 0;
}

static void check_for_leaks(void* unused) {
  if (!logs[0] || !__lsan_do_recoverable_leak_check || checked == getpid()) return;
  checked = getpid();
  was_asked = 0;
  is_checking = 1;
  clear_dead_stack();
  int has_leaks = __lsan_do_recoverable_leak_check();
  is_checking = 0;
  record(has_leaks ? "leaked" : was_asked ? "checked" : "check-off", "", 0);
}

// A handler that is registered now runs after the destructors of all libraries.
__attribute__((destructor)) static void check_last(void) {
  if (logs[0] && __lsan_do_recoverable_leak_check) is_exiting = !__cxa_atexit(check_for_leaks, NULL, NULL);
}

static void check_at_quick_exit(void) { check_for_leaks(NULL); }

// A forked child that exits with an error, as after a failed exec, is not checked for leaks. A fork server's child,
// recognized as a session leader, is a test and always is. A child of vfork must not run the check.
WEAK void _exit(int status) {
  if (sanrig_record_exit) sanrig_record_exit(status);
  if (getpid() == started || (getpid() == forked && (status == 0 || getsid(0) == forked))) check_for_leaks(NULL);
  if (__interceptor__exit && !__lsan_do_recoverable_leak_check) __interceptor__exit(status);  // TSan's exit code
  for (;;) syscall(SYS_exit_group, status);
}

WEAK void _Exit(int status) { _exit(status); }

// A server that is stopped by a signal dies of it as before, but is checked first. If the signal came while the
// allocator was locked, the check cannot start, and the timer kills the process.
static void check_and_die(int number) {
  if (getpid() == started || getpid() == forked) {
    int timer;
    struct sigevent again = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    struct itimerspec delay = {.it_value = {kCheckSeconds, 0}};
    if (!syscall(SYS_timer_create, CLOCK_MONOTONIC, &again, &timer)) syscall(SYS_timer_settime, timer, 0, &delay, NULL);
    if (is_checking) return;  // it is ending by itself
    check_for_leaks(NULL);
  }
  signal(number, SIG_DFL);
  raise(number);
}

static void check_at_signal(int number) {
  struct sigaction before, ours = {.sa_handler = check_and_die};
  sigfillset(&ours.sa_mask);
  if (!sigaction(number, NULL, &before) && before.sa_handler == SIG_DFL) sigaction(number, &ours, NULL);
}

static void before_fork(void) { was_single_threaded = &__libc_single_threaded && __libc_single_threaded; }

// Keeps a copy of the stack as an LSan root. A child that never returns may overwrite the only pointer to a block that
// its parent goes on to free.
static void after_fork(void) {
  if (!was_single_threaded || !&__libc_stack_end) return;
  __builtin_unwind_init();  // puts the caller's registers on the stack
  void* volatile here = NULL;
  void* volatile* word = &here;
  size_t size = (size_t)((char*)__libc_stack_end - (char*)word) & -sizeof(void*);
  if (size > kStackLimit) return;
  void** copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (copy == MAP_FAILED) return;
  __asm__("" : "+r"(word));  // hides from the compiler that the loop reads past `here`
  for (size_t i = 0; i < size / sizeof(void*); i++) copy[i] = word[i];
  __lsan_register_root_region(copy, size);
  forked = getpid();
}

// gcc's UBSan reads its options at its first report. Without a log_path it would send all reports back to stderr.
WEAK __attribute__((visibility("default"))) const char* __ubsan_default_options(void) {
  static char options[PATH_MAX + 64];
  if (logs[0]) snprintf(options, sizeof options, "print_stacktrace=1:log_path=%s/sanitizer-late", log_folder());
  return options;
}

// While sanrig runs tests, a link in the build tree leads to a folder for processes that have lost their environment.
static int find_logs(void) {
  const char* folder = getenv("SANRIG_LOGS");
  if (folder) return snprintf(logs, sizeof logs, "%s", folder) > 0;
  snprintf(logs, sizeof logs, "%s/unclaimed/%d", sanrig_inside, (int)getsid(0));
  syscall(SYS_mkdirat, AT_FDCWD, logs, 0777);
  if (syscall(SYS_faccessat, AT_FDCWD, logs, W_OK)) logs[0] = 0;
  return logs[0];
}

__attribute__((constructor(101))) static void start(void) {
  int has_logs = find_logs();
  errno = 0;  // as C promises at the start of main
  if (!has_logs) return;
  started = getpid();
  if (__lsan_init) __lsan_init();  // a preloaded LSan would wait for the first malloc, which may never come
  if (__sanitizer_set_report_path && !getenv("SANRIG_REPORTS_TO_STDERR")) {
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/sanitizer-main", logs);
    __sanitizer_set_report_path(path);
  }
  record_start();
  if (!__lsan_do_recoverable_leak_check) return;
  at_quick_exit(check_at_quick_exit);
  check_at_signal(SIGTERM);
  check_at_signal(SIGINT);
  pthread_atfork(before_fork, NULL, after_fork);
}
