// The functions with which threads synchronize. Each passes its call on, with a site before it, after it, or both.
// CPython's GIL is made of these, so its release needs no function of its own.
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

#include "delays.h"

#define CALLER __builtin_return_address(0)

// The function that the caller would have got without this library.
#define NEXT(name) ((__typeof__(&name))(next_##name ?: (next_##name = find(#name))))

// dlsym frees the message that dlerror() has returned, so the lookup is made before the program can hold one.
#define DECLARE_NEXT(name)  \
  static void* next_##name; \
  __attribute__((constructor)) static void look_up_##name(void) { (void)NEXT(name); }

// The C library is not instrumented, so ASan would miss a lock that was freed during a pause.
#define CHECK(object)                                                                                       \
  if (has_paused && __asan_region_is_poisoned && __asan_region_is_poisoned((void*)object, sizeof(int)))     \
  __asan_report_error(CALLER, *(void**)__builtin_frame_address(0), __builtin_dwarf_cfa(), (void*)object, 1, \
                      sizeof(int), 0)

WEAK void* __asan_region_is_poisoned(void* start, size_t size);
WEAK void __asan_report_error(void* pc, void* bp, void* sp, void* address, int is_write, size_t size, int unused);

typedef const struct timespec* Deadline;

// Before glibc 2.36, dlsym may give the condition variables of glibc 2.2.
static void* find(const char* name) {
  int error = errno;
  void *function = dlsym(RTLD_NEXT, name), *current = dlvsym(RTLD_NEXT, name, "GLIBC_2.3.2");
  if (current && function == dlvsym(RTLD_NEXT, name, "GLIBC_2.2.5")) function = current;
  dlerror();  // the program must not see these errors
  errno = error;
  return function;
}

#define TAKES(name, parameters, object, ...)  \
  DECLARE_NEXT(name)                          \
  EXPORT int name parameters {                \
    reach("lock", CALLER);                    \
    CHECK(object);                            \
    return NEXT(name)(object, ##__VA_ARGS__); \
  }

#define RELEASES(name, Type)         \
  DECLARE_NEXT(name)                 \
  EXPORT int name(Type* object) {    \
    reach("unlocking", CALLER);      \
    CHECK(object);                   \
    int result = NEXT(name)(object); \
    reach("unlock", CALLER);         \
    return result;                   \
  }

#define NOTIFIES(name, Type)         \
  DECLARE_NEXT(name)                 \
  EXPORT int name(Type* object) {    \
    reach("notify", CALLER);         \
    CHECK(object);                   \
    int result = NEXT(name)(object); \
    reach("notified", CALLER);       \
    return result;                   \
  }

// A thread that was woken may be slow to get its mutex back. The pause is made without it, so that others get in first.
#define WAITS(name, parameters, ...)                                           \
  DECLARE_NEXT(name)                                                           \
  EXPORT int name parameters {                                                 \
    reach("wait", CALLER);                                                     \
    CHECK(condition);                                                          \
    int result = NEXT(name)(condition, mutex, ##__VA_ARGS__);                  \
    if ((result == 0 || result == ETIMEDOUT) && is_delayed("woken", CALLER)) { \
      NEXT(pthread_mutex_unlock)(mutex);                                       \
      pause_thread();                                                          \
      CHECK(mutex);                                                            \
      NEXT(pthread_mutex_lock)(mutex);                                         \
    }                                                                          \
    return result;                                                             \
  }

// clang-format off
TAKES(pthread_mutex_lock, (pthread_mutex_t* lock), lock)
TAKES(pthread_mutex_trylock, (pthread_mutex_t* lock), lock)
TAKES(pthread_mutex_timedlock, (pthread_mutex_t* lock, Deadline deadline), lock, deadline)
TAKES(pthread_rwlock_rdlock, (pthread_rwlock_t* lock), lock)
TAKES(pthread_rwlock_wrlock, (pthread_rwlock_t* lock), lock)
TAKES(pthread_spin_lock, (pthread_spinlock_t* lock), lock)
TAKES(sem_wait, (sem_t* semaphore), semaphore)
RELEASES(pthread_mutex_unlock, pthread_mutex_t)
RELEASES(pthread_rwlock_unlock, pthread_rwlock_t)
RELEASES(pthread_spin_unlock, pthread_spinlock_t)
NOTIFIES(pthread_cond_signal, pthread_cond_t)
NOTIFIES(pthread_cond_broadcast, pthread_cond_t)
NOTIFIES(sem_post, sem_t)
WAITS(pthread_cond_wait, (pthread_cond_t* condition, pthread_mutex_t* mutex))
WAITS(pthread_cond_timedwait, (pthread_cond_t* condition, pthread_mutex_t* mutex, Deadline deadline), deadline)
#if __GLIBC_PREREQ(2, 30)
WAITS(pthread_cond_clockwait, (pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock, Deadline deadline),
      clock, deadline)
#endif
DECLARE_NEXT(pthread_create)
DECLARE_NEXT(dlclose)

// A new thread has no stack to tell it by, so its two sites are those of the call that creates it.
typedef struct {
  void* (*function)(void*);
  void* argument;
  bool starts_late, ends_late;
} Start;
// clang-format on

static void count_end(Start* unused) { count_thread(-1); }

static void* run_thread(void* data) {
  __attribute__((cleanup(count_end))) Start start = *(Start*)data;  // pthread_exit unwinds through here
  free(data);
  remember_this_thread();
  if (start.starts_late) pause_thread();
  void* result = start.function(start.argument);
  if (start.ends_late) pause_thread();
  return result;
}

EXPORT int pthread_create(pthread_t* thread, const pthread_attr_t* options, void* (*function)(void*), void* argument) {
  Start* start = malloc(sizeof *start);
  if (!start) return EAGAIN;
  count_thread(1);
  *start = (Start){function, argument, is_delayed("start", CALLER), is_delayed("end", CALLER)};
  bool goes_on_late = is_delayed("created", CALLER);
  int error = NEXT(pthread_create)(thread, options, run_thread, start);
  if (error) {
    count_thread(-1);
    free(start);
  } else if (goes_on_late) {
    pause_thread();
  }
  return error;
}

EXPORT int dlclose(void* library) {
  int result = NEXT(dlclose)(library);
  if (plan.mode != kOff) forget_modules();
  return result;
}
