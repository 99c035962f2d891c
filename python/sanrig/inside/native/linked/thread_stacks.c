// Logs the stack of every thread to threads.PID when sanrig asks with a signal. `core/hangs/stacks.py` asks for it:
//   timer                 an alarm is pending, which may end a wait
//   thread TID HAS_GIL    followed by its frames, `OFFSET MODULE`, and by what faulthandler prints
//   end
// The handlers bypass the sanitizers, which would put them off, and take no lock, which a stuck thread may hold.
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>
#include <unwind.h>

#ifdef __GLIBC__
#define WEAK __attribute__((weak))
#define PYTHON_STACK_SIGNAL (SIGRTMAX - 3)  // see `python_stack.py`
#define LOOK_SIGNAL (SIGRTMAX - 4)          // the threads go on afterwards
#define HALT_SIGNAL (SIGRTMAX - 5)          // they stay where they are, until the process is killed

#pragma weak _Unwind_Backtrace
#pragma weak _Unwind_GetIPInfo
#pragma weak _r_debug
WEAK void* PyGILState_GetThisThreadState(void);
WEAK void* PyThreadState_GetUnchecked(void);
WEAK void* _PyThreadState_UncheckedGet(void);  // its name before 3.13
int __sigaction(int number, const struct sigaction* action, struct sigaction* before);

// glibc keeps this signal for pthread_cancel, and lets no thread block it.
enum { kUnblockable = 32, kMaskBytes = 8, kFrameLimit = 256, kAnswerMilliseconds = 2000 };

typedef void (*Handler)(int number, siginfo_t* info, void* context);

// The kernel's struct sigaction.
typedef struct {
  Handler handler;
  long rest[4];
} RawAction;

static char line[PATH_MAX + 64], program[PATH_MAX];
static int length, log_file, frames, is_past_handler, is_busy, halts, asked, answered;
static void (*print_python_stack)(int);

static void put(const char* text) {
  while (*text && length < (int)sizeof line - 1) line[length++] = *text++;
}

static void put_number(unsigned long number, unsigned base) {
  if (number >= base) put_number(number / base, base);
  line[length++] = "0123456789abcdef"[number % base];
}

static void write_line(const char* ending) {
  put(ending);
  line[length++] = '\n';
  syscall(SYS_write, log_file, line, (size_t)length);
  length = 0;
}

static void sleep_a_millisecond(void) {
  struct timespec time = {0, 1000000};
  syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &time, NULL);
}

// dladdr would take the loader's lock.
static const struct link_map* module_of(ElfW(Addr) address) {
  const struct link_map* nearest = NULL;
  for (const struct link_map* module = _r_debug.r_map; module; module = module->l_next) {
    if (module->l_addr <= address && (!nearest || module->l_addr > nearest->l_addr)) nearest = module;
  }
  return nearest;
}

static _Unwind_Reason_Code log_frame(struct _Unwind_Context* context, void* unused) {
  int is_exact = 0;
  ElfW(Addr) address = _Unwind_GetIPInfo(context, &is_exact);
  is_past_handler |= is_exact;  // only the interrupted frame has the address of its own instruction
  const struct link_map* module = is_past_handler && address ? module_of(address) : NULL;
  if (module) {
    put_number(address - !is_exact - module->l_addr, 16);
    put(" ");
    write_line(module->l_name[0] ? module->l_name : program);
  }
  return ++frames < kFrameLimit ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static int holds_gil(void) {
  void* (*running)(void) = PyThreadState_GetUnchecked ? PyThreadState_GetUnchecked : _PyThreadState_UncheckedGet;
  return running && running() && running() == PyGILState_GetThisThreadState();
}

// faulthandler writes to stderr.
static void log_python_stack(void) {
  long saved = syscall(SYS_fcntl, STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
  if (saved < 0) return;
  syscall(SYS_dup3, log_file, STDERR_FILENO, 0);
  print_python_stack(PYTHON_STACK_SIGNAL);
  syscall(SYS_dup3, saved, STDERR_FILENO, 0);
  syscall(SYS_close, saved);
}

static void log_own_stack(void) {
  put("thread ");
  put_number(syscall(SYS_gettid), 10);
  write_line(holds_gil() ? " 1" : " 0");
  frames = is_past_handler = 0;
  _Unwind_Backtrace(log_frame, NULL);
  if (print_python_stack) log_python_stack();
}

static void on_thread_asked(int number, siginfo_t* info, void* context) {
  int error = errno, self = (int)syscall(SYS_gettid);
  if (__sync_bool_compare_and_swap(&asked, self, 0)) {
    log_own_stack();
    __atomic_store_n(&answered, self, __ATOMIC_RELEASE);
    while (halts) sleep_a_millisecond();
  }
  errno = error;
}

// One thread writes at a time. One that does not start in time loses its turn.
static void ask(int thread) {
  __atomic_store_n(&asked, thread, __ATOMIC_RELEASE);
  if (syscall(SYS_tgkill, syscall(SYS_getpid), thread, kUnblockable)) return;
  for (int waited = 0; __atomic_load_n(&answered, __ATOMIC_ACQUIRE) != thread; waited++) {
    if (waited == kAnswerMilliseconds && __sync_bool_compare_and_swap(&asked, thread, 0)) return;
    sleep_a_millisecond();
  }
}

static int thread_id(const char* name) {
  int id = 0;
  while (*name >= '0' && *name <= '9') id = 10 * id + *name++ - '0';
  return id;
}

static void log_other_stacks(int left_out) {
  static RawAction ours, before;
  static _Alignas(struct dirent64) char entries[4096];
  syscall(SYS_rt_sigaction, LOOK_SIGNAL, NULL, &ours, kMaskBytes);  // has glibc's way back from a handler
  ours.handler = on_thread_asked;
  syscall(SYS_rt_sigaction, kUnblockable, &ours, &before, kMaskBytes);
  long folder = syscall(SYS_openat, AT_FDCWD, "/proc/self/task", O_RDONLY | O_DIRECTORY), size;
  answered = 0;
  while ((size = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0) {
    for (char* entry = entries; entry < entries + size; entry += ((struct dirent64*)entry)->d_reclen) {
      int thread = thread_id(((struct dirent64*)entry)->d_name);
      if (thread && thread != left_out && thread != syscall(SYS_gettid)) ask(thread);
    }
  }
  syscall(SYS_close, folder);
  // Under the default action, a signal that comes late would end the process.
  if (before.handler) syscall(SYS_rt_sigaction, kUnblockable, &before, NULL, kMaskBytes);
}

static int has_alarm(void) {
  static struct itimerval timer;
  return syscall(SYS_getitimer, ITIMER_REAL, &timer) || timer.it_value.tv_sec || timer.it_value.tv_usec;
}

static int create_log(void) {
  const char* folder = getenv("SANRIG_LOGS");
  if (!folder) return -1;
  put(folder);
  put("/threads.");
  put_number(syscall(SYS_getpid), 10);
  line[length] = 0;
  length = 0;
  return (int)syscall(SYS_openat, AT_FDCWD, line, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0666);
}

// The signal's value names TSan's own thread, which would crash in the unwinder.
static void on_request(int number, siginfo_t* info, void* context) {
  int error = errno;
  if (__atomic_exchange_n(&is_busy, 1, __ATOMIC_ACQUIRE)) return;
  halts = number == HALT_SIGNAL;
  if ((log_file = create_log()) >= 0) {
    syscall(SYS_readlinkat, AT_FDCWD, "/proc/thread-self/exe", program, sizeof program - 1);
    if (!halts && has_alarm()) {
      write_line("timer");
    } else {
      log_own_stack();
      log_other_stacks(info->si_value.sival_int);
    }
    write_line("end");
    syscall(SYS_close, log_file);
  }
  while (halts) sleep_a_millisecond();
  __atomic_store_n(&is_busy, 0, __ATOMIC_RELEASE);
  errno = error;
}

// With SA_RESTART, a wait that has no timeout does not notice the signal.
static void set_handler(Handler handler) {
  struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_RESTART | SA_SIGINFO};
  __sigaction(LOOK_SIGNAL, &action, NULL);
  __sigaction(HALT_SIGNAL, &action, NULL);
}

#ifdef SANRIG_IN_LIBRARY
// NULL is the default action.
static Handler current_handler(void) {
  struct sigaction action = {0};
  __sigaction(LOOK_SIGNAL, NULL, &action);
  return action.sa_sigaction;
}

// For a host such as Python, which does not carry this file.
__attribute__((constructor(102))) static void start(void) {
  static struct sigaction python;
  if (!_Unwind_Backtrace || !&_r_debug || !getenv("SANRIG_LOGS") || current_handler()) return;
  if (PyGILState_GetThisThreadState && !sigaction(PYTHON_STACK_SIGNAL, NULL, &python) && python.sa_handler != SIG_IGN) {
    print_python_stack = python.sa_handler;
  }
  set_handler(on_request);
}

__attribute__((destructor(102))) static void stop(void) {
  if (current_handler() == on_request) set_handler(NULL);
}
#else
__attribute__((constructor(102))) static void start(void) {
  if (_Unwind_Backtrace && &_r_debug && getenv("SANRIG_LOGS")) set_handler(on_request);
}
#endif
#endif
