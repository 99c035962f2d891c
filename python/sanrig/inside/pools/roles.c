// Makes the calls of a pool's own functions, and keeps the table of slots in step. Those functions get real slots.
#include "pools.h"

enum { kLargestScan = 1 << 26, kSmallestPool = 256, kMostChecks = 8 };

void __lsan_ignore_object(uintptr_t block);
int __lsan_do_recoverable_leak_check(void);
__attribute__((weak)) int Py_IsInitialized(void);  // under Python, only its own leak check can be trusted

static THREAD_LOCAL const uintptr_t* allocating_frame;
// The last allocation that was made inside another function of a pool, and so got no stand-in.
static THREAD_LOCAL struct {
  Fact* allocator;
  uintptr_t real, site, arguments[kArguments];
} nested;
static bool is_ending;              // live slots have lost their memory since the last allocation
static bool may_have_nested_pools;  // a stand-in has been large enough to hold one

// Stand-ins that are to be freed once the lock is released. Each block holds the address of the next.
typedef struct {
  uintptr_t first;
} Ended;

static void add_ended(Ended* ended, const Slot* slot) {
  if (!slot->block) return;
  uintptr_t* link = (uintptr_t*)slot->block + 2 * (shared->mode == kLenient);  // past a lenient one's mark
  *link = ended->first;
  ended->first = slot->block;
}

static void free_ended(Ended ended, uintptr_t site) {
  while (ended.first) {
    uintptr_t block = ended.first, *link = (uintptr_t*)block + 2 * (shared->mode == kLenient);
    ended.first = *link;
    *link = 0;
    free_stand_in(block, site);
  }
}

static void unguard(const Slot* slot) {
  if (slot->stand_in && !slot->is_lent) __asan_unpoison_memory_region(slot->real, slot->size);
}

// Whether an allocator or a borrower is among this frame's callers. An exception may have left `allocating_frame`
// behind.
bool is_allocating(const uintptr_t* frame) {
  while (frame && frame < allocating_frame) {
    const uintptr_t* caller = (const uintptr_t*)frame[0];
    frame = caller > frame ? caller : NULL;
  }
  return frame && frame == allocating_frame;
}

// The pool has handed out this memory, so whatever it had there has ended.
static void end_overlapped(const Slot* new, Ended* ended) {
  uintptr_t cursor = 0;
  for (Slot *old, *kept = NULL; (old = next_overlapping(&cursor, new->real, new->real + new->size, kept));) {
    bool is_live = !old->released_by;
    if (is_live && old->allocator != new->allocator && old->size > 2 * new->size && !old->stand_in) {
      old->allocator->ends_in_bulk = new->allocator->ends_in_bulk = true;  // one pool lies in a slot of another
      kept = old;
      continue;
    }
    if (is_live && !old->is_lent) {
      bool are_alike = old->allocator == new->allocator && old->pool == new->pool && old->size == new->size;
      if (are_alike && old->real != new->real && !new->allocator->size_arguments && !old->allocator->ends_in_bulk) {
        note_trouble(new->allocator, kWrongSize);
      }
      if (shared->mode == kSurvey) note_overlap(old);
    }
    if (is_live) {
      unguard(old);
      add_ended(ended, old);
    }
    remove_slot(old);
  }
}

// A large request may be passed on to malloc, and ASan checks that block as it is.
static bool is_whole_block(uintptr_t address, size_t size) {
  return __sanitizer_get_ownership(address) && __sanitizer_get_allocated_size(address) < size + 16;
}

// The allocator has returned. Outside the survey, this swaps its result for a stand-in.
void track_slot(Fact* allocator, Call* call, const uintptr_t* arguments, uint64_t serial_before) {
  Slot slot = {call->result, .site = call->site, .allocator = allocator};
  if (!is_pointer(slot.real) || !(slot.size = slot_size(allocator, call->site, arguments, slot.real))) return;
  if (slot.size >= 64 && !allocator->is_cache && is_whole_block(slot.real, slot.size)) return;
  if (shared->mode == kSurvey && !note_allocation(allocator, slot.size, serial_before)) return;
  copy_bytes(slot.arguments, arguments, sizeof slot.arguments);
  if (allocator->pool_argument != kNoArgument) slot.pool = arguments[allocator->pool_argument];
  Ended ended = {0};
  lock_slots();
  const Slot* same = slot_behind(slot.real);
  if (same && same->allocator == allocator) note_trouble(allocator, kKeepsStandIns);
  end_overlapped(&slot, &ended);
  unlock_slots();
  free_ended(ended, call->site);
  if (shared->mode != kSurvey) {
    // Poison here is the pool's own, or lies past the end of its block.
    if (allocator->trouble || allocator->is_paused || __asan_region_is_poisoned(slot.real, slot.size)) return;
    make_stand_in(&slot);
    if (!slot.block) return;
    call->result = slot.stand_in;
  }
  lock_slots();
  const Slot* added = add_slot(&slot);
  if (!added) shared->failures++;
  is_ending = false;
  if (slot.size >= kSmallestPool) may_have_nested_pools = true;
  if (added && shared->mode == kSurvey) note_slot(added);
  unlock_slots();
}

// Lends the live slot that this argument stands for, and puts its real address there. Returns a copy, or one at 0.
static Slot lend_argument(Call* call, int argument) {
  Slot lent = {0};
  lock_slots();
  Slot* slot = slot_behind(call->arguments[argument]);
  if (slot) lend(slot);
  if (!slot) slot = slot_at(call->arguments[argument]);
  if (slot && !slot->released_by && (slot->is_lent || !slot->stand_in)) {
    slot->is_lent = true;
    lent = *slot;
    call->arguments[argument] = slot->real;
  }
  unlock_slots();
  return lent;
}

// NULL if it has ended meanwhile. Hold the lock.
static Slot* still_live(const Slot* copy) {
  Slot* slot = copy->real ? slot_at(copy->real) : NULL;
  return slot && slot->serial == copy->serial && !slot->released_by ? slot : NULL;
}

// Nothing tells whether the slot lives on, so it can no longer count as leaked.
static void finish_borrowing(const Slot* lent, bool is_stand_in) {
  lock_slots();
  const Slot* slot = still_live(lent);
  if (slot && is_stand_in) take_back(slot);
  unlock_slots();
  if (slot && is_stand_in) __lsan_ignore_object(lent->block);
}

// What it allocates stays real until it returns, as realloc may look at the new slot's place in the pool.
static void call_borrower(const Fact* fact, Call* call) {
  const uintptr_t* outer = allocating_frame;
  bool is_nested = is_allocating(call->frame);
  uintptr_t given = call->arguments[fact->slot_argument];
  Slot lent = lend_argument(call, fact->slot_argument);
  allocating_frame = call->frame;
  nested.real = 0;
  make_call(call);
  allocating_frame = outer;
  finish_borrowing(&lent, lent.real != given);
  if (is_nested || !nested.real || nested.real != call->result) return;
  call->site = nested.site;
  track_slot(nested.allocator, call, nested.arguments, 0);
}

static void call_allocator(Fact* fact, Call* call) {
  const uintptr_t* outer = allocating_frame;
  bool is_nested = is_allocating(call->frame), is_stand_in = false;
  Slot lent = {0};
  for (int i = 0; fact->borrows && i < 3 && !lent.real; i++) {
    uintptr_t given = call->arguments[i];
    if (i != fact->pool_argument) lent = lend_argument(call, i);
    is_stand_in = given != call->arguments[i];
  }
  uintptr_t arguments[kArguments];
  copy_bytes(arguments, call->arguments, sizeof arguments);
  uint64_t serial = last_serial;
  allocating_frame = call->frame;
  make_call(call);
  allocating_frame = outer;
  if (lent.real) finish_borrowing(&lent, is_stand_in);
  if (!is_nested || shared->mode == kSurvey) return track_slot(fact, call, arguments, serial);
  nested.allocator = fact;
  nested.real = call->result;
  nested.site = call->site;
  copy_bytes(nested.arguments, arguments, sizeof arguments);
}

static void call_release(Function* function, Call* call) {
  Fact* fact = function->fact;
  uintptr_t* argument = &call->arguments[fact->slot_argument];
  Slot lent = lend_argument(call, fact->slot_argument);
  if (shared->mode != kSurvey && !lent.real && is_pointer(*argument)) *argument = release_again(*argument, call->site);
  if (shared->mode == kSurvey && lent.real) {
    surveyed_release(function, call, lent.real);
  } else {
    make_call(call);
  }
  lock_slots();
  Slot* slot = fact->role == kRelease ? still_live(&lent) : NULL;
  if (slot) mark_released(slot, fact);
  if (slot && shared->mode == kSurvey) __atomic_fetch_add(&lent.allocator->released_slots, 1, __ATOMIC_RELAXED);
  if (slot && shared->mode != kSurvey) lent.allocator->has_released_stand_in = true;
  unlock_slots();
  if (slot) free_stand_in(lent.block, call->site);
}

static void call_reset(Function* function, Call* call) {
  Fact *fact = function->fact, *allocator = &shared->facts[fact->allocator];
  uintptr_t pool = fact->pool_argument == kNoArgument ? 0 : call->arguments[fact->pool_argument];
  lock_slots();
  uint64_t serial = last_serial;
  // From the newest, since the others may still be lent from an earlier rewind.
  for (Slot* slot = NULL; (slot = next_live(slot, pool, allocator, true));) {
    if (slot->is_lent && fact->role == kRewind) break;
    if (!slot->is_lent) lend(slot);
  }
  unlock_slots();
  if (shared->mode == kSurvey) {
    surveyed_release(function, call, 0);
  } else {
    make_call(call);
  }
  if (fact->role != kReset) return;
  Ended ended = {0};
  lock_slots();
  for (Slot* slot; (slot = next_live(NULL, pool, allocator, false)) && slot->serial <= serial;) {
    if (shared->mode == kSurvey) {
      slot->allocator->reset_slots++;
      note_end(slot->allocator, false);
    }
    add_ended(&ended, slot);
    mark_released(slot, fact);
  }
  unlock_slots();
  free_ended(ended, call->site);
}

void call_with_role(Function* function, Call* call, Role role) {
  if (role == kAllocator) call_allocator(function->fact, call);
  if (role == kRelease) call_release(function, call);
  if (role == kBorrower) call_borrower(function->fact, call);
  if (role == kReset || role == kRewind) call_reset(function, call);
}

// A slot that was never returned keeps its stand-in, for LSan to find.
static void end_with_memory(Slot* slot, Ended* ended) {
  if (shared->mode == kSurvey) note_end(slot->allocator, slot->released_by || slot->is_lent);
  if (!slot->released_by) {
    unguard(slot);
    if (slot->is_lent || slot->allocator->leak_check != kNeverReturned) add_ended(ended, slot);
  }
  remove_slot(slot);
}

// Looks for lost slots while the owner of the pool still points to the others. Only the first block of a pool's end can
// tell, since the slots in it may point to more.
static void check_before_end(uintptr_t start, size_t size) {
  static int checks;
  if (shared->mode != kStrict || is_ending || checks == kMostChecks || size > kLargestScan || &Py_IsInitialized) return;
  uintptr_t cursor = 0;
  bool is_wanted = false;
  lock_slots();
  for (Slot* slot = NULL; (slot = next_overlapping(&cursor, start, start + size, slot));) {
    is_ending |= !slot->released_by;
    is_wanted |= !slot->released_by && slot->allocator->leak_check == kLostBeforeEnd;
  }
  unlock_slots();
  checks += is_wanted;
  if (is_wanted) __lsan_do_recoverable_leak_check();
}

// This memory is about to be freed or unmapped, with any slots in it.
void forget_memory(const void* memory, size_t size) {
  if (is_experiment || !has_slots()) return;
  uintptr_t start = (uintptr_t)memory, cursor = 0, site = 0;
  Ended ended = {0};
  check_before_end(start, size);
  lock_slots();
  Slot* slot = slot_behind(start);
  if (slot) {  // the project frees a stand-in itself, having seen that it does not lie in the pool
    unguard(slot);
    remove_slot(slot);
  }
  for (Slot* kept = slot = NULL;;) {
    slot = size > kLargestScan ? next_slot(slot) : next_overlapping(&cursor, start, start + size, kept);
    if (!slot) break;
    if (slot->real - start < size) {
      site = slot->site;
      end_with_memory(slot, &ended);
    } else {
      kept = slot;
    }
  }
  unlock_slots();
  free_ended(ended, site);
}

void on_free(const volatile void* block) {
  if (!has_slots() || (is_busy && !may_have_nested_pools) || !__sanitizer_get_ownership((uintptr_t)block)) return;
  forget_memory((const void*)block, __sanitizer_get_allocated_size((uintptr_t)block));
}
