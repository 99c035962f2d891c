// The functions that the helper inside Python calls.
#include "blocks.h"
#include "holders.h"

enum { kTinyObject = 16 };

static void set_hooks(const PythonHooks* hooks) {
  python_hooks = hooks;
  if (table) table->header.has_python = 1;
}

static void* note_object(void* block, size_t size, void* caller, uint64_t instruction) {
  if (LIKELY(size > kTinyObject)) return note_block(block, size, caller, instruction, 0);
  forget_any_block(block);  // if malloc has seen it too, it has another slot
  return note_block(block, size, caller, instruction, 1);
}

static void forget_object(void* block) { forget_block(block); }

static uint32_t site_of(uintptr_t address) {
  Slot* slot = address % 8 || (uint64_t)address >> kAddressBits ? NULL : slot_of(address);
  return slot ? slot->site : 0;
}

static void pause_thread(int change) {
  static THREAD_LOCAL int64_t paused_at;
  int was_paused = is_paused;
  is_paused += change;
  if (!was_paused) paused_at = read_clock(CLOCK_THREAD_CPUTIME_ID);
  if (is_paused || !table) return;
  int64_t pause = read_clock(CLOCK_THREAD_CPUTIME_ID) - paused_at;
  if (pause > 0) __atomic_add_fetch(&table->header.overhead, pause, __ATOMIC_RELAXED);  // a fork resets the clock
}

static void restart(void) {
  if (table) restart_timeline();
}

static void search(void) {
  pause_thread(1);
  if (table && try_lock()) {
    find_holders();
    unlock();
  }
  pause_thread(-1);
}

static void* own_table(size_t* size) {
  *size = sizeof *table;
  return table;
}

// NULL in a process that is not traced.
EXPORT const Tracer* sanrig_tracer(void) {
  static const Tracer tracer = {set_hooks, note_object,  forget_object, site_of,  pause_thread,
                                restart,   end_timeline, search,        own_table};
  return table ? &tracer : NULL;
}
