// The C and C++ allocation functions. Each asks whether to fail, and otherwise passes the call on to ASan.
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>

#include "refusal.h"

#define CALLER __builtin_return_address(0)

// The function that the caller would have got without this library.
#define NEXT(name) ((__typeof__(&name))(next_##name ?: (next_##name = find(#name, CALLER))))

// dlsym frees the message that dlerror() has returned, so the lookup is made before the program can hold one.
#define DECLARE_NEXT(name)                                        \
  static void* next_##name;                                       \
  __attribute__((constructor)) static void look_up_##name(void) { \
    if (!next_##name) next_##name = find_at_start(#name);         \
  }

static THREAD_LOCAL bool is_finding;

// A C++ library that came with a plugin is not in the global scope.
static void* find(const char* name, void* caller) {
  is_finding = true;
  void* function = dlsym(RTLD_NEXT, name);
  is_finding = false;
  Dl_info info;
  if (function || !dladdr(caller, &info)) return function;
  void* module = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  return module ? dlsym(module, name) : NULL;
}

static void* find_at_start(const char* name) {
  int error = errno;
  void* function = find(name, NULL);
  if (!function) dlerror();  // the program must not see this error
  errno = error;
  return function;
}

DECLARE_NEXT(posix_memalign)
DECLARE_NEXT(strdup)
DECLARE_NEXT(strndup)
DECLARE_NEXT(vasprintf)
DECLARE_NEXT(__cxa_begin_catch)
DECLARE_NEXT(dlclose)

// A request for no bytes may give NULL anyway, and realloc then frees.
#define MAY_FAIL(name, size, parameters, ...)                      \
  DECLARE_NEXT(name)                                               \
  EXPORT void* name parameters {                                   \
    if (is_finding) return NULL; /* an older dlsym calls calloc */ \
    if ((size) != 0 && refuses(#name, size, CALLER)) return NULL;  \
    return allocated(NEXT(name)(__VA_ARGS__));                     \
  }

MAY_FAIL(malloc, size, (size_t size), size)
MAY_FAIL(calloc, (count * size), (size_t count, size_t size), count, size)
MAY_FAIL(realloc, size, (void* block, size_t size), block, size)
MAY_FAIL(reallocarray, (count * size), (void* block, size_t count, size_t size), block, count, size)
MAY_FAIL(aligned_alloc, size, (size_t alignment, size_t size), alignment, size)
MAY_FAIL(memalign, size, (size_t alignment, size_t size), alignment, size)

EXPORT int posix_memalign(void** block, size_t alignment, size_t size) {
  if (refuses("posix_memalign", size, CALLER)) return ENOMEM;
  int error = NEXT(posix_memalign)(block, alignment, size);
  allocated(error ? NULL : *block);
  return error;
}

EXPORT char* strdup(const char* text) { return refuses("strdup", 0, CALLER) ? NULL : allocated(NEXT(strdup)(text)); }

EXPORT char* strndup(const char* text, size_t limit) {
  return refuses("strndup", 0, CALLER) ? NULL : allocated(NEXT(strndup)(text, limit));
}

EXPORT int vasprintf(char** text, const char* format, va_list values) {
  return refuses("vasprintf", 0, CALLER) ? -1 : NEXT(vasprintf)(text, format, values);
}

EXPORT int asprintf(char** text, const char* format, ...) {
  if (refuses("asprintf", 0, CALLER)) return -1;
  va_list values;
  va_start(values, format);
  int length = NEXT(vasprintf)(text, format, values);
  va_end(values);
  return length;
}

static void throw_bad_alloc(void* caller) { ((void (*)(void))find("_ZSt17__throw_bad_allocv", caller))(); }

#define THROWING_NEW(name, shown, parameters, ...)           \
  DECLARE_NEXT(name)                                         \
  EXPORT void* name parameters {                             \
    if (refuses(shown, size, NULL)) throw_bad_alloc(CALLER); \
    return allocated(NEXT(name)(__VA_ARGS__));               \
  }

#define NOTHROW_NEW(name, shown, parameters, ...) \
  DECLARE_NEXT(name)                              \
  EXPORT void* name parameters { return refuses(shown, size, NULL) ? NULL : allocated(NEXT(name)(__VA_ARGS__)); }

THROWING_NEW(_Znwm, "new", (size_t size), size)
THROWING_NEW(_Znam, "new[]", (size_t size), size)
THROWING_NEW(_ZnwmSt11align_val_t, "new", (size_t size, size_t alignment), size, alignment)
THROWING_NEW(_ZnamSt11align_val_t, "new[]", (size_t size, size_t alignment), size, alignment)
NOTHROW_NEW(_ZnwmRKSt9nothrow_t, "new", (size_t size, void* tag), size, tag)
NOTHROW_NEW(_ZnamRKSt9nothrow_t, "new[]", (size_t size, void* tag), size, tag)
NOTHROW_NEW(_ZnwmSt11align_val_tRKSt9nothrow_t, "new", (size_t size, size_t alignment, void* tag), size, alignment, tag)
NOTHROW_NEW(_ZnamSt11align_val_tRKSt9nothrow_t, "new[]", (size_t size, size_t alignment, void* tag), size, alignment,
            tag)

EXPORT void* __cxa_begin_catch(void* exception) {
  void* object = NEXT(__cxa_begin_catch)(exception);
  notice_catch((uintptr_t)CALLER, (uintptr_t)__builtin_dwarf_cfa());
  return object;
}

EXPORT int dlclose(void* library) {
  int result = NEXT(dlclose)(library);
  if (plan.mode != kOff) forget_modules();
  return result;
}
