// Stands before the program's own allocator, whichever that is.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>

#include "../blocks.h"
#include "../resources.h"

static struct {
  void* (*malloc)(size_t);
  void* (*calloc)(size_t, size_t);
  void* (*realloc)(void*, size_t);
  void* (*memalign)(size_t, size_t);
  void* (*aligned_alloc)(size_t, size_t);
  int (*posix_memalign)(void**, size_t, size_t);
  void (*free)(void*);
} next;
static ptrdiff_t tiny_limit;

// An older dlsym calls calloc, and copes if that fails.
static int find_allocator(void) {
  static int is_looking;
  if (is_looking) return 0;
  is_looking = 1;
  next.malloc = dlsym(RTLD_NEXT, "malloc");
  next.calloc = dlsym(RTLD_NEXT, "calloc");
  next.realloc = dlsym(RTLD_NEXT, "realloc");
  next.memalign = dlsym(RTLD_NEXT, "memalign");
  next.aligned_alloc = dlsym(RTLD_NEXT, "aligned_alloc");
  next.posix_memalign = dlsym(RTLD_NEXT, "posix_memalign");
  next.free = dlsym(RTLD_NEXT, "free");
  return 1;
}

#define IS_READY (LIKELY(next.free) || find_allocator())

// Apart, so that a program without Python saves no registers for that call.
__attribute__((noinline)) static void* noted_in_python(void* block, size_t size, void* caller) {
  return note_block(block, size, caller, python_instruction(), (ptrdiff_t)size <= tiny_limit);
}

ALWAYS_INLINE void* noted(void* block, size_t size, void* caller) {
  if (python_hooks) return noted_in_python(block, size, caller);
  return note_block(block, size, caller, 0, (ptrdiff_t)size <= tiny_limit);
}

__attribute__((noinline)) static void release_any(void* block) {
  forget_any_block(block);
  if (block && IS_READY) next.free(block);
}

ALWAYS_INLINE void release(void* block) {
  if (forget_common_block(block)) {
    next.free(block);
  } else {
    release_any(block);
  }
}

EXPORT void* malloc(size_t size) { return IS_READY ? noted(next.malloc(size), size, CALLER) : NULL; }

EXPORT void free(void* block) { release(block); }

EXPORT void* calloc(size_t count, size_t size) {
  return IS_READY ? noted(next.calloc(count, size), count * size, CALLER) : NULL;
}

EXPORT void* realloc(void* old, size_t size) {
  if (!IS_READY) return NULL;
  size_t old_size = forget_any_block(old);
  void* block = next.realloc(old, size);
  if (!block && size && old_size) noted(old, old_size, CALLER);
  return noted(block, size, CALLER);
}

EXPORT void* memalign(size_t alignment, size_t size) {
  return IS_READY ? noted(next.memalign(alignment, size), size, CALLER) : NULL;
}

EXPORT void* aligned_alloc(size_t alignment, size_t size) {
  return IS_READY ? noted(next.aligned_alloc(alignment, size), size, CALLER) : NULL;
}

EXPORT int posix_memalign(void** block, size_t alignment, size_t size) {
  int error = IS_READY ? next.posix_memalign(block, alignment, size) : ENOMEM;
  if (!error) noted(*block, size, CALLER);
  return error;
}

// C++'s operators, because jemalloc and tcmalloc have their own, which do not call malloc. As in the standard, the
// other forms call the plain ones, which the program may have replaced.
#if __SIZEOF_SIZE_T__ == 8
#define SIZE "m"
#else
#define SIZE "j"
#endif

EXPORT void* new_object(size_t size) __asm__("_Znw" SIZE);
EXPORT void* new_array(size_t size) __asm__("_Zna" SIZE);
EXPORT void delete_object(void* block) __asm__("_ZdlPv");
EXPORT void delete_array(void* block) __asm__("_ZdaPv");
EXPORT void delete_sized_object(void* block, size_t size) __asm__("_ZdlPv" SIZE);
EXPORT void delete_sized_array(void* block, size_t size) __asm__("_ZdaPv" SIZE);

// The real operator calls the program's new_handler, or throws. An extension's C++ library is not in the global scope.
static void* fail_to_allocate(size_t size, void* caller) {
  Dl_info module;
  void* (*real)(size_t) = dlsym(RTLD_NEXT, "_Znw" SIZE);
  if (!real && dladdr(caller, &module)) real = dlsym(dlopen(module.dli_fname, RTLD_LAZY | RTLD_NOLOAD), "_Znw" SIZE);
  if (!real || real == new_object) abort();
  return real(size);
}

void* new_object(size_t size) {
  void* block = IS_READY ? next.malloc(size ? size : 1) : NULL;
  return block ? noted(block, size, CALLER) : fail_to_allocate(size, CALLER);
}

void* new_array(size_t size) { return new_object(size); }

void delete_object(void* block) { release(block); }

void delete_array(void* block) { delete_object(block); }

void delete_sized_object(void* block, size_t size) { delete_object(block); }

void delete_sized_array(void* block, size_t size) { delete_array(block); }

static void* module_of(void* address) {
  Dl_info module;
  return address && dladdr(address, &module) ? module.dli_fbase : NULL;
}

// A malloc in the program itself comes before this one.
static int is_called(void) {
  void* (*allocate)(size_t) = dlsym(RTLD_DEFAULT, "malloc");
  void (*deallocate)(void*) = dlsym(RTLD_DEFAULT, "free");
  void* probe = allocate(1);
  int is_noted = slot_of((uintptr_t)probe) != NULL;
  deallocate(probe);
  return is_noted;
}

// Some allocators have a class of 24 bytes, and others go from 16 to 32.
static ptrdiff_t largest_tiny_size(void) {
  size_t (*usable_size)(void*) = dlsym(RTLD_NEXT, "malloc_usable_size");
  if (module_of(usable_size) != module_of(next.malloc)) return 24;
  void* probe = next.malloc(17);
  size_t size = usable_size(probe);
  next.free(probe);
  return size < 32 ? 24 : 16;
}

__attribute__((constructor)) static void start(void) {
  if (!getenv("SANRIG_LOGS") || !IS_READY || !start_blocks()) return;
  int is_glibc = module_of(next.malloc) == module_of(dlsym(RTLD_NEXT, "gnu_get_libc_version"));
  tiny_limit = is_glibc && sizeof(void*) == 8 ? -1 : largest_tiny_size();
  if (!is_glibc) ignore_mappings_of(next.malloc);
  open_table();
  if (table) table->header.sees_heap = is_called();
}
