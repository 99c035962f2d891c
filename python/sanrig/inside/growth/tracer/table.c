#define _GNU_SOURCE
#include "table.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "counters.h"
#include "timeline.h"

enum { kLockTries = 2000 };

Table* table;
THREAD_LOCAL int is_paused;

static char folder[PATH_MAX], is_locked, is_locked_for_fork;

// By system call, here and below: this library replaces the C library's functions, and so may the program.
static void* map(size_t bytes, int flags, long file) {
#ifdef SYS_mmap2
  long memory = syscall(SYS_mmap2, NULL, bytes, PROT_READ | PROT_WRITE, flags | MAP_NORESERVE, file, 0L);
#else
  long memory = syscall(SYS_mmap, NULL, bytes, PROT_READ | PROT_WRITE, flags | MAP_NORESERVE, file, 0L);
#endif
  if (memory == -1) return NULL;
  syscall(SYS_madvise, memory, bytes, MADV_NOHUGEPAGE);
  syscall(SYS_madvise, memory, bytes, MADV_DONTDUMP);
  if (file >= 0) syscall(SYS_madvise, memory, bytes, MADV_RANDOM);  // reading ahead would fill the file's holes
  return (void*)memory;
}

void* map_own(size_t bytes) { return map(bytes, MAP_PRIVATE | MAP_ANONYMOUS, -1); }

void unmap_own(void* memory, size_t bytes) { syscall(SYS_munmap, memory, bytes); }

int try_lock(void) {
  for (int tries = 0; tries < kLockTries; tries++) {
    if (!__atomic_test_and_set(&is_locked, __ATOMIC_ACQUIRE)) return 1;
    sched_yield();
  }
  return 0;
}

void unlock(void) { __atomic_clear(&is_locked, __ATOMIC_RELEASE); }

// A program that this process becomes later takes over the name.
static Table* create(void) {
  struct rlimit limit;
  if (!getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < sizeof(Table)) return NULL;  // or SIGXFSZ would end it
  char draft[PATH_MAX + 32], path[PATH_MAX + 32];
  const char* current = getenv("SANRIG_LOGS");  // a fork server gives each child a new one
  if (current) snprintf(folder, sizeof folder, "%s", current);
  snprintf(draft, sizeof draft, "%s/counts-%d.draft", folder, (int)getpid());
  snprintf(path, sizeof path, "%s/counts-%d.table", folder, (int)getpid());
  long file = folder[0] ? syscall(SYS_openat, AT_FDCWD, draft, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600) : -1;
  if (file < 0) return NULL;
  Table* made = ftruncate((int)file, sizeof(Table)) ? NULL : map(sizeof(Table), MAP_SHARED, file);
  syscall(SYS_close, file);
  if (made) rename(draft, path);
  return made;
}

static void before_fork(void) { is_locked_for_fork = (char)try_lock(); }

static void in_parent(void) {
  if (is_locked_for_fork) unlock();
}

static void in_child(void) {
  int error = errno;
  Table* parents = table;
  forget_rows();
  table = parents && is_locked_for_fork ? create() : NULL;
  if (table) {
    Header header = parents->header;
    memcpy(table->sites, parents->sites, (size_t)header.site_count * sizeof(Site));
    for (Site* site = table->sites; site < table->sites + header.site_count; site++) site->peak = site->rises = 0;
    memcpy(table->frames, parents->frames, (size_t)header.frame_count * sizeof(Frame));
    memcpy(table->text, parents->text, (size_t)header.text_size);
    table->header = (Header){header.site_count,
                             header.frame_count,
                             header.text_size,
                             .sees_heap = header.sees_heap,
                             .has_python = header.has_python,
                             .program = header.program,
                             .pid = getpid(),
                             .credit_changes = header.credit_changes};
    restart_timeline();
  }
  if (parents) unmap_own(parents, sizeof(Table));
  unlock();
  errno = error;
}

void open_table(void) {
  int error = errno;
  Table* made = create();
  if (made) {
    char* program = made->text + 1;  // after the empty name
    long length = syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", program, PATH_MAX);
    made->header = (Header){kUnknownSite + 1, .text_size = 2 + (length > 0 ? length : 0), .sees_heap = 1, .program = 1,
                            .pid = getpid()};
    start_counters();
    pthread_atfork(before_fork, in_parent, in_child);
    table = made;
    restart_timeline();
  }
  errno = error;
}
