// Notices when the test's call into the project ends, by a return or an exception, and checks for leaks just then.
//
// A later check would blame the project for the test's own leaks: tests assume success, and do not clean up otherwise.
// A breakpoint marks the return. Changing the return address would break exceptions and ASan's stacks.
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "refusal.h"

enum { kBreakpoint = 0xCC, kSingleStep = 0x100, kPage = 4096, kWipedWords = 4096 };

WEAK int __lsan_do_recoverable_leak_check(void);
WEAK void __lsan_register_root_region(const void* start, size_t size);
WEAK void __lsan_unregister_root_region(const void* start, size_t size);
WEAK int __sanitizer_get_ownership(const void* block);

static volatile uint8_t* return_address;
static uint8_t original_byte;
static uintptr_t callers_stack, next_address, next_stack;
static bool has_ended, is_wiped, has_thrown;
static THREAD_LOCAL bool is_refused_thread;

static bool has_leaks(void) {
  for_python_frames(__lsan_register_root_region);
  bool found = __lsan_do_recoverable_leak_check();
  for_python_frames(__lsan_unregister_root_region);
  return found;
}

static void end_call(const char* how) {
  has_ended = true;
  *return_address = original_byte;
  write_record(trial_log, NULL, 0, "%s", how);
  if (may_have_leaked() && has_leaks()) write_recent_blocks(trial_log);
  write_record(trial_log, NULL, 0, "checked");
  shorten_trial();
}

// The frames that have ended still hold the addresses of the blocks that they lost.
static void wipe(volatile uintptr_t* words) {
  for (int i = 0; i < kWipedWords; i++) words[i] = 0;
}

// Caller-saved registers may also hold the address of a lost block. A second call restores them.
static void scramble_registers(mcontext_t* state) {
  static const int kScratch[] = {REG_RCX, REG_RSI, REG_RDI, REG_R8, REG_R9, REG_R10, REG_R11};
  for (size_t i = 0; i < sizeof kScratch / sizeof *kScratch; i++) state->gregs[kScratch[i]] ^= -1;
  for (int i = 0; i < 16; i++) {
    for (int j = 0; j < 4; j++) state->fpregs->_xmm[i].element[j] ^= ~0u;
  }
}

static void on_trap(int number, siginfo_t* info, void* context);

static void handle_traps(int flags) {
  struct sigaction action = {.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO | flags};
  sigaction(SIGTRAP, &action, NULL);
}

static bool watch(uintptr_t address, uintptr_t stack_pointer) {
  if (syscall(SYS_mprotect, address & -kPage, kPage, PROT_READ | PROT_WRITE | PROT_EXEC)) return false;
  handle_traps(SA_ONSTACK);
  has_ended = is_wiped = has_thrown = false;
  callers_stack = stack_pointer;
  return_address = (uint8_t*)address;
  original_byte = *return_address;
  *return_address = kBreakpoint;
  return true;
}

// The breakpoint fires twice. The first trap runs on ASan's signal stack, so it can wipe the thread's dead frames.
// The second runs on the thread's stack, as LSan's check requires.
static void on_return(mcontext_t* state) {
  uintptr_t* stack = (uintptr_t*)state->gregs[REG_RSP];
  if (!is_wiped) {
    bool is_apart = (uintptr_t)stack - (uintptr_t)__builtin_frame_address(0) > 2 * kWipedWords * sizeof *stack;
    if (is_apart) wipe(stack - kWipedWords);
    is_wiped = true;
    handle_traps(0);
    return;
  }
  scramble_registers(state);
  if (has_thrown) {
    end_call("threw");
  } else {
    end_call(__sanitizer_get_ownership((void*)state->gregs[REG_RAX]) ? "returned-block" : "returned");
  }
  scramble_registers(state);
  if (next_address && (uintptr_t)stack < next_stack) watch(next_address, next_stack);
  next_address = 0;
}

static void on_trap(int number, siginfo_t* info, void* context) {
  mcontext_t* state = &((ucontext_t*)context)->uc_mcontext;
  if (info->si_code == TRAP_TRACE) {
    state->gregs[REG_EFL] &= ~kSingleStep;
    if (!has_ended) *return_address = kBreakpoint;
    return;
  }
  if (state->gregs[REG_RIP] - 1 != (greg_t)return_address) end_trial("signal 5");  // the project's own trap
  state->gregs[REG_RIP]--;
  if (has_ended) return;
  if (is_refused_thread && (uintptr_t)state->gregs[REG_RSP] >= callers_stack) {
    on_return(state);
  } else {  // another thread's call, or one nested in ours: step over the breakpoint
    *return_address = original_byte;
    state->gregs[REG_EFL] |= kSingleStep;
  }
}

// The breakpoint moves to the handler. A check from here would scan our own frames, whose gaps hold dead frames' words.
void notice_catch(uintptr_t handler, uintptr_t stack_pointer) {
  if (!is_refused_thread || has_ended || stack_pointer < callers_stack) return;
  *return_address = original_byte;
  if (!watch(handler, stack_pointer)) end_trial("signal 5");  // as after a stray trap, the site counts as unchecked
  has_thrown = true;
}

// The stack may be deeper or shallower than it was in the survey.
static int find_caller(const Site* site, const Stack* stack) {
  for (int i = 0; i < stack->count; i++) {
    int depth = (site->caller_depth + i) % stack->count;
    if (stack->places[depth] == site->caller) return depth;
  }
  return -1;
}

void await_return(const Site* site, const Stack* stack) {
  int depth = find_caller(site, stack);
  if (depth < 0 || !watch(stack->addresses[depth], stack->stack_pointers[depth])) return;
  if (site->is_inlined && depth + 1 < stack->count) {
    next_address = stack->addresses[depth + 1];
    next_stack = stack->stack_pointers[depth + 1];
  }
  sigset_t traps;
  sigemptyset(&traps);
  sigaddset(&traps, SIGTRAP);
  sigprocmask(SIG_UNBLOCK, &traps, NULL);
  is_refused_thread = true;
  write_record(trial_log, NULL, 0, "watching");
}
