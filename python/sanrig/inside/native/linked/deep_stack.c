// Under MSan at -O0 a frame is several times its usual size, so a finite recursion could overflow the stack.
// The kernel grows the main thread's stack up to the current limit, and leaves 128 MiB free for that.
#include <sys/resource.h>

__attribute__((constructor(101))) static void raise_stack_limit(void) {
  const rlim_t wanted = 96 << 20;
  struct rlimit limit = {0, 0};
  if (getrlimit(RLIMIT_STACK, &limit) || limit.rlim_cur >= wanted) return;
  limit.rlim_cur = limit.rlim_max < wanted ? limit.rlim_max : wanted;
  setrlimit(RLIMIT_STACK, &limit);
}
