// Watches the functions that have no role yet, and makes an experiment where a call suggests one.
#include <sys/syscall.h>
#include <sys/uio.h>

#include "pools.h"

enum { kFirstTries = 2, kUsualTries = 8, kMostTries = 16 };
enum { kSmallestPool = 48, kNearBytes = 8192, kNearSlot = 1 << 16, kAllocators = 64 };

// Addresses are inverted here, because LSan scans thread-local data.
static THREAD_LOCAL uintptr_t last_returned;
static THREAD_LOCAL uint64_t mallocs;
static THREAD_LOCAL struct {
  size_t size;
  uint64_t serial;
} last_slot;
static THREAD_LOCAL struct {
  Function* function;
  uintptr_t real;
} releasing;

// Those that take no pool object. Their reset can be told only by its place in the code.
static struct {
  const Fact* fact;
  uintptr_t site;
} global_allocators[kAllocators];

// Whether the pool's end has been counted since its last allocation. A pool may free many blocks as it ends.
typedef enum { kNotCounted, kCountedTidy, kCountedUntidy } End;
static uint8_t ends[kFactLimit];

static bool is_near(uintptr_t first, uintptr_t second, size_t distance) {
  return first - second + distance <= 2 * distance;
}

static bool has_argument(const uintptr_t* arguments, uintptr_t value) {
  for (int i = 0; i < kArguments; i++) {
    if (arguments[i] == value) return true;
  }
  return false;
}

static void add(int64_t* counter) { __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED); }

// Returns whether the slot is the allocator's own. A wrapper gets it from another, and a pool at most a large block.
bool note_allocation(Fact* allocator, size_t size, uint64_t serial_before) {
  bool is_wrapped = last_slot.serial > serial_before && last_slot.size <= 2 * size + 64 && !allocator->is_named;
  add(is_wrapped ? &allocator->wrapped_slots : &allocator->own_slots);
  return !is_wrapped;
}

void note_slot(const Slot* slot) {
  last_slot.size = slot->size;
  last_slot.serial = slot->serial;
  ends[slot->allocator - shared->facts] = kNotCounted;
  for (size_t i = 0; !slot->pool && i < kAllocators && global_allocators[i].fact != slot->allocator; i++) {
    if (global_allocators[i].fact) continue;
    global_allocators[i].site = slot->site;
    global_allocators[i].fact = slot->allocator;
    return;
  }
}

// A live slot has been handed out again. The last function that was given it may be a release.
void note_overlap(const Slot* old) {
  Fact* user = old->last_user ? fact_of(old->last_user) : NULL;
  if (user && user->release_tries >= 0 && old->allocator->ends_in_bulk < kMostTries) user->release_tries = -1;
  if (old->allocator->ends_in_bulk < kMostTries) old->allocator->ends_in_bulk++;
}

void note_end(Fact* allocator, bool is_tidy) {
  uint8_t* end = &ends[allocator - shared->facts];
  bool is_trimming = releasing.function && releasing.real;  // a release may give an empty block back
  if (is_trimming || *end == kCountedUntidy || (is_tidy && *end == kCountedTidy)) return;
  if (*end == kCountedTidy) __atomic_fetch_sub(&allocator->tidy_ends, 1, __ATOMIC_RELAXED);
  add(is_tidy ? &allocator->tidy_ends : &allocator->untidy_ends);
  *end = is_tidy ? kCountedTidy : kCountedUntidy;
}

// Makes the call of a release, or with `real` at 0 that of a reset. A function that only calls one loses its role,
// unless the names show that the inner one is a detail of the outer.
void surveyed_release(Function* function, Call* call, uintptr_t real) {
  __typeof__(releasing) outer = releasing;
  if (outer.function && outer.function != function && (!outer.real || !real || outer.real == ~real)) {
    bool is_detail =
        outer.real && name_hints(outer.function->symbol).releases && !name_hints(function->symbol).releases;
    if (!is_detail) outer.function->fact->role = kNoRole;
  }
  releasing.function = function;
  releasing.real = real ? ~real : 0;
  make_call(call);
  releasing = outer;
}

// Another process may have found the role meanwhile.
static bool claim(Function* function) {
  return fact_of(function) && !__atomic_exchange_n(&function->fact->is_claimed, true, __ATOMIC_ACQ_REL);
}

static void set_role(Function* function, Role role, const Slot* slot, int slot_argument, int pool_argument) {
  if (!claim(function)) return;
  function->fact->allocator = slot->allocator - shared->facts;
  function->fact->slot_argument = slot_argument;
  function->fact->pool_argument = pool_argument;
  give_role(function, role);
}

// Copies the live slot that an argument points to, and returns that argument.
static int find_slot_argument(Function* function, const Call* call, Slot* found) {
  int argument = kNoArgument;
  lock_slots();
  for (int i = 0; i < 4 && argument == kNoArgument; i++) {
    Slot* slot = is_pointer(call->arguments[i]) ? slot_at(call->arguments[i]) : NULL;
    if (!slot || slot->released_by) continue;
    slot->last_user = function;
    *found = *slot;
    argument = i;
  }
  unlock_slots();
  return argument;
}

// Copies the oldest live slot of the pool that this function may reset. Returns whether there is one.
static bool find_pool(const Call* call, Slot* oldest, int* argument) {
  const Slot* slot = NULL;
  lock_slots();
  for (int i = 0; i < 2 && !slot; i++) {
    if (is_pointer(call->arguments[i])) slot = next_live(NULL, call->arguments[i], NULL, false);
    *argument = slot ? i : kNoArgument;
  }
  for (size_t i = 0; i < kAllocators && global_allocators[i].fact && !slot; i++) {
    if (is_near(global_allocators[i].site, call->site, kNearBytes)) {
      slot = next_live(NULL, 0, global_allocators[i].fact, false);
    }
  }
  if (slot) *oldest = *slot;
  unlock_slots();
  return slot;
}

static bool is_still_live(const Slot* slot, Effort effort) { return !try_reuse(slot, 0, NULL, effort).comes_back; }

// The slot comes back after the call, and not after the same call without it.
static bool try_release(Function* function, const Call* call, const Slot* slot, int argument) {
  Effort effort = name_hints(function->symbol).releases ? kPatient : kQuick;
  Reuse reuse = try_reuse(slot, call->site, call->arguments, effort);
  if (!reuse.comes_back || !is_still_live(slot, effort)) return false;
  uintptr_t without[kArguments];
  copy_bytes(without, call->arguments, sizeof without);
  without[argument] = 0;
  if (try_reuse(slot, call->site, without, effort).comes_back) return false;
  set_role(function, kRelease, slot, argument, kNoArgument);
  if (reuse.others_come_back && function->fact) function->fact->ends_in_bulk = true;
  return true;
}

static bool try_reset(Function* function, const Call* call, const Slot* oldest, int argument) {
  if (!try_reuse(oldest, call->site, call->arguments, kQuick).comes_back || !is_still_live(oldest, kQuick))
    return false;
  set_role(function, kReset, oldest, kNoArgument, argument);
  return true;
}

// Before the call, since the experiments make it themselves.
static void look_for_release(Function* function, const Call* call) {
  Slot slot, oldest;
  int pool_argument, argument = find_slot_argument(function, call, &slot);
  int tries = function->fact ? function->fact->release_tries : 0;
  // A release may not take every slot back, as when its cache is full.
  bool is_likely = argument != kNoArgument && tries < kUsualTries && name_hints(function->symbol).releases;
  if (tries >= kFirstTries && !is_likely) return;
  bool may_release = false;
  if (argument != kNoArgument) {
    NameHints hints = name_hints(function->symbol);
    bool is_beside = is_near(slot.site, call->site, kNearBytes);
    bool is_pools_own = slot.pool ? has_argument(call->arguments, slot.pool) : is_beside;
    bool tells_size = hints.asks_size && !hints.releases && (is_pools_own || (is_beside && slot.allocator->header));
    bool borrows = tells_size || (is_pools_own && (hints.resizes || hints.asks) && !hints.releases);
    if (tells_size && !hints.resizes) slot.allocator->tells_size = true;
    if (borrows) return set_role(function, kBorrower, &slot, argument, 0);
    may_release = is_pools_own || is_beside || hints.releases || hints.is_named || tries < 0;
  }
  if (may_release && try_release(function, call, &slot, argument)) return;
  bool may_reset = find_pool(call, &oldest, &pool_argument);
  if (may_reset && try_reset(function, call, &oldest, pool_argument)) return;
  if ((may_release || may_reset) && fact_of(function)) function->fact->release_tries = tries < 0 ? 1 : tries + 1;
}

// The register may hold anything, as the function may return nothing.
static bool read_safely(uintptr_t address, uint8_t* bytes, size_t size) {
  bool has_shadow = address < 0x7fff8000 || address >= 0x10007fff8000;
  if (!has_shadow || *(const int8_t*)((address >> 3) + 0x7fff8000) < 0) return false;
  struct iovec to = {bytes, size}, from = {(void*)address, size};
  long process = raw_syscall(SYS_getpid, 0, 0, 0, 0, 0, 0);
  return raw_syscall(SYS_process_vm_readv, process, (long)&to, 1, (long)&from, 1, 0) > 0;
}

// A first result has to be unused memory, and a later one has to lie near the one before. The name can make up for
// either, since an experiment fails in a pool that is nearly full.
static bool may_be_slot(const Function* function, uintptr_t result, uintptr_t previous, bool is_passed_on) {
  int tries = function->fact ? function->fact->allocator_tries : 0;
  if (tries >= kMostTries || previous == result) return false;
  NameHints hints = name_hints(function->symbol);
  bool is_next = previous && is_near(previous, result, kNearSlot) && tries < kUsualTries;
  bool is_first = !previous && !is_passed_on && tries < kFirstTries;
  bool is_likely = (hints.allocates && !is_passed_on) || hints.is_named;
  uint8_t bytes[32] = {0};
  if (!(is_next || is_first || is_likely) || !read_safely(result, bytes, sizeof bytes)) return false;
  if (__sanitizer_get_ownership(result)) {  // only a pool's first slot starts a block
    if (__sanitizer_get_allocated_size(result) < kSmallestPool || (previous && tries >= kFirstTries)) return false;
    is_next = false;
  }
  return is_next || is_likely || (is_first && looks_unused(bytes, result, sizeof bytes));
}

static bool is_live_slot(uintptr_t address) {
  lock_slots();
  const Slot* slot = slot_at(address);
  bool is_live = slot && !slot->released_by;
  unlock_slots();
  return is_live;
}

static bool is_on_a_stack(uintptr_t address) {
  uintptr_t start;
  size_t size;
  return __asan_locate_address(address, NULL, 0, &start, &size)[0] == 's';
}

static void try_allocator(Function* function, const Call* call, const uintptr_t* arguments) {
  NameHints hints = name_hints(function->symbol);
  Fact measured = {function->key, .is_claimed = true, .is_named = hints.is_named, .borrows = hints.resizes};
  bool needs_unused = !hints.allocates && !hints.is_named;
  Verdict verdict = measure_allocator(&measured, call->site, arguments, call->result, needs_unused);
  if (verdict != kAllocates) {
    if (fact_of(function)) function->fact->allocator_tries += verdict == kUnknown ? 1 : kMostTries;
  } else if (claim(function)) {
    measured.ends_in_bulk = is_on_a_stack(call->result);
    *function->fact = measured;
    give_role(function, kAllocator);
  }
}

void on_malloc(const volatile void* block, size_t size) { mallocs++; }

// A cache returns new blocks at first, and later old ones.
static void look_for_cache(Function* function, const Call* call, const uintptr_t* arguments, bool has_called_malloc) {
  int tries = function->fact ? function->fact->allocator_tries : 0;
  bool may_matter = has_called_malloc ? !function->has_returned_new_block : function->has_returned_new_block;
  if (!may_matter || tries >= kMostTries || !__sanitizer_get_ownership(call->result)) return;
  function->has_returned_new_block = true;
  if (has_called_malloc) return;
  if (!returns_blocks(call->site, arguments, call->result)) {
    if (fact_of(function)) function->fact->allocator_tries += kMostTries / 2;
  } else if (claim(function)) {
    function->fact->is_cache = true;
    function->fact->pool_argument = kNoArgument;
    give_role(function, kAllocator);
  }
}

void survey_call(Function* function, Call* call) {
  bool is_claimed = function->fact && function->fact->is_claimed;
  if (has_slots() && !is_claimed) look_for_release(function, call);
  Role role = function->fact ? function->fact->role : kNoRole;
  if (role) return call_with_role(function, call, role);
  uintptr_t arguments[kArguments];
  copy_bytes(arguments, call->arguments, sizeof arguments);
  uint64_t serial = last_serial, mallocs_before = mallocs;
  last_returned = 0;
  make_call(call);
  uintptr_t result = call->result, previous = function->last_result;
  if (!is_pointer(result) || is_claimed) return;
  bool is_passed_on = last_returned == ~result;
  last_returned = ~result;
  function->last_result = result;
  bool is_wrapper = (last_slot.serial > serial || is_live_slot(result)) && !name_hints(function->symbol).is_named;
  if (is_wrapper || result == arguments[0]) return;
  bool has_called_malloc = mallocs != mallocs_before;
  if (may_be_slot(function, result, previous, is_passed_on)) try_allocator(function, call, arguments);
  if (!function->fact || !function->fact->is_claimed) look_for_cache(function, call, arguments, has_called_malloc);
  if (function->fact && function->fact->role == kAllocator) track_slot(function->fact, call, arguments, serial);
}
