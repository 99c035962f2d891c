// Linked into extensions under TSan, with --wrap=PyEval_RestoreThread.
//
// TSan sees the GIL as a lock. If a thread retakes the GIL before another thread has acquired it, TSan considers their
// work ordered and misses their race. That is the usual outcome when the GIL is released only briefly. So a thread
// sometimes waits here, before it retakes the GIL, until another thread has also run without it.
#include <errno.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { kFirstWaits = 4, kSteps = 100, kStepNanoseconds = 200000, kPauseMilliseconds = 200 };

// The first fields of PyThreadState, unchanged since Python 3.4.
typedef struct {
  void* volatile previous, * volatile next;
} ThreadState;

__attribute__((weak)) void __real_PyEval_RestoreThread(ThreadState* state);
__attribute__((weak, visibility("hidden"))) void sanrig_back_from_python(void);  // in free_threading.c

static unsigned arrivals;

static long milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

// Sleeps with a raw system call, which TSan does not treat as synchronization.
static void await_another(unsigned own) {
  struct timespec step = {0, kStepNanoseconds};
  for (int i = 0; i < kSteps && __atomic_load_n(&arrivals, __ATOMIC_RELAXED) == own; i++) {
    syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &step, NULL);
  }
}

__attribute__((visibility("hidden"))) void __wrap_PyEval_RestoreThread(ThreadState* state) {
  static __thread long waits, last_wait;
  unsigned own = __atomic_add_fetch(&arrivals, 1, __ATOMIC_RELAXED);
  int has_other_threads = state && (state->previous || state->next);
  if (has_other_threads && (waits < kFirstWaits || milliseconds() - last_wait > kPauseMilliseconds)) {
    int saved = errno;
    await_another(own);
    waits++;
    last_wait = milliseconds();
    errno = saved;
  }
  __real_PyEval_RestoreThread(state);
  if (sanrig_back_from_python) sanrig_back_from_python();
}
