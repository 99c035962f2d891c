// Counts open descriptors. One that is closed in a way that is not seen counts until its number is used again.
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "resources.h"

enum { kMostDescriptors = 1 << 20 };

int __open_2(const char* path, int flags);
int __open64_2(const char* path, int flags);

static uint32_t* sites;  // by descriptor

// Mapped, because LSan and the search for holders would scan a static array.
__attribute__((constructor)) static void start(void) { sites = map_own(kMostDescriptors * sizeof *sites); }

static void assign(int descriptor, uint32_t site) {
  if (!table || !sites || descriptor < 0 || descriptor >= kMostDescriptors) return;
  uint32_t old = __atomic_exchange_n(&sites[descriptor], site, __ATOMIC_RELAXED);
  if (old) add_to_site(old, -1, -1);
  if (site) add_to_site(site, 1, 1);
}

static int noted(int descriptor, void* caller) {
  if (descriptor < 0) return descriptor;
  assign(descriptor, is_counting() ? site_for(kDescriptors, caller, 0) : 0);
  pulse();
  return descriptor;
}

static int noted_pair(int result, int pair[2], void* caller) {
  if (!result) noted(pair[0], caller), noted(pair[1], caller);
  return result;
}

#define OPENS(name, parameters, ...) \
  EXPORT int name parameters { return noted(REAL(name)(__VA_ARGS__), CALLER); }

#define OPENS_PAIR(name, parameters, ...) \
  EXPORT int name parameters { return noted_pair(REAL(name)(__VA_ARGS__), pair, CALLER); }

#define OPENS_WITH_MODE(name, parameters, ...)                                                \
  EXPORT int name parameters {                                                                \
    va_list rest;                                                                             \
    va_start(rest, flags);                                                                    \
    int mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, int) : 0; \
    va_end(rest);                                                                             \
    return noted(REAL(name)(__VA_ARGS__, mode), CALLER);                                      \
  }

#define OPENS_STREAM(Type, name, number_of, parameters, ...) \
  EXPORT Type* name parameters {                             \
    Type* stream = REAL(name)(__VA_ARGS__);                  \
    if (stream) noted(number_of(stream), CALLER);            \
    return stream;                                           \
  }

#define DUPLICATES(name)                                                                      \
  EXPORT int name(int descriptor, int command, ...) {                                         \
    va_list rest;                                                                             \
    va_start(rest, command);                                                                  \
    int result = REAL(name)(descriptor, command, va_arg(rest, void*));                        \
    va_end(rest);                                                                             \
    return command == F_DUPFD || command == F_DUPFD_CLOEXEC ? noted(result, CALLER) : result; \
  }

// clang-format off
OPENS_WITH_MODE(open, (const char* path, int flags, ...), path, flags)
OPENS_WITH_MODE(open64, (const char* path, int flags, ...), path, flags)
OPENS_WITH_MODE(openat, (int folder, const char* path, int flags, ...), folder, path, flags)
OPENS_WITH_MODE(openat64, (int folder, const char* path, int flags, ...), folder, path, flags)
OPENS(__open_2, (const char* path, int flags), path, flags)
OPENS(__open64_2, (const char* path, int flags), path, flags)
OPENS(creat, (const char* path, mode_t mode), path, mode)
OPENS(mkstemp, (char* name), name)
OPENS(mkstemp64, (char* name), name)
OPENS(dup, (int descriptor), descriptor)
OPENS(socket, (int domain, int type, int protocol), domain, type, protocol)
OPENS(accept, (int listener, __SOCKADDR_ARG peer, socklen_t* size), listener, peer, size)
OPENS(accept4, (int listener, __SOCKADDR_ARG peer, socklen_t* size, int flags), listener, peer, size, flags)
OPENS(eventfd, (unsigned count, int flags), count, flags)
OPENS(epoll_create, (int size), size)
OPENS(epoll_create1, (int flags), flags)
OPENS(timerfd_create, (clockid_t clock, int flags), clock, flags)
OPENS(inotify_init1, (int flags), flags)
OPENS(memfd_create, (const char* name, unsigned flags), name, flags)
OPENS_PAIR(pipe, (int pair[2]), pair)
OPENS_PAIR(pipe2, (int pair[2], int flags), pair, flags)
OPENS_PAIR(socketpair, (int domain, int type, int protocol, int pair[2]), domain, type, protocol, pair)
OPENS_STREAM(FILE, fopen, fileno, (const char* path, const char* mode), path, mode)
OPENS_STREAM(FILE, fopen64, fileno, (const char* path, const char* mode), path, mode)
OPENS_STREAM(DIR, opendir, dirfd, (const char* path), path)
DUPLICATES(fcntl)
DUPLICATES(fcntl64)
// clang-format on

// A child of vfork has descriptors of its own, but its parent's memory.
static void forget(int descriptor) {
  if (!table || !sites || descriptor < 0 || descriptor >= kMostDescriptors || !sites[descriptor]) return;
  if (getpid() == table->header.pid) assign(descriptor, 0);
}

EXPORT int close(int descriptor) {
  forget(descriptor);
  return REAL(close)(descriptor);
}

EXPORT int fclose(FILE* stream) {
  if (stream) forget(stream->_fileno);
  return REAL(fclose)(stream);
}

EXPORT int closedir(DIR* folder) {
  DIR* volatile given = folder;  // the header promises that it is not null, but the C library forgives that
  if (given) forget(dirfd(given));
  return REAL(closedir)(given);
}
