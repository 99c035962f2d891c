// Finds the site of a new block, mapping, descriptor or thread, and counts it there.
#pragma once

#include "../../leaks/helper/growth/tracer.h"
#include "table.h"

enum { kBucketBits = 14 };

extern HIDDEN const PythonHooks* python_hooks;
extern HIDDEN uint32_t buckets[1 << kBucketBits];

// The site to count in. Creates the family, and takes a stack if one is due.
uint32_t site_of_key(int64_t key, Resource resource, void* caller, size_t size);

// The offset of a name in the table's text. Needs the lock.
int64_t intern(const char* name);

static inline uint32_t* bucket_of(int64_t key) {
  return &buckets[(uint64_t)key * 0x9E3779B97F4A7C15ull >> (64 - kBucketBits)];
}

static inline uint32_t find_site(int64_t key) {
  uint32_t id = __atomic_load_n(bucket_of(key), __ATOMIC_ACQUIRE);
  while (!LIKELY(table->sites[id].key == key) && id) id = (uint32_t)table->sites[id].next;
  return id;
}

// Size classes keep the users of one wrapper apart. Large blocks share a class, since an array passes through all
// sizes.
static inline uint64_t size_class(Resource resource, size_t size) {
  return resource != kHeap ? 32 + resource : size > 256 ? 17 : (size + 15) / 16;
}

static inline uint32_t python_line(void) {
  const PythonHooks* python = python_hooks;
  return python ? python->place() : 0;
}

// Identifies a family.
static inline int64_t key_of(Resource resource, void* caller, size_t size, uint32_t place) {
  return (int64_t)((uintptr_t)caller ^ size_class(resource, size) << 56 ^ place * 0xD6E8FEB86659FD93ull);
}

static inline uint32_t site_for(Resource resource, void* caller, size_t size) {
  return site_of_key(key_of(resource, caller, size, python_line()), resource, caller, size);
}
