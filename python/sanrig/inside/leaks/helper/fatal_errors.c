#define _GNU_SOURCE
#include "fatal_errors.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char kFatal[] = "Fatal Python error: ";
static int output = -1;
static struct sigaction previous;

static void log_line(const char* line) {
  static char path[PATH_MAX];
  const char* folder = getenv("SANRIG_LOGS");
  if (!folder) return;
  snprintf(path, sizeof path, "%s/python-fatal.%d", folder, (int)getpid());
  long file = syscall(SYS_openat, AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC, 0666);
  if (file >= 0) syscall(SYS_write, file, line, strcspn(line, "\n"));
}

static void copy_captured_text(void) {
  static char text[1 << 14];
  struct stat status;
  if (fstat(STDERR_FILENO, &status) || !S_ISREG(status.st_mode)) return;
  off_t limit = sizeof text - 1, start = status.st_size > limit ? status.st_size - limit : 0;
  long size = syscall(SYS_pread64, STDERR_FILENO, text, limit, start);
  if (size <= 0) return;
  const char* fatal = memmem(text, (size_t)size, kFatal, sizeof kFatal - 1);
  if (fatal) log_line(fatal);
  if (output >= 0) syscall(SYS_write, output, text, size);
}

static void on_abort(int number, siginfo_t* info, void* context) {
  copy_captured_text();
  sigaction(SIGABRT, &previous, NULL);
  if (previous.sa_flags & SA_SIGINFO) {
    previous.sa_sigaction(number, info, context);  // the sanitizer's, which reports the stack in the context
  } else {
    raise(SIGABRT);
  }
}

void keep_fatal_errors(int descriptor) {
  struct sigaction action = {.sa_sigaction = on_abort, .sa_flags = SA_SIGINFO};
  output = descriptor;
  sigaction(SIGABRT, &action, &previous);
}
