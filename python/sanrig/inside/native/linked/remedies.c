// The parts of `remedies/table.py` that have to act inside the process. Each does nothing until its variable is set.
#define _GNU_SOURCE
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define WEAK __attribute__((weak))

WEAK int __sanitizer_get_ownership(const volatile void* block);
WEAK int __real_pthread_attr_setstacksize(pthread_attr_t* attributes, size_t size);

// A thread whose stack has a fixed size ignores the process's limit.
WEAK __attribute__((visibility("hidden"))) int __wrap_pthread_attr_setstacksize(pthread_attr_t* attributes,
                                                                                size_t size) {
  const char* factor = getenv("SANRIG_STACK_FACTOR");
  return __real_pthread_attr_setstacksize(attributes, factor ? size * (size_t)atoi(factor) : size);
}

// Another library may come before the runtime only if the heap is still the runtime's. If not, it could find nothing.
__attribute__((constructor(103))) static void check_malloc(void) {
  static const char message[] = "ASan runtime does not come first in initial library list, and lacks malloc\n";
  const char* logs = getenv("SANRIG_LOGS");
  if (!getenv("SANRIG_CHECK_MALLOC") || !logs || !__sanitizer_get_ownership) return;
  void* volatile block = malloc(1);
  int is_checked = __sanitizer_get_ownership(block);
  free(block);
  if (is_checked) return;
  char path[PATH_MAX + 32];
  snprintf(path, sizeof path, "%s/sanitizer-main.%d", logs, (int)getpid());
  long file = syscall(SYS_openat, AT_FDCWD, path, O_WRONLY | O_APPEND | O_CREAT, 0666);
  syscall(SYS_write, file, message, sizeof message - 1);
  syscall(SYS_exit_group, 1);
}
