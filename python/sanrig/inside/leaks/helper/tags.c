// A hash table from address to Entry, with linear probing. It runs inside malloc and free, so it never calls them.
// Most blocks are freed at once, so a new one first goes into a small table that stays in the processor's cache.
#include "tags.h"

#include <pthread.h>

enum {
  kFirstBits = 14,
  kYoungBits = 10,
  kYoungSlots = 1 << kYoungBits,
  kTracesPerChunk = 256,
  kRecentBlocks = 1 << 14
};

static Entry* young;  // without probing: a newcomer moves the block in its slot to `table`
static Entry* table;
static unsigned bits;
static size_t used;
static uint32_t serial;
static uintptr_t* recent;  // the latest blocks by serial, so that a short test need not search the table
static volatile int has_tagged;
static int overflowed;
static Trace* free_traces;
static char busy;

static size_t capacity(void) { return table ? (size_t)1 << bits : 0; }

static size_t hash(uintptr_t address, unsigned width) {
  return (size_t)((address >> 4) * 0x9E3779B97F4A7C15ull >> (64 - width));
}

static size_t home(uintptr_t address) { return hash(address, bits); }

// The slot that holds the address, or the empty one where it belongs.
static Entry* slot_of(uintptr_t address) {
  size_t index = home(address);
  while (table[index].address && table[index].address != address) index = (index + 1) & (capacity() - 1);
  return &table[index];
}

// NULL if the block has no tag.
static Entry* entry_of(uintptr_t address) {
  if (!young || !address) return NULL;
  Entry* slot = &young[hash(address, kYoungBits)];
  if (slot->address != address && used) slot = slot_of(address);
  return slot->address == address ? slot : NULL;
}

static int make_room(void) {
  if (used * 2 < capacity()) return 1;
  unsigned new_bits = table ? bits + 1 : kFirstBits;
  Entry *old = table, *grown = map_hidden(sizeof(Entry) << new_bits);
  size_t old_capacity = capacity();
  if (!grown) return 0;
  table = grown;
  bits = new_bits;
  for (size_t i = 0; i < old_capacity; i++) {
    if (old[i].address) *slot_of(old[i].address) = old[i];
  }
  if (old) munmap(old, old_capacity * sizeof(Entry));
  return 1;
}

static void release_trace(Trace* trace) {
  trace->next_free = free_traces;
  free_traces = trace;
}

static Trace* keep_trace(const Trace* trace) {
  if (!free_traces) {
    Trace* chunk = map_hidden(kTracesPerChunk * sizeof(Trace));
    if (!chunk) return NULL;
    for (int i = 0; i < kTracesPerChunk; i++) release_trace(&chunk[i]);
  }
  Trace* kept = free_traces;
  free_traces = kept->next_free;
  *kept = *trace;
  return kept;
}

// Later entries move up into the gap, so that no search ends early at it.
static void erase(Entry* entry) {
  size_t mask = capacity() - 1, gap = (size_t)(entry - table);
  for (size_t next = (gap + 1) & mask; table[next].address; next = (next + 1) & mask) {
    if (((next - home(table[next].address)) & mask) >= ((next - gap) & mask)) {
      table[gap] = table[next];
      gap = next;
    }
  }
  table[gap].address = 0;
  used--;
}

static int move_to_table(Entry* entry) {
  if (!make_room()) return 0;
  Entry* slot = slot_of(entry->address);
  used += !slot->address;
  *slot = *entry;
  return 1;
}

void tags_add(Entry entry) {
  spin_lock(&busy);
  Entry* slot = young && recent ? &young[hash(entry.address, kYoungBits)] : NULL;
  if (slot && (!slot->address || slot->address == entry.address || move_to_table(slot))) {
    has_tagged = 1;
    entry.serial = ++serial;
    entry.trace = entry.trace ? keep_trace(entry.trace) : NULL;
    recent[serial % kRecentBlocks] = entry.address;
    *slot = entry;
  } else {
    overflowed = 1;
  }
  spin_unlock(&busy);
}

Entry tags_remove(uintptr_t address) {
  Entry found = {0};
  if (!has_tagged) return found;
  spin_lock(&busy);
  Entry* entry = entry_of(address);
  if (entry) {
    found = *entry;
    if (entry->trace) release_trace(entry->trace);
    if (entry == &young[hash(address, kYoungBits)]) {
      entry->address = 0;
    } else {
      erase(entry);
    }
  }
  spin_unlock(&busy);
  return found;
}

Entry tags_find(uintptr_t address, Trace* trace) {
  spin_lock(&busy);
  Entry* entry = entry_of(address);
  Entry found = entry ? *entry : (Entry){0};
  if (trace && found.trace) *trace = *found.trace;
  spin_unlock(&busy);
  return found;
}

Entry tags_find_object(uintptr_t object) {
  for (size_t words = 0; words <= 4; words += 2) {
    Entry found = tags_find(object - words * sizeof(void*), NULL);
    if (found.address && found.address + found.size > object) return found;
  }
  return (Entry){0};
}

uint32_t tags_serial(void) { return serial; }

void tags_visit(uint32_t after, void (*visit)(const Entry*, void*), void* data) {
  spin_lock(&busy);
  uint32_t count = serial - after;  // right even when the serial has wrapped around
  if (count > kRecentBlocks) {
    for (size_t i = 0; young && i < kYoungSlots + capacity(); i++) {
      Entry* entry = i < kYoungSlots ? &young[i] : &table[i - kYoungSlots];
      if (entry->address && entry->serial - after - 1 < count) visit(entry, data);
    }
  } else {
    for (uint32_t number = after + 1; count--; number++) {
      Entry* entry = entry_of(recent[number % kRecentBlocks]);
      if (entry && entry->serial == number) visit(entry, data);
    }
  }
  spin_unlock(&busy);
}

int tags_overflowed(void) { return overflowed; }

// Another thread may hold the lock at a fork, and is gone in the child.
static void after_fork(void) {
  if (busy) {
    young = map_hidden(kYoungSlots * sizeof *young);
    table = NULL;
    free_traces = NULL;
    used = 0;
  }
  spin_unlock(&busy);
}

void tags_start(void) {
  recent = map_hidden(kRecentBlocks * sizeof *recent);
  young = map_hidden(kYoungSlots * sizeof *young);
  pthread_atfork(NULL, NULL, after_fork);
}
