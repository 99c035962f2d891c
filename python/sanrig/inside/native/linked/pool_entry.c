// Linked into every program and library of a --pools build, in which each function first calls __fentry__.
//
// While sanrig runs tests, those calls go to the library that is built from `inside/pools/`. Otherwise they return.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

// The library's record of this binary. It starts with the two functions that are called from here.
typedef struct {
  void (*enter)(void);
  void (*forget_memory)(const void* start, size_t size);
} Module;

__attribute__((used)) static Module* module;

// No argument is passed in r11.
#ifdef __x86_64__
__asm__(
    ".pushsection .text\n"
    ".weak __fentry__\n"
    ".hidden __fentry__\n"
    ".type __fentry__, @function\n"
    "__fentry__:\n"
    "  .cfi_startproc\n"
    "  mov module(%rip), %r11\n"
    "  test %r11, %r11\n"
    "  jz 1f\n"
    "  jmp *(%r11)\n"
    "1: ret\n"
    "  .cfi_endproc\n"
    ".popsection");
#endif

int __real_munmap(void* start, size_t size);

// ASan has a hook for free, and none for munmap.
__attribute__((weak)) int __wrap_munmap(void* start, size_t size) {
  if (module) module->forget_memory(start, size);
  return __real_munmap(start, size);
}

__attribute__((constructor(101))) static void start(void) {
  const char* folder = getenv("SANRIG_POOLS");
  if (!folder) return;
  int error = errno;
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/_sanrig_pools.so", folder);
  void* library = dlopen(path, RTLD_NOW);
  Module* (*attach)(const char*, void*) = library ? dlsym(library, "sanrig_pools_attach") : NULL;
  if (attach) module = attach(folder, (void*)start);
  dlerror();  // the program may expect no earlier error
  errno = error;
}
