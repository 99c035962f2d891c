// Logs where a process was when it died. `checkers/logs/crash_log.py` reads both logs:
//   crash.PID          the native stack at a fatal signal that no sanitizer reports, such as a failed assert's
//   python-stack.PID   the Python stack at an ASan error; `inside/worker/python_stack.py` is the other half
// The process then ends exactly as it would have.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <unwind.h>

#ifdef __GLIBC__
#pragma weak _Unwind_Backtrace
#pragma weak _Unwind_GetIPInfo
__attribute__((weak)) void __asan_set_error_report_callback(void (*callback)(const char*));
__attribute__((weak)) int Py_IsInitialized(void);

enum { kFrameLimit = 256 };

// Nothing here allocates, which TSan would report. Buffers are static: MSan has not seen this stack being written.
static struct sigaction before[NSIG], ours;
static char text[PATH_MAX + 64], program[PATH_MAX];
static int frames, is_past_handler;

static int create_log(const char* name) {
  const char* folder = getenv("SANRIG_LOGS");
  if (!folder) return -1;
  snprintf(text, sizeof text, "%s/%s.%d", folder, name, (int)getpid());
  return (int)syscall(SYS_openat, AT_FDCWD, text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

static _Unwind_Reason_Code log_frame(struct _Unwind_Context* context, void* log) {
  static Dl_info unused;
  static struct link_map* module;
  int is_exact = 0;
  char* address = (char*)_Unwind_GetIPInfo(context, &is_exact);
  is_past_handler |= is_exact;  // only the interrupted frame has the address of its own instruction
  char* call = address - !is_exact;
  if (is_past_handler && dladdr1(call, &unused, (void**)&module, RTLD_DL_LINKMAP)) {
    const char* name = module->l_name[0] ? module->l_name : program;
    int length = snprintf(text, sizeof text, "%lx %s\n", (unsigned long)(call - module->l_addr), name);
    syscall(SYS_write, *(int*)log, text, (size_t)length);
  }
  return ++frames < kFrameLimit ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static void on_fatal_signal(int number) {
  int error = errno, log = create_log("crash");
  if (log >= 0) {
    readlink("/proc/self/exe", program, sizeof program - 1);
    _Unwind_Backtrace(log_frame, &log);
    syscall(SYS_close, log);
  }
  sigaction(number, &before[number], NULL);
  raise(number);
  errno = error;
}

static void watch(int number, int even_if_handled) {
  ours.sa_handler = on_fatal_signal;
  ours.sa_flags = SA_NODEFER;
  if (!_Unwind_Backtrace || sigaction(number, NULL, &before[number])) return;
  if (even_if_handled || before[number].sa_handler == SIG_DFL) sigaction(number, &ours, NULL);
}

#ifdef SANRIG_IN_LIBRARY
#define STACK_SIGNAL (SIGRTMAX - 3)

static int is_pytest_worker(void) {
  struct sigaction* action = &before[STACK_SIGNAL];
  return Py_IsInitialized && !sigaction(STACK_SIGNAL, NULL, action) && action->sa_handler != SIG_DFL;
}

// faulthandler can walk the stack without the GIL and without allocating. It writes to stderr.
static void log_python_stack(const char* report) {
  if (!is_pytest_worker()) return;
  int log = create_log("python-stack"), saved = dup(STDERR_FILENO);
  if (log >= 0 && dup2(log, STDERR_FILENO) >= 0) raise(STACK_SIGNAL);
  dup2(saved, STDERR_FILENO);
  close(saved);
  close(log);
}

// Only in Python, where no program carries this file. The hooks must outlive any dlclose.
__attribute__((constructor)) static void start(void) {
  static Dl_info self;
  if (!is_pytest_worker() || !dladdr((void*)start, &self)) return;
  if (!dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE)) return;
  if (__asan_set_error_report_callback) __asan_set_error_report_callback(log_python_stack);
  watch(SIGABRT, 1);  // pytest's handler comes next
  watch(SIGILL, 1);
}
#else
__attribute__((constructor(102))) static void start(void) {
  static const int fatal[] = {SIGABRT, SIGILL, SIGTRAP, SIGSEGV, SIGBUS, SIGFPE};
  for (size_t i = 0; getenv("SANRIG_LOGS") && i < sizeof fatal / sizeof *fatal; i++) watch(fatal[i], 0);
}
#endif
#endif
