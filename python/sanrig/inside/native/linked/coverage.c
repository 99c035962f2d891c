// Writes the coverage counters when a process ends in a way that skips its exit handlers: a crash, a signal, _exit.
//
// Each program and library has counters and a __gcov_dump of its own, which a version script may hide. So each carries
// an ELF note that leads to its dump function, and whichever module sees the end coming calls them all.
// With SANRIG_PRELOADED this file is a library for Python, which has no counters of its own.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HIDDEN __attribute__((visibility("hidden")))

enum { kDumpSeconds = 20 };

typedef struct {
  uint32_t name_size, data_size, type;
  char name[8];
  int32_t distance;  // from this field to the function
} Note;

static int dump_module(struct dl_phdr_info* module, size_t size, void* unused) {
  for (const ElfW(Phdr)* part = module->dlpi_phdr; part < module->dlpi_phdr + module->dlpi_phnum; part++) {
    if (part->p_type != PT_NOTE) continue;
    const char* start = (const char*)(module->dlpi_addr + part->p_vaddr);
    for (const char* place = start; place + sizeof(Note) <= start + part->p_memsz; place += 4) {
      const Note* note = (const Note*)place;
      if (note->name_size != 7 || note->data_size != 4 || memcmp(note->name, "sanrig", 7)) continue;
      ((void (*)(void))((const char*)&note->distance + note->distance))();
    }
  }
  return 0;
}

static void dump_all(void) { dl_iterate_phdr(dump_module, NULL); }

#ifdef SANRIG_PRELOADED

void _exit(int status) {
  dump_all();
  ((void (*)(int))dlsym(RTLD_NEXT, "_Exit"))(status);
  __builtin_unreachable();
}

#else

HIDDEN void __gcov_dump(void);
HIDDEN void __gcov_reset(void);
void __real__exit(int status);
void __real__Exit(int status);

// Without the reset, gcc would write nothing more for the parent of a vfork.
HIDDEN void sanrig_dump_counters(void) {
  __gcov_dump();
  __gcov_reset();
}

__asm__(
    ".pushsection .note.sanrig, \"a\", %note\n"
    ".balign 4\n"
    ".long 7, 4, 1\n"
    ".ascii \"sanrig\\0\\0\"\n"
    ".long sanrig_dump_counters - .\n"
    ".popsection");

// Not hidden: the linker also wraps what the libraries on its command line refer to.
__attribute__((weak)) void __wrap__exit(int status) {
  dump_all();
  __real__exit(status);
}

__attribute__((weak)) void __wrap__Exit(int status) {
  dump_all();
  __real__Exit(status);
}

#endif

// A library may be unloaded, and its handlers would dangle.
#ifndef SANRIG_IN_LIBRARY

__attribute__((weak)) void __sanitizer_set_death_callback(void (*callback)(void));

// The crash may have left a lock held, and must not turn into a hang.
static void dump_while_dying(void) {
  signal(SIGALRM, SIG_DFL);
  alarm(kDumpSeconds);
  dump_all();
}

__attribute__((weak)) void sanrig_record_death(void);  // in programs.c, whose callback this one replaces

static void on_sanitizer_death(void) {
  dump_while_dying();
  if (sanrig_record_death) sanrig_record_death();
}

static struct sigaction before[NSIG];

static void on_fatal_signal(int number) {
  dump_while_dying();
  sigaction(number, &before[number], NULL);
  raise(number);
}

// Runs after crash_log.c's constructor, so these handlers chain to its handlers. A sanitizer's handler (SA_SIGINFO)
// stays in place, because it needs the original signal; it dumps through the death callback.
__attribute__((constructor(103))) static void watch_for_the_end(void) {
  static const int kFatal[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP};
  struct sigaction ours = {.sa_handler = on_fatal_signal, .sa_flags = SA_NODEFER | SA_ONSTACK};
  for (size_t i = 0; i < sizeof kFatal / sizeof *kFatal; i++) {
    struct sigaction* theirs = &before[kFatal[i]];
    if (sigaction(kFatal[i], NULL, theirs) || theirs->sa_flags & SA_SIGINFO || theirs->sa_handler == SIG_IGN) continue;
    sigaction(kFatal[i], &ours, NULL);
  }
  if (__sanitizer_set_death_callback) __sanitizer_set_death_callback(on_sanitizer_death);
  at_quick_exit(dump_all);
}

#endif
