#define _GNU_SOURCE
#include "timeline.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "counters.h"
#include "holders.h"
#include "sites.h"

// Times are in nanoseconds. Snapshots get rarer as the run gets longer, so that the ring covers most of it.
enum { kShortestGap = 20000, kGapsInRun = 64, kMostEvents = 512 };
enum {
  kStackAllowance = 15000000,
  kStackShare = 100,
  kSearchShare = 200,
  kFrameCost = 400,
  kStackCost = 16 * kFrameCost,
  kMostCredit = 4096
};
enum { kLeastCredit = 8, kRisesForLeast = 4 };    // what keeps rising gets a few stacks, whatever they cost
enum { kFirstSearch = 32, kSmallHeap = 100000 };  // rises of one family; blocks

THREAD_LOCAL int64_t events_left;
static THREAD_LOCAL int64_t events_between, last_pulse;
static int64_t next_look, next_snapshot, stack_time, next_search, search_pause, collections_done;

int64_t read_clock(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static int64_t wall_time(void) { return read_clock(CLOCK_MONOTONIC); }

static int64_t processor_time(void) { return read_clock(CLOCK_PROCESS_CPUTIME_ID); }

void charge_for_stack(int frames) { stack_time += kFrameCost * frames; }

static Snapshot* copy_counters(int64_t time) {
  Header* header = &table->header;
  Snapshot* snapshot = &table->snapshots[header->snapshot_count % kSnapshots];
  for (int64_t id = 0; id < header->site_count; id++) snapshot->live[id] = counter_of(id);
  snapshot->time = time;
  snapshot->site_count = header->site_count;
  __atomic_add_fetch(&header->snapshot_count, 1, __ATOMIC_RELEASE);
  return snapshot;
}

// The file keeps the pages, and the process is no larger for them.
static void drop_pages(const Snapshot* snapshot) {
  uintptr_t page = (uintptr_t)snapshot & -(uintptr_t)getpagesize();
  syscall(SYS_madvise, page, (uintptr_t)&snapshot->live[snapshot->site_count] - page, MADV_DONTNEED);
}

static int has_risen(const Site* site, int64_t counter) { return !site->family && counter >> kCountBits > site->peak; }

// Shares out the time that is left for stacks. Returns whether a small heap has now risen for long.
static int grant_credit(const Snapshot* now) {
  int64_t rising = 0, most_rises = 0, blocks = 0;
  for (int64_t id = 0; id < now->site_count; id++) rising += has_risen(&table->sites[id], now->live[id]);
  int64_t credit = (kStackAllowance + now->time / kStackShare - stack_time) / kStackCost / 64 / (rising + 1);
  if (credit > kMostCredit) credit = kMostCredit;
  for (int64_t id = 0; id < now->site_count; id++) {
    Site* site = &table->sites[id];
    blocks += site->family ? 0 : now->live[id] & ((1 << kCountBits) - 1);
    if (!has_risen(site, now->live[id])) continue;
    site->peak = now->live[id] >> kCountBits;
    if (++site->rises > most_rises) most_rises = site->rises;
    if (site->rises > 1 && site->credit < credit) site->credit = credit;
    if (site->rises % kRisesForLeast == 0 && site->credit < kLeastCredit) site->credit = kLeastCredit;
  }
  table->header.credit_changes++;
  return most_rises >= next_search && blocks <= kSmallHeap;
}

// The program may free it all before it ends.
static void search_early(int64_t time) {
  if (time < search_pause) return;
  int64_t began = processor_time();
  find_holders();
  search_pause = time + kSearchShare * (processor_time() - began);
  next_search *= 2;
}

static void take_snapshot(int is_last) {
  Header* header = &table->header;
  int64_t began = processor_time(), time = began - header->overhead;
  if (time >= next_snapshot || is_last) {
    const Snapshot* snapshot = copy_counters(time);
    if (grant_credit(snapshot) && !header->has_python) search_early(time);
    drop_pages(snapshot);
    next_snapshot = time + (time / kGapsInRun > kShortestGap ? time / kGapsInRun : kShortestGap);
    header->overhead += processor_time() - began;
  }
  next_look = wall_time() + (next_snapshot - time) / 2;
}

static void answer_requests(void) {
  Header* header = &table->header;
  int64_t asked = header->searches_asked;
  int wants_holders = asked != header->searches_done;
  if (wants_holders) {
    int64_t began = processor_time();
    find_holders();
    header->overhead += processor_time() - began;
    header->searches_done = asked;
  }
  if (python_hooks && (wants_holders || collections_done != header->collections_asked)) {
    collections_done = header->collections_asked;
    python_hooks->schedule(wants_holders);
  }
}

static int has_requests(void) {
  Header* header = &table->header;
  return header->searches_asked != header->searches_done ||
         (python_hooks && header->collections_asked != collections_done);
}

// Reading the clock takes as long as an allocation, so a busy thread does it seldom.
void pulse(void) {
  events_left = 0;
  if (is_paused || !table) return;
  int64_t now = wall_time();
  events_between = now - last_pulse > kShortestGap ? events_between / 2 : events_between * 2 + 1;
  events_left = events_between = events_between > kMostEvents ? kMostEvents : events_between;
  last_pulse = now;
  int is_due = now >= next_look && !table->header.has_ended;
  if (!is_due && !has_requests()) return;
  int error = errno;
  is_paused++;
  if (try_lock()) {
    if (is_due) take_snapshot(0);
    answer_requests();
    unlock();
  }
  is_paused--;
  errno = error;
}

void restart_timeline(void) {
  table->header.snapshot_count = table->header.has_ended = 0;
  table->header.overhead = processor_time();
  next_look = next_snapshot = stack_time = search_pause = collections_done = events_left = events_between = 0;
  next_search = kFirstSearch;
}

__attribute__((destructor)) void end_timeline(void) {
  if (!table || table->header.has_ended) return;
  is_paused++;
  if (try_lock()) {
    take_snapshot(1);
    table->header.has_ended = 1;
    unlock();
  }
  is_paused--;
}
