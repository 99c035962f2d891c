#define _GNU_SOURCE
#include "history.h"

#include <pthread.h>
#include <signal.h>

#include "watchpoints.h"

enum { kEventLimit = 20000, kCallLimit = 20000, kScanLimit = 1 << 16 };
enum { kMostShrinkage = 272 };  // room for 30 attributes, of 9 bytes each

typedef struct {
  Target target;
  uintptr_t block;  // of an object that was born in this run
  int is_dead, watchpoint;
  int32_t last, at_entry;
  int own_holders;  // in the call's first argument, at entry
  int has_changed;  // during this call
} Watched;

static Watched* watched;  // hidden, like all that holds an object's address
static volatile int watched_count;
static Event* events;
static History history;
static int is_open;  // the project's code may be running, so the watchpoints are on
static struct {
  uintptr_t function, hidden_argument;
  uint32_t serial;
  size_t count;
  int is_running, has_stray;
} call;

static int is_alive(const Watched* each) { return each->target.object && !each->is_dead; }

// The lower half of the word, which is all of the count from Python 3.12 on.
static int32_t count_of(const Watched* each) { return is_alive(each) ? *(volatile int32_t*)each->target.object : 0; }

static void switch_watchpoints(int on) {
  is_open = on;
  for (Watched* each = watched; each < watched + watched_count; each++) {
    each->last = count_of(each);
    watchpoint_switch(each->watchpoint, on && history.count < kEventLimit);
  }
}

static Event* add_event(EventKind kind, const Watched* each) {
  static Event spare;
  Event* event = history.count < kEventLimit ? &events[history.count++] : &spare;
  if (event == &spare) {
    history.is_whole = 0;
    switch_watchpoints(0);
  }
  event->kind = kind;
  event->target = (int)(each - watched);
  event->change = event->is_returned = event->holders = 0;
  event->function = 0;
  event->trace.native_count = event->trace.python_count = 0;
  return event;
}

static void on_write(uintptr_t instruction) {
  for (Watched* each = watched; each < watched + watched_count; each++) {
    int32_t count = count_of(each);
    if (each->watchpoint < 0 || count == each->last || count < 0) continue;
    int change = count - each->last;
    each->last = count;
    if (call.is_running && !each->has_changed++) add_event(kEnter, each);
    Event* event = add_event(kChange, each);
    event->change = change;
    take_trace(&event->trace, instruction);
  }
}

static void watch(Watched* each) {
  each->watchpoint = watchpoint_open(each->target.object);
  history.has_watchpoints &= each->watchpoint >= 0;
  watchpoint_switch(each->watchpoint, is_open);
}

static void unwatch(Watched* each) {
  watchpoint_close(each->watchpoint);
  each->watchpoint = -1;
}

typedef struct {
  uintptr_t object;
  int count;
} Search;

static void count_pointers(const Entry* entry, void* data) {
  Search* search = data;
  const volatile uintptr_t* words = (uintptr_t*)entry->address;
  for (size_t i = 0; i < entry->size / sizeof *words && i < kScanLimit; i++)
    search->count += words[i] == search->object;
}

static int holders_in_argument(const Watched* each) {
  Search search = {each->target.object};
  Entry entry = tags_find_object(~call.hidden_argument);
  if (search.object && entry.address && (int32_t)(entry.serial - call.serial) <= 0) count_pointers(&entry, &search);
  return search.count;
}

static void on_enter(uintptr_t function, uintptr_t argument) {
  call.function = function;
  call.hidden_argument = ~argument;
  call.serial = tags_serial();
  call.is_running = 1;
  for (Watched* each = watched; each < watched + watched_count; each++) {
    each->at_entry = count_of(each);
    each->own_holders = holders_in_argument(each);
    each->has_changed = 0;
  }
  switch_watchpoints(1);
}

static void record_return(Watched* each, uintptr_t result) {
  Search search = {each->target.object, holders_in_argument(each) - each->own_holders};
  int change = count_of(each) - each->at_entry, is_returned = result == each->target.object;
  tags_visit(call.serial, count_pointers, &search);
  if (!change && !is_returned && !search.count && !each->has_changed) return;
  if (!each->has_changed) add_event(kEnter, each);
  Event* event = add_event(kReturn, each);
  event->change = change;
  event->is_returned = is_returned;
  event->holders = search.count;
  event->function = call.function;
  take_python_trace(&event->trace);
}

static int on_leave(uintptr_t result) {
  for (Watched* each = watched; each < watched + watched_count; each++) {
    if (each->target.object) record_return(each, result);
  }
  call.is_running = 0;
  if (++call.count == kCallLimit || history.count == kEventLimit) {
    history.is_whole = 0;
    return 0;
  }
  if (!call.has_stray) switch_watchpoints(0);
  return 1;
}

static void on_stray(void) {
  call.has_stray = 1;
  history.is_whole = 0;
  switch_watchpoints(1);
}

// From Python 3.13 on, an instance has room for its attributes, and each of a class's first instances gets less.
static int has_size_of(const Target* target, uint32_t size) {
  uint32_t less = target->birth.size - size;
  return !less || (target->may_shrink && less % sizeof(void*) == 0 && less <= kMostShrinkage);
}

void history_on_malloc(const Entry* entry) {
  for (Watched* each = watched; each < watched + watched_count; each++) {
    Birth wanted = each->target.birth, birth = entry->birth;
    if (each->target.object || birth.place != wanted.place || !has_size_of(&each->target, birth.size)) continue;
    if (birth.ordinal < wanted.ordinal || entry->size < each->target.offset + sizeof(int32_t)) continue;
    each->block = entry->address;
    each->target.object = entry->address + each->target.offset;
    *(volatile int32_t*)each->target.object = 0;  // a sanitizer fills new blocks with a pattern
    each->last = each->at_entry = each->own_holders = each->has_changed = 0;
    add_event(kBorn, each);
    watch(each);
    return;
  }
}

void history_on_free(uintptr_t block) {
  for (Watched* each = watched; each < watched + watched_count; each++) {
    if (each->block != block) continue;
    unwatch(each);
    each->block = 0;
    if (each->target.expects_free) {
      each->is_dead = 1;
    } else {
      each->target.object = 0;  // wait for the next of its kind
      add_event(kBorn, each);
    }
  }
}

// A forked child shares the parent's watchpoints, and must not switch them.
static void after_fork(void) {
  watched_count = 0;
  gates_stop();
}

void history_start(const Target* targets, int count, const Range* code, size_t ranges, Range interpreter) {
  static const GateKeeper keeper = {on_enter, on_leave, on_stray};
  if (!events) {
    events = map_hidden(kEventLimit * sizeof(Event));
    watched = map_hidden(kTargetLimit * sizeof(Watched));
    pthread_atfork(NULL, NULL, after_fork);
  }
  history = (History){events};
  if (!events || !watched) return;
  history.has_watchpoints = watchpoints_start(on_write);
  history.is_whole = 1;
  is_open = call.is_running = call.has_stray = 0;
  call.count = 0;
  for (int i = 0; i < count; i++) {
    watched[i] = (Watched){targets[i], .watchpoint = -1};
    if (targets[i].object) watch(&watched[i]);
  }
  watched_count = count;
  if (!gates_start(code, ranges, interpreter, &keeper)) on_stray();
}

History history_stop(void) {
  gates_stop();
  for (int i = 0; i < watched_count; i++) unwatch(&watched[i]);
  watched_count = 0;
  watchpoints_stop();
  return history;
}
