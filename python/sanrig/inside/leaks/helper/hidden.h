// Memory for the helper's own records. It comes without malloc, and LSan does not scan it.
#pragma once

#include <sched.h>
#include <stddef.h>
#include <sys/mman.h>

#define THREAD_LOCAL __attribute__((tls_model("initial-exec"))) __thread

// Zeroed. NULL on failure.
static inline void* map_hidden(size_t bytes) {
  void* memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return NULL;
  madvise(memory, bytes, MADV_DONTDUMP);  // so that the kernel never merges it with a mapping that LSan is to scan
  return memory;
}

static inline void spin_lock(char* busy) {
  while (__atomic_test_and_set(busy, __ATOMIC_ACQUIRE)) sched_yield();
}

static inline void spin_unlock(char* busy) { __atomic_clear(busy, __ATOMIC_RELEASE); }
