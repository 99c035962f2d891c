// The facts about each function, in a file that all processes map. An experiment is then made once for the whole run.
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "pools.h"

Shared* shared;
static char descriptions[PATH_MAX];

bool open_facts(const char* folder) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/pool-facts", folder);
  snprintf(descriptions, sizeof descriptions, "%s/pool-functions", folder);
  long file = raw_syscall(SYS_open, (long)path, O_RDWR | O_CLOEXEC, 0, 0, 0, 0);
  if (file < 0) return false;
  long address = raw_syscall(SYS_mmap, 0, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  raw_syscall(SYS_close, file, 0, 0, 0, 0, 0);
  shared = address < 0 ? NULL : (Shared*)address;
  return shared;
}

// NULL if there is none, or no room for one.
Fact* find_fact(uint64_t key, bool may_add) {
  for (size_t step = 0; step < 256; step++) {
    Fact* fact = &shared->facts[(key / 2 + step) % kFactLimit];
    if (!fact->key && !may_add) return NULL;
    if (!fact->key) __sync_bool_compare_and_swap(&fact->key, 0, key);
    if (fact->key == key) return fact;
  }
  return NULL;
}

// Tells sanrig which function this is.
void describe_fact(const Fact* fact, const char* module, uintptr_t offset, const char* symbol) {
  static THREAD_LOCAL char* line;
  enum { kLimit = 2 * PATH_MAX };
  if (!line && !(line = map_private(kLimit))) return;
  int length = snprintf(line, kLimit, "%td %zu %.1000s %s%c", fact - shared->facts, offset, symbol, module, 0);
  long file = raw_syscall(SYS_open, (long)descriptions, O_WRONLY | O_APPEND | O_CLOEXEC, 0, 0, 0, 0);
  raw_syscall(SYS_write, file, (long)line, length, 0, 0, 0);
  raw_syscall(SYS_close, file, 0, 0, 0, 0, 0);
}
