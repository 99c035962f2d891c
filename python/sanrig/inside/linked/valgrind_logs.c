// After an exec, Valgrind reopens and truncates the logs of the same pid. So each process renames its logs first.
#define _GNU_SOURCE
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static void keep_logs(void) {
  static const char* const names[] = {"valgrind-xml", "valgrind-text"};  // as in checkers/valgrind.py
  const char* folder = getenv("SANRIG_LOGS");
  int error = errno;
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  for (int i = 0; folder && i < 2; i++) {
    char from[PATH_MAX], to[PATH_MAX];
    snprintf(from, sizeof from, "%s/%s.%d", folder, names[i], (int)getpid());
    snprintf(to, sizeof to, "%s/%s-%010ld%09ld.%d", folder, names[i], (long)now.tv_sec, now.tv_nsec, (int)getpid());
    rename(from, to);
  }
  errno = error;
}

__attribute__((constructor(101))) static void start(void) {
  keep_logs();
  pthread_atfork(NULL, NULL, keep_logs);
}
