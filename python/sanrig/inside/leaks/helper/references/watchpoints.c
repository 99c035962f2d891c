#define _GNU_SOURCE
#include "watchpoints.h"

#include <errno.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#if defined(__x86_64__) && defined(PERF_ATTR_SIZE_VER7)

static void (*handler)(uintptr_t);
static struct sigaction previous;

static void on_trap(int number, siginfo_t* info, void* context) {
  int saved = errno;
  if (handler) handler((uintptr_t)((ucontext_t*)context)->uc_mcontext.gregs[REG_RIP]);
  errno = saved;
}

int watchpoints_start(void (*on_write)(uintptr_t)) {
  struct sigaction action = {.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO | SA_RESTART};
  if (getenv("SANRIG_NO_WATCHPOINTS") || sigaction(SIGTRAP, &action, &previous)) return 0;
  handler = on_write;
  return 1;
}

void watchpoints_stop(void) {
  if (handler) sigaction(SIGTRAP, &previous, NULL);
  handler = NULL;
}

int watchpoint_open(uintptr_t address) {
  struct perf_event_attr event = {
      .type = PERF_TYPE_BREAKPOINT,
      .size = sizeof event,
      .bp_type = HW_BREAKPOINT_W,
      .bp_addr = address,
      .bp_len = HW_BREAKPOINT_LEN_4,
      .sample_period = 1,
      .disabled = 1,
      .exclude_kernel = 1,
      .exclude_hv = 1,
      .inherit = 1,
      .inherit_thread = 1,
      .sigtrap = 1,
      .remove_on_exec = 1,
  };
  return handler ? (int)syscall(SYS_perf_event_open, &event, 0, -1, -1, PERF_FLAG_FD_CLOEXEC) : -1;
}

#else

int watchpoints_start(void (*on_write)(uintptr_t)) { return 0; }

void watchpoints_stop(void) {}

int watchpoint_open(uintptr_t address) { return -1; }

#endif

void watchpoint_switch(int watchpoint, int on) {
  if (watchpoint >= 0) syscall(SYS_ioctl, watchpoint, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void watchpoint_close(int watchpoint) {
  if (watchpoint >= 0) syscall(SYS_close, watchpoint);
}
