// Decides about each allocation. Only the first from each call stack matters: a survey logs it, a trial refuses it.
#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "refusal.h"

enum { kRecentBlocks = 1024, kBlockFrames = 24 };

// ASan's own stacks break off in Python's frames, so under pytest the latest blocks are noted here.
typedef struct {
  uintptr_t address, entry;
  int count;
  Place places[kBlockFrames];
} Block;

WEAK void __asan_init(void);
WEAK int __sanitizer_get_ownership(const void* block);

bool is_armed;
static size_t block_count;
static Block* blocks;
static bool is_ring_full;
static uintptr_t refused_entry;  // 0 if a block from any call may be lost
static THREAD_LOCAL bool is_deciding;
static THREAD_LOCAL Block* pending_block;

static bool is_alive(const Block* block) { return block->address && __sanitizer_get_ownership((void*)block->address); }

// The next slot of the ring whose block has been freed. Once all are alive, the oldest gives way.
static Block* next_slot(void) {
  for (int passed = 0;; passed++) {
    size_t number = __atomic_fetch_add(&block_count, 1, __ATOMIC_RELAXED);
    Block* block = &blocks[number % kRecentBlocks];
    is_ring_full |= passed == kRecentBlocks;
    if (number < kRecentBlocks || is_ring_full || !is_alive(block)) return block;
  }
}

static void note_block(const Stack* stack) {
  Block* block = next_slot();
  block->address = 0;
  block->entry = stack->entry;
  block->count = stack->count < kBlockFrames ? stack->count : kBlockFrames;
  for (int i = 0; i < block->count; i++) block->places[i] = stack->places[i];
  pending_block = block;
}

void* allocated(void* block) {
  if (pending_block) pending_block->address = (uintptr_t)block;
  pending_block = NULL;
  return block;
}

void forget_blocks(void) {
  block_count = 0;
  is_ring_full = false;
}

// A leak check of Python's heap takes a second, and usually the call has freed all that it allocated.
bool may_have_leaked(void) {
  if (!plan.is_pytest) return true;
  for (const Block* block = blocks; block < blocks + kRecentBlocks && block < blocks + block_count; block++) {
    bool is_of_call = !refused_entry || !block->entry || block->entry == refused_entry;
    if (is_of_call && is_alive(block)) return true;
  }
  return false;
}

void write_recent_blocks(int log) {
  for (size_t i = block_count > kRecentBlocks ? block_count - kRecentBlocks : 0; i < block_count; i++) {
    const Block* block = &blocks[i % kRecentBlocks];
    if (is_alive(block)) write_record(log, block->places, block->count, "block %" PRIxPTR, block->address);
  }
}

static bool decide(const char* function, size_t size) {
  Stack stack;
  uint64_t key = take_key(&stack);
  if (!key) return false;
  bool is_refused = false;
  if (trial_log < 0 && is_new(key)) {
    const Site* site = planned_site(key);
    if (site || plan.mode == kSurvey) take_stack(&stack);
    if (site) is_refused = start_trial(site, function, size, &stack);
    if (plan.mode == kSurvey) write_record(-1, stack.places, stack.count, "site %" PRIx64 " %s", key, function);
  }
  if (is_refused) refused_entry = strcasestr(function, "realloc") ? 0 : stack.entry;
  if (plan.is_pytest && !is_refused) note_block(&stack);
  return is_refused;
}

// If `direct_caller` is given, it must be project code. With NULL, the call may come through Python or the C++ library.
bool refuses(const char* function, size_t size, void* direct_caller) {
  if (!is_armed || is_deciding || (trial_log >= 0 && !plan.is_pytest)) return false;
  int error = errno;
  is_deciding = true;
  bool is_refused = (!direct_caller || is_project_code(direct_caller)) && decide(function, size);
  is_deciding = false;
  errno = is_refused ? ENOMEM : error;
  return is_refused;
}

// A program that links ASan statically, or has an allocator of its own, comes before any preloaded library.
static bool is_first_allocator(void) {
  Dl_info first, self;
  return dladdr(dlsym(RTLD_DEFAULT, "malloc"), &first) && dladdr(&is_armed, &self) && first.dli_fbase == self.dli_fbase;
}

__attribute__((constructor)) static void start(void) {
  if (!__asan_init) return;  // a shell, or another program on the way to the test
  int error = errno;
  read_plan();
  if (plan.mode != kOff) {
    __asan_init();
    start_keys();
    blocks = map_unscanned(kRecentBlocks * sizeof *blocks);
    forget_modules();
    remember_crash_handlers();
    write_record(-1, NULL, 0, is_first_allocator() ? "started" : "bypassed");
    is_armed = !plan.is_pytest;
  }
  errno = error;
}
