// Linked into extensions under TSan on free-threaded Python, with --wrap for each function that is wrapped here.
//
// A stock interpreter orders threads with atomic operations that TSan cannot see: in PyMutex, critical sections,
// threading.Lock, reference counts, containers and its allocator. So TSan is told that the interpreter may order
// anything. A thread releases one shared clock as it passes into the interpreter, and acquires it as it comes back.
//
// That leaves the races between threads that are in the extension at the same time, which are all true. To make that
// happen, a thread waits at such a crossing, before it releases the clock, until another has run the same code.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <malloc.h>
#include <stdint.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define WEAK __attribute__((weak))
#define HIDDEN __attribute__((visibility("hidden")))
#define CALLER __builtin_return_address(0)
#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_RELAXED)
#define STORE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_RELAXED)
#define ADD(variable, value) __atomic_add_fetch(&(variable), value, __ATOMIC_RELAXED)

enum {
  kStepNanoseconds = 100 * 1000,
  kFirstSteps = 400,     // the longest wait at a crossing's first use
  kFirstIdleSteps = 20,  // it ends after so many steps in which no other thread could run
  kLaterSteps = 20,      // the same for its 4th, 8th, 16th use and so on
  kLaterIdleSteps = 2,
  kLaterCrossings = 200,  // by other threads, which are enough for such a later wait
  kRegularWait = 4096,    // uses of a crossing after which it waits at the latest
  kCrossingSlots = 1 << 16,
  kDepthLimit = 1 << 12,
  kSegmentBits = 25,  // mimalloc gives each thread segments of 32 MiB
  kSegmentSlots = 256,
  kFreedBytes = 4096,  // of a block count as written when it is freed
};

// A place where the extension passes into the interpreter. Two places rarely share one, and then get fewer waits.
typedef struct {
  unsigned threads_seen, uses;
} Crossing;

// PyMemAllocatorEx
typedef struct {
  void* context;
  void* (*malloc)(void* context, size_t size);
  void* (*calloc)(void* context, size_t count, size_t size);
  void* (*realloc)(void* context, void* block, size_t size);
  void (*free)(void* context, void* block);
} Allocator;

void __tsan_acquire(void* address);
void __tsan_release(void* address);
void __tsan_read_range(const void* start, size_t size);
void __tsan_write_range(void* start, size_t size);
void __real___tsan_func_entry(void* caller);
void __real___tsan_func_exit(void);
WEAK void PyMem_GetAllocator(int domain, Allocator* allocator);
WEAK void PyMem_SetAllocator(int domain, Allocator* allocator);
WEAK void* PyGILState_GetThisThreadState(void);
WEAK extern char PyType_Type[];  // its address names the clock, which all extensions then share

static uintptr_t interpreter_start, interpreter_size;
static Crossing crossings[kCrossingSlots];
static unsigned threads_seen, crossing_count;
static __thread unsigned depth;
static __thread char is_known, is_from_interpreter[kDepthLimit];

// Raw system calls here and below: TSan would take the C library's for synchronization.
static int is_runnable(long folder, const char* thread) {
  char path[32], text[64];
  int length = 0;
  while (*thread) path[length++] = *thread++;
  for (const char* rest = "/stat"; (path[length++] = *rest++);) continue;
  long file = syscall(SYS_openat, folder, path, O_RDONLY), size = syscall(SYS_read, file, text, sizeof text);
  syscall(SYS_close, file);
  while (size > 2 && text[size - 3] != ')') size--;  // "TID (NAME) STATE"
  return size > 2 && text[size - 1] == 'R';
}

// Counts the caller too.
static int count_runnable(void) {
  _Alignas(struct dirent64) char entries[2048];
  long folder = syscall(SYS_openat, AT_FDCWD, "/proc/self/task", O_RDONLY | O_DIRECTORY), size;
  int runnable = 0;
  while (runnable < 2 && (size = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0) {
    for (char* entry = entries; entry < entries + size; entry += ((struct dirent64*)entry)->d_reclen) {
      const char* name = ((struct dirent64*)entry)->d_name;
      if (name[0] != '.') runnable += is_runnable(folder, name);
    }
  }
  syscall(SYS_close, folder);
  return runnable;
}

static void wait_for_change(const unsigned* counter, unsigned from, unsigned by, int steps, int idle_steps) {
  int error = errno, idle = 0;
  struct timespec step = {0, kStepNanoseconds};
  while (steps-- > 0 && idle < idle_steps && LOAD(*counter) - from < by) {
    syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &step, NULL);
    idle = count_runnable() > 1 ? 0 : idle + 1;
  }
  errno = error;
}

// The first fields of PyThreadState link it to those of the other threads.
static int has_other_threads(void) {
  void* volatile* links = PyGILState_GetThisThreadState();
  return links && (links[0] || links[1]);
}

// Each new thread makes every crossing new again, so that each test gets its own waits.
static void let_others_catch_up(void* place) {
  if (!has_other_threads()) return;
  unsigned seen = LOAD(threads_seen);
  Crossing* crossing = &crossings[(uintptr_t)place % kCrossingSlots];
  if (__atomic_exchange_n(&crossing->threads_seen, seen, __ATOMIC_RELAXED) != seen) STORE(crossing->uses, 0);
  unsigned uses = ADD(crossing->uses, 1), total = ADD(crossing_count, 1);
  if (uses == 1) {
    wait_for_change(&crossing->uses, 1, 1, kFirstSteps, kFirstIdleSteps);
  } else if (uses > 2 && (!(uses & (uses - 1)) || uses % kRegularWait == 0)) {
    wait_for_change(&crossing_count, total, kLaterCrossings, kLaterSteps, kLaterIdleSteps);
  }
}

static void leave(void* place) {
  if (!interpreter_size) return;
  let_others_catch_up(place);
  __tsan_release(PyType_Type);
}

// `overlap.c` calls this too, after PyEval_RestoreThread.
HIDDEN void sanrig_back_from_python(void) {
  if (interpreter_size) __tsan_acquire(PyType_Type);
}

// Calls from the interpreter. The compiler reports the start and the end of every function to TSan.

HIDDEN void __wrap___tsan_func_entry(void* caller) {
  int is_crossing = (uintptr_t)caller - interpreter_start < interpreter_size;
  is_from_interpreter[depth++ % kDepthLimit] = is_crossing;
  if (is_crossing && !is_known) is_known = 1, ADD(threads_seen, 1);
  if (is_crossing) sanrig_back_from_python();
  __real___tsan_func_entry(caller);
}

HIDDEN void __wrap___tsan_func_exit(void) {
  if (is_from_interpreter[--depth % kDepthLimit]) leave(CALLER);
  __real___tsan_func_exit();
}

// Calls into the interpreter: those that take a lock, may run Python code, or hand an object to another thread.
// Their arguments and results are all words, so one signature serves them.

typedef intptr_t Word;
#define SIX(type, x) type x##0, type x##1, type x##2, type x##3, type x##4, type x##5
#define EIGHT(type, x) SIX(type, x), type x##6, type x##7
#define MANY(word, real) EIGHT(word, a), EIGHT(word, b), EIGHT(word, c), EIGHT(word, d), EIGHT(word, e), EIGHT(real, f)

#define CROSSING(name, before, after)       \
  WEAK Word __real_##name(SIX(Word, a));    \
  HIDDEN Word __wrap_##name(SIX(Word, a)) { \
    before;                                 \
    leave(CALLER);                          \
    Word result = __real_##name(SIX(, a));  \
    sanrig_back_from_python();              \
    after;                                  \
    return result;                          \
  }
#define ORDERS(name) CROSSING(name, , )

// It passes on 40 words and 8 floating-point numbers, whatever the caller gave.
#define VARIADIC(name)                            \
  WEAK Word __real_##name(Word first, ...);       \
  HIDDEN Word __wrap_##name(MANY(Word, double)) { \
    leave(CALLER);                                \
    Word result = __real_##name(MANY(, ));        \
    sanrig_back_from_python();                    \
    return result;                                \
  }

// The fast paths of PyMutex are inline, so TSan sees those, and knows the mutex by its address.
static void acquire(Word mutex) {
  if (mutex) __tsan_acquire((void*)mutex);
}

static void release(Word mutex) {
  if (mutex) __tsan_release((void*)mutex);
}

// A PyCriticalSection has its mutex in its second word, and a PyCriticalSection2 has the other in its third.
#define MUTEX(number) ((Word*)a0)[number]
#define LOCKS(name) CROSSING(name, , acquire(a0))
#define UNLOCKS(name) CROSSING(name, release(a0), )
#define BEGINS(name) CROSSING(name, , acquire(MUTEX(1)))
#define ENDS(name) CROSSING(name, release(MUTEX(1)), )
#define BEGINS_TWO(name) CROSSING(name, , (acquire(MUTEX(1)), acquire(MUTEX(2))))
#define ENDS_TWO(name) CROSSING(name, (release(MUTEX(1)), release(MUTEX(2))), )

// TSan is told to ignore what happens inside the C library, since it could not tell the interpreter's calls from the
// extension's. So the extension's commonest calls are reported here.
static void memory_function(void* caller, void* written, const void* read, size_t size) {
  __real___tsan_func_entry(caller);
  if (read && size) __tsan_read_range(read, size);
  if (written && size) __tsan_write_range(written, size);
  __real___tsan_func_exit();
}

#define TOUCHES(name, written, read, size)                                            \
  WEAK Word __real_##name(Word a0, Word a1, Word a2);                                 \
  HIDDEN Word __wrap_##name(Word a0, Word a1, Word a2) {                              \
    if (interpreter_size) memory_function(CALLER, (void*)written, (void*)read, size); \
    return __real_##name(a0, a1, a2);                                                 \
  }
#define COPIES(name) TOUCHES(name, a0, a1, a2)
#define FILLS(name) TOUCHES(name, a0, NULL, a2)
#define FREES(name) TOUCHES(name, a0, NULL, MIN(malloc_usable_size((void*)a0), kFreedBytes))

#include "free_threading.h"

// The allocator. A block that one thread frees goes back to the thread that owns its segment, which may still be in
// the same call.

static void* segment_clock(void* block) {
  static long clocks[kSegmentSlots];
  return &clocks[((uintptr_t)block >> kSegmentBits) % kSegmentSlots];
}

static void* reused(void* block) {
  if (depth && block) __tsan_acquire(segment_clock(block));
  return block;
}

static void* given_back(void* block) {
  if (depth && block) __tsan_release(segment_clock(block));
  return block;
}

// The context stays as it was, because other threads may allocate while the hooks are set, field by field.
#define HOOK_ALLOCATOR(domain)                                                                                   \
  static Allocator next##domain;                                                                                 \
  static void* malloc##domain(void* context, size_t size) { return reused(next##domain.malloc(context, size)); } \
  static void* calloc##domain(void* context, size_t count, size_t size) {                                        \
    return reused(next##domain.calloc(context, count, size));                                                    \
  }                                                                                                              \
  static void* realloc##domain(void* context, void* block, size_t size) {                                        \
    return reused(next##domain.realloc(context, given_back(block), size));                                       \
  }                                                                                                              \
  static void free##domain(void* context, void* block) { next##domain.free(context, given_back(block)); }        \
  static void hook_allocator##domain(void) {                                                                     \
    PyMem_GetAllocator(domain, &next##domain);                                                                   \
    Allocator hooks = {next##domain.context, malloc##domain, calloc##domain, realloc##domain, free##domain};     \
    PyMem_SetAllocator(domain, &hooks);                                                                          \
  }

// PYMEM_DOMAIN_MEM and PYMEM_DOMAIN_OBJ. The raw domain is malloc's, which TSan sees.
HOOK_ALLOCATOR(1)
HOOK_ALLOCATOR(2)

static int find_interpreter(struct dl_phdr_info* module, size_t size, void* unused) {
  for (const ElfW(Phdr)* part = module->dlpi_phdr; part < module->dlpi_phdr + module->dlpi_phnum; part++) {
    uintptr_t start = module->dlpi_addr + part->p_vaddr;
    if (part->p_type == PT_LOAD && (uintptr_t)PyMem_GetAllocator - start < part->p_memsz) {
      interpreter_start = start;
      interpreter_size = part->p_memsz;
    }
  }
  return interpreter_size != 0;
}

// A library of the project's may also be loaded by a program that is no Python. The hooks must outlive any dlclose.
__attribute__((constructor(102))) static void start(void) {
  static Dl_info self;
  if (!PyMem_GetAllocator || !dladdr((void*)start, &self)) return;
  if (!dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE)) return;
  dl_iterate_phdr(find_interpreter, NULL);
  hook_allocator1();
  hook_allocator2();
}
