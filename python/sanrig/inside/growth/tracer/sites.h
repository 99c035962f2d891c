// Finds the site of a new block, mapping, descriptor or thread, and counts it there.
#pragma once

#include "../../leaks/helper/growth/tracer.h"
#include "table.h"

enum { kBucketBits = 14 };

extern HIDDEN const PythonHooks* python_hooks;
extern HIDDEN uint32_t buckets[1 << kBucketBits];
extern __attribute__((weak)) char __libc_single_threaded;

// Creates the family if `family` is 0, and takes a stack if one is due.
uint32_t refine_site(uint32_t family, int64_t key, Resource resource, void* caller, size_t size);

// The offset of a name in the table's text. Needs the lock.
int64_t intern(const char* name);

static inline int is_single_threaded(void) { return &__libc_single_threaded && __libc_single_threaded; }

static inline uint32_t* bucket_of(int64_t key) {
  return &buckets[(uint64_t)key * 0x9E3779B97F4A7C15ull >> (64 - kBucketBits)];
}

static inline uint32_t find_site(int64_t key) {
  uint32_t id = __atomic_load_n(bucket_of(key), __ATOMIC_ACQUIRE);
  while (id && table->sites[id].key != key) id = (uint32_t)table->sites[id].next;
  return id;
}

// Size classes keep the users of one wrapper apart. Large blocks share a class, since an array passes through all
// sizes.
static inline uint64_t size_class(Resource resource, size_t size) {
  return resource != kHeap ? 32 + resource : size > 256 ? 17 : (size + 15) / 16;
}

ALWAYS_INLINE uint32_t site_for(Resource resource, void* caller, size_t size) {
  uint64_t key = (uintptr_t)caller ^ size_class(resource, size) << 56;
  const PythonHooks* python = python_hooks;
  if (python) key ^= python->place() * 0xD6E8FEB86659FD93ull;
  uint32_t id = find_site((int64_t)key);
  const Site* site = &table->sites[id];
  if (__builtin_expect(id && site->credit <= 0 && (int64_t)size <= site->largest, 1)) return id;
  return refine_site(id, (int64_t)key, resource, caller, size);
}

ALWAYS_INLINE void add_to_site(uint32_t id, int64_t amount, int64_t blocks) {
  int64_t change = (int64_t)((uint64_t)amount << kCountBits) + blocks;
  Site* sites = table->sites;
  do {
    if (is_single_threaded()) {
      sites[id].live += change;
    } else {
      __atomic_add_fetch(&sites[id].live, change, __ATOMIC_RELAXED);
    }
    id = (uint32_t)sites[id].family;
  } while (__builtin_expect(id != 0, 0));
}
