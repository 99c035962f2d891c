// Takes the place of the functions that libstdc++ and libc++ call when one of their preconditions is broken.
//
// It logs a report in the sanitizers' format, and then does what they do: print a line and abort. So a plain abort()
// stays no finding, and the exit status is the same as without sanrig.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#ifdef __GLIBC__  // musl has no backtrace()
#include <execinfo.h>

// A Python extension must not get the C++ library's function, which is loaded before it.
#ifdef SANRIG_IN_LIBRARY
#define REPLACEMENT __attribute__((weak, visibility("hidden")))
#else
#define REPLACEMENT __attribute__((weak))
#endif

enum { kFrameLimit = 64, kMessageLimit = 2048 };

extern __attribute__((visibility("hidden"))) const char sanrig_inside[];  // in tree_path.c

static FILE* open_log(void) {
  if (getenv("SANRIG_REPORTS_TO_STDERR")) return stderr;
  char path[PATH_MAX];
  const char* folder = getenv("SANRIG_LOGS");
  if (folder) {
    snprintf(path, sizeof path, "%s/sanitizer-assertion.%d", folder, (int)getpid());
  } else {  // as in accounting.c
    snprintf(path, sizeof path, "%s/unclaimed/%d/sanitizer-assertion.%d", sanrig_inside, (int)getsid(0), (int)getpid());
  }
  return fopen(path, "a");
}

static void print_frame(FILE* log, int number, char* call) {
  Dl_info unused;
  struct link_map* module = NULL;
  char program[PATH_MAX] = "";
  if (!dladdr1(call, &unused, (void**)&module, RTLD_DL_LINKMAP)) return;
  if (!module->l_name[0]) readlink("/proc/self/exe", program, sizeof program - 1);
  const char* name = module->l_name[0] ? module->l_name : program;
  fprintf(log, "    #%d %p  (%s+%#lx)\n", number, call, name, (unsigned long)(call - module->l_addr));
}

__attribute__((noinline)) static void report(const char* message) {
  void* frames[kFrameLimit];
  FILE* log = open_log();
  if (!log) return;
  int count = backtrace(frames, kFrameLimit), first = 0;
  while (first < count && frames[first] != __builtin_return_address(0)) first++;
  first = first < count ? first + 1 : 0;  // past this file's own frames
  fprintf(log, "==%d==ERROR: LibrarySanitizer: library-assertion: %s\n", (int)getpid(), message);
  for (int i = first; i < count; i++) print_frame(log, i - first, (char*)frames[i] - 1);
  fputs("SUMMARY: LibrarySanitizer: library-assertion \n", log);
  fflush(log);
}

// std::__glibcxx_assert_fail, since gcc 12
REPLACEMENT void _ZSt21__glibcxx_assert_failPKciS0_S0_(const char* file, int line, const char* function,
                                                       const char* condition) {
  char message[kMessageLimit];
  snprintf(message, sizeof message, "Assertion '%s' failed", condition ? condition : "unreachable");
  report(message);
  if (file && function && condition) fprintf(stderr, "%s:%d: %s: %s.\n", file, line, function, message);
  abort();
}

// std::__1::__libcpp_verbose_abort, since LLVM 15
REPLACEMENT void _ZNSt3__122__libcpp_verbose_abortEPKcz(const char* format, ...) {
  char message[kMessageLimit];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  // Without exceptions, it is also called in place of each throw, which breaks no precondition.
  if (__builtin_strstr(message, "ssertion ")) report(message);
  fputs(message, stderr);
  abort();
}
#endif
