#define _GNU_SOURCE
#include "gates.h"

#ifndef __x86_64__

int gates_start(const Range* code, size_t count, Range interpreter, const GateKeeper* keeper) { return 0; }

void gates_stop(void) {}

#else

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#define INTERNAL __attribute__((visibility("hidden"), used))

enum { kShadowStackStatus = 0x5005 };  // ARCH_SHSTK_STATUS

static Range ranges[kRangeLimit], caller;
static size_t range_count;
static const GateKeeper* keeper;
static pthread_t owner;
static struct sigaction previous;
static volatile int is_active, is_in_call, has_stray;
INTERNAL uintptr_t sanrig_return_address;

// A call returns here instead of to the interpreter. Unwinders stop at this frame.
void sanrig_return_gate(void);
__asm__(
    ".text\n.hidden sanrig_return_gate\n.globl sanrig_return_gate\n"
    ".cfi_startproc\n.cfi_undefined rip\nnop\n"
    "sanrig_return_gate:\n"
    "pushq sanrig_return_address(%rip)\npushq %rax\npushq %rdx\nsubq $40, %rsp\n"
    "movups %xmm0, (%rsp)\nmovups %xmm1, 16(%rsp)\n"
    "movq %rax, %rdi\ncall sanrig_on_return\n"
    "movups (%rsp), %xmm0\nmovups 16(%rsp), %xmm1\n"
    "addq $40, %rsp\npopq %rdx\npopq %rax\nret\n"
    ".cfi_endproc\n");

static int protect(int protection) {
  int has_failed = 0;
  for (Range* range = ranges; range < ranges + range_count; range++) {
    has_failed |= (int)syscall(SYS_mprotect, range->start, range->end - range->start, protection);
  }
  return !has_failed;
}

static int contains(Range range, uintptr_t address) { return range.start <= address && address < range.end; }

INTERNAL void sanrig_on_return(uintptr_t result) {
  int saved = errno;
  if (is_active && keeper->leave(result) && !has_stray) protect(PROT_READ);
  is_in_call = 0;
  errno = saved;
}

static int is_gated(uintptr_t address) {
  for (size_t i = 0; i < range_count; i++) {
    if (contains(ranges[i], address)) return 1;
  }
  return 0;
}

static void on_fault(int number, siginfo_t* info, void* context) {
  greg_t* registers = ((ucontext_t*)context)->uc_mcontext.gregs;
  uintptr_t address = (uintptr_t)info->si_addr, *stack = (uintptr_t*)registers[REG_RSP];
  int saved = errno;
  // The second test is for an instruction that crosses into the page.
  if (!is_gated(address) || address - (uintptr_t)registers[REG_RIP] > 16) {
    sigaction(SIGSEGV, &previous, NULL);  // a true fault, which now happens again
    return;
  }
  protect(PROT_READ | PROT_EXEC);
  if (is_active && pthread_equal(pthread_self(), owner) && !is_in_call && contains(caller, *stack)) {
    is_in_call = 1;
    sanrig_return_address = *stack;
    *stack = (uintptr_t)sanrig_return_gate;
    keeper->enter(address, (uintptr_t)registers[REG_RDI]);
  } else if (is_active) {
    has_stray = 1;
    keeper->stray();
  }
  errno = saved;
}

static int has_shadow_stack(void) {
  unsigned long features = 0;
  return syscall(SYS_arch_prctl, kShadowStackStatus, &features) == 0 && features;
}

int gates_start(const Range* code, size_t count, Range interpreter, const GateKeeper* new_keeper) {
  // A call that never came back, as in a suspended coroutine, still needs its return address.
  if (is_in_call || !count || count > kRangeLimit || has_shadow_stack()) return 0;
  struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK}, installed;
  if (sigaction(SIGSEGV, &action, &previous) || sigaction(SIGSEGV, NULL, &installed)) return 0;
  if (installed.sa_sigaction != on_fault) return 0;  // handle_segv=2 keeps the sanitizer's handler
  memcpy(ranges, code, count * sizeof *code);
  range_count = count;
  caller = interpreter;
  keeper = new_keeper;
  owner = pthread_self();
  has_stray = 0;
  is_active = 1;
  if (protect(PROT_READ)) return 1;
  gates_stop();
  return 0;
}

void gates_stop(void) {
  if (!is_active) return;
  is_active = 0;
  protect(PROT_READ | PROT_EXEC);
  sigaction(SIGSEGV, &previous, NULL);
}

#endif
