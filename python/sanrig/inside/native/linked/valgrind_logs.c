// After an exec, Valgrind reopens and truncates the logs of the same pid. So each process renames its logs first.
// It finds them among its open files, because it may have been started with no environment.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#if __has_include(<valgrind/valgrind.h>)
#include <valgrind/valgrind.h>
#endif

__attribute__((weak)) extern char __libc_single_threaded;
static int had_threads;

enum { kReservedDescriptors = 32 };  // Valgrind keeps its own just above the limit that it shows the program

static void keep_log(const char* path, const struct timespec* now) {
  static const char* const names[] = {"valgrind-xml", "valgrind-text"};  // as in checkers/valgrind/memcheck.py
  const char *name = strrchr(path, '/'), *test = getenv("SANRIG_RUNNER") ? getenv("SANRIG_LOGS") : NULL;
  for (int i = 0; name && i < 2; i++) {
    char own[64], to[PATH_MAX + 64];
    snprintf(own, sizeof own, "/%s.%d", names[i], (int)getpid());
    if (strcmp(name, own)) continue;
    // Under a runner, Valgrind knows only the runner's folder, and each test has its own.
    snprintf(to, sizeof to, "%.*s/%s-%010ld%09ld.%d", test ? PATH_MAX : (int)(name - path), test ? test : path,
             names[i], (long)now->tv_sec, now->tv_nsec, (int)getpid());
    rename(path, to);
  }
}

static void keep_logs(void) {
  int error = errno;
  struct timespec now;
  struct rlimit files = {0, 0};
  clock_gettime(CLOCK_MONOTONIC, &now);
  getrlimit(RLIMIT_NOFILE, &files);
  for (int i = 0; i < kReservedDescriptors; i++) {
    char link[64], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%ld", (long)files.rlim_max + i);
    if (syscall(SYS_readlinkat, AT_FDCWD, link, path, sizeof path - 1) > 0) keep_log(path, &now);
  }
  errno = error;
}

static void before_fork(void) { had_threads = &__libc_single_threaded && !__libc_single_threaded; }

// A child has no copy of the other threads, so whatever only they point to would look lost.
static void in_child(void) {
  keep_logs();
#ifdef VALGRIND_CLO_CHANGE
  if (had_threads) VALGRIND_CLO_CHANGE("--show-leak-kinds=none");
#endif
}

__attribute__((constructor(101))) static void start(void) {
  keep_logs();
  pthread_atfork(before_fork, NULL, in_child);
}
