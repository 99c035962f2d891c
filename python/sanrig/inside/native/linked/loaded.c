// Linked into every shared library of a sanitizer build. It records that the library was loaded, which proves that a
// test ran instrumented code inside a program of someone else's. `proof/reached.py` reads the records.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

// A record is the process's id, a space and the library's path, ended by a NUL.
static void record(const char* logs, const char* library) {
  char folder[PATH_MAX] = "", path[PATH_MAX + 16], text[2 * PATH_MAX + 32];
  if (library[0] != '/') syscall(SYS_getcwd, folder, sizeof folder);
  snprintf(path, sizeof path, "%s/libraries", logs);
  int length = snprintf(text, sizeof text, "%d %s%s%s", (int)getpid(), folder, folder[0] ? "/" : "", library);
  // By system call: the project may have its own open and write.
  long file = syscall(SYS_openat, AT_FDCWD, path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
  if (file < 0) return;
  if (length > 0 && (size_t)length < sizeof text) syscall(SYS_write, file, text, (size_t)length + 1);
  syscall(SYS_close, file);
}

__attribute__((constructor(101))) static void start(void) {
  int error = errno;
  const char* logs = getenv("SANRIG_LOGS");
  Dl_info library;
  if (logs && dladdr((void*)start, &library) && library.dli_fname) record(logs, library.dli_fname);
  errno = error;
}
