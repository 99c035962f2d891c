// Makes an impossible `new` throw std::bad_alloc, as the language says. A checker's own operator new ends the process.
//
// In a program these functions come before the checker's, for every library too. A library may be loaded by a program
// that sanrig did not build, such as Python, so there the linker's --wrap sends the library's own calls here.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <malloc.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define WEAK __attribute__((weak))

typedef void (*Handler)(void);
WEAK void _ZSt17__throw_bad_allocv(void);
WEAK Handler _ZSt15get_new_handlerv(void);

#if SIZE_MAX > UINT32_MAX
#define NEW _Znwm
#define NEW_ARRAY _Znam
#define ALIGNED_NEW _ZnwmSt11align_val_t
#define ALIGNED_NEW_ARRAY _ZnamSt11align_val_t

// Beyond what any sanitizer's allocator takes, or more than the kernel grants.
static int is_impossible(size_t size) {
  if (size < (size_t)1 << 30) return 0;
  if (size >= (size_t)1 << 39) return 1;
  // By system call: TSan's mmap would touch the shadow of the whole range.
  long block = syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);
  if (block != -1) syscall(SYS_munmap, block, size);
  return block == -1;
}
#else
#define NEW _Znwj
#define NEW_ARRAY _Znaj
#define ALIGNED_NEW _ZnwjSt11align_val_t
#define ALIGNED_NEW_ARRAY _ZnajSt11align_val_t

// No mmap probe here: a 32-bit process that has used up its address space must report that, so that its shard is split.
static int is_impossible(size_t size) { return size >= 0x7f000000; }
#endif

static void refuse_if_impossible(size_t size) {
  while (is_impossible(size) && _ZSt17__throw_bad_allocv) {
    Handler handler = _ZSt15get_new_handlerv ? _ZSt15get_new_handlerv() : NULL;
    if (!handler) _ZSt17__throw_bad_allocv();
    handler();
  }
}

// Fallbacks for when the linker has left the C++ library out, because nothing else needed it.
static void* plain_new(size_t size, size_t unused) { return malloc(size); }
static void* aligned_new(size_t size, size_t alignment) { return memalign(alignment, size); }

// Each ends in a tail call, which keeps it out of the stacks in reports. The plain forms ignore the second argument.
#ifdef SANRIG_IN_LIBRARY
#define DEFINE(name, fallback)                                                                    \
  WEAK void* __real_##name(size_t, size_t);                                                       \
  WEAK __attribute__((visibility("hidden"))) void* __wrap_##name(size_t size, size_t alignment) { \
    refuse_if_impossible(size);                                                                   \
    return (__real_##name ? __real_##name : fallback)(size, alignment);                           \
  }
#else
// dlsym frees the message that dlerror() has returned, so the lookup is made before the program can hold one.
#define DEFINE(name, fallback)                                         \
  static void* (*next_##name)(size_t, size_t);                         \
  __attribute__((constructor(101))) static void look_up_##name(void) { \
    if (!_ZSt17__throw_bad_allocv) return; /* no C++ library */        \
    next_##name = dlsym(RTLD_NEXT, #name);                             \
    if (!next_##name) dlerror();                                       \
  }                                                                    \
  WEAK void* name(size_t size, size_t alignment) {                     \
    if (!next_##name) next_##name = dlsym(RTLD_NEXT, #name);           \
    refuse_if_impossible(size);                                        \
    return (next_##name ? next_##name : fallback)(size, alignment);    \
  }
#endif
#define EXPAND(name, fallback) DEFINE(name, fallback)

EXPAND(NEW, plain_new)
EXPAND(NEW_ARRAY, plain_new)
EXPAND(ALIGNED_NEW, aligned_new)
EXPAND(ALIGNED_NEW_ARRAY, aligned_new)
