// Runs an experiment in a fork that can change nothing outside its own memory.
//
// An experiment calls the project's functions in ways that no test does, so it may well crash, block or loop.
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "pools.h"

typedef struct {
  bool is_confined, is_done;
  _Alignas(16) char data[];
} Exchange;

bool is_experiment;

void end_experiment(void) {
  for (;;) raw_syscall(SYS_exit_group, 0, 0, 0, 0, 0, 0);
}

static uintptr_t hex_digit(char letter) { return letter <= '9' ? letter - '0' : letter - 'a' + 10; }

// A line of /proc/self/maps starts with "START-END rw-s".
static bool protect_shared_memory(const Exchange* spared) {
  uintptr_t range[2] = {0, 0};
  size_t field = 0, column = 0;
  bool is_writable = false;
  char text[2048];
  long file = raw_syscall(SYS_open, (long)"/proc/self/maps", O_RDONLY, 0, 0, 0, 0), size;
  while ((size = raw_syscall(SYS_read, file, (long)text, sizeof text, 0, 0, 0)) > 0) {
    for (const char* letter = text; letter < text + size; letter++) {
      if (*letter == '\n') {
        range[0] = range[1] = field = column = 0;
      } else if (field < 2) {
        if (*letter == '-' || *letter == ' ') field++;
        if (*letter != '-' && *letter != ' ') range[field] = 16 * range[field] + hex_digit(*letter);
      } else if (++column == 2) {
        is_writable = *letter == 'w';
      } else if (column == 4 && *letter == 's' && is_writable && range[0] != (uintptr_t)spared) {
        if (raw_syscall(SYS_mprotect, range[0], range[1] - range[0], PROT_READ, 0, 0, 0)) return false;
      }
    }
  }
  return size == 0;
}

// Without the project's handlers, ASan's report or a core dump.
static void end_at_any_signal(int milliseconds) {
  static const int kSignals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT, SIGSYS, SIGPROF};
  enum { kHasRestorer = 0x04000000 };
  const uintptr_t action[] = {(uintptr_t)end_experiment, kHasRestorer | SA_ONSTACK, (uintptr_t)end_experiment, 0};
  uint64_t blocked = ~(uint64_t)0;
  for (size_t i = 0; i < COUNT(kSignals); i++) {
    raw_syscall(SYS_rt_sigaction, kSignals[i], (long)action, 0, sizeof blocked, 0, 0);
    blocked &= ~((uint64_t)1 << (kSignals[i] - 1));
  }
  raw_syscall(SYS_prctl, PR_SET_DUMPABLE, 0, 0, 0, 0, 0);
  raw_syscall(SYS_rt_sigprocmask, SIG_SETMASK, (long)&blocked, 0, sizeof blocked, 0, 0);
  struct itimerval limit = {.it_value = {milliseconds / 1000, milliseconds % 1000 * 1000}};
  raw_syscall(SYS_setitimer, ITIMER_PROF, (long)&limit, 0, 0, 0, 0);  // processor time, so that load does not matter
}

// It may get private memory and read the clock. Nothing that is allowed can block.
static bool forbid_system_calls(void) {
#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(verdict) BPF_STMT(BPF_RET, verdict)
#define ALLOW(call) BPF_JUMP(BPF_JMP | BPF_JEQ, call, 0, 1), RETURN(SECCOMP_RET_ALLOW)
  // clang-format off
  static struct sock_filter filter[] = {
      LOAD(nr),
      ALLOW(SYS_exit_group), ALLOW(SYS_brk), ALLOW(SYS_munmap), ALLOW(SYS_mremap), ALLOW(SYS_mprotect),
      ALLOW(SYS_madvise), ALLOW(SYS_clock_gettime), ALLOW(SYS_gettid), ALLOW(SYS_getpid),
      BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_mmap, 0, 3),
      LOAD(args[3]),
      BPF_JUMP(BPF_JMP | BPF_JSET, MAP_SHARED, 1, 0),
      RETURN(SECCOMP_RET_ALLOW),
      RETURN(SECCOMP_RET_TRAP),
  };
  // clang-format on
  struct sock_fprog program = {COUNT(filter), filter};
  return !raw_syscall(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0, 0) &&
         !raw_syscall(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, (long)&program, 0, 0, 0);
}

__attribute__((noreturn)) static void run_child(void (*experiment)(void*), Exchange* exchange, int milliseconds) {
  is_experiment = is_busy = true;
  // Frees a descriptor, in case the test has used them all up.
  raw_syscall(SYS_close, 0, 0, 0, 0, 0, 0);
  bool is_protected = protect_shared_memory(exchange);
  end_at_any_signal(milliseconds);
  exchange->is_confined = is_protected && forbid_system_calls();
  if (exchange->is_confined) experiment(exchange->data);
  exchange->is_done = exchange->is_confined;
  end_experiment();
}

// Returns whether the experiment ran to its end. Either way, `data` is as it left it.
bool run_confined(void (*experiment)(void*), void* data, size_t size, int milliseconds) {
  size_t bytes = sizeof(Exchange) + size;
  long address = raw_syscall(SYS_mmap, 0, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
  if (address < 0) return false;
  Exchange* exchange = (Exchange*)address;
  copy_bytes(exchange->data, data, size);
  // No fork handler runs, the child's end sends no signal, and the project's own wait() does not see it.
  long child = raw_syscall(SYS_clone, 0, 0, 0, 0, 0, 0);
  if (!child) run_child(experiment, exchange, milliseconds);
  while (child > 0 && raw_syscall(SYS_wait4, child, 0, __WALL, 0, 0, 0) == -EINTR) continue;
  if (!exchange->is_confined) shared->failures++;
  copy_bytes(data, exchange->data, size);
  bool is_done = exchange->is_done;
  raw_syscall(SYS_munmap, address, bytes, 0, 0, 0, 0);
  return is_done;
}
