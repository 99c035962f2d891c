// Finds the site of a new block, mapping, descriptor or thread, and counts it there.
#pragma once

#include "../../leaks/helper/growth/tracer.h"
#include "table.h"

enum { kRecentBits = 12 };

extern HIDDEN const PythonHooks* python_hooks;

// The heap's families that take no stacks for now, each under a tag. A lookup here touches one cache line.
extern HIDDEN uint64_t recent_sites[1 << kRecentBits];

// The site to count in. Creates the family, and takes a stack if one is due.
uint32_t site_for(Resource resource, void* caller, size_t size);

// The offset of a name in the table's text. Needs the lock.
int64_t intern(const char* name);

static inline uint64_t python_instruction(void) {
  const PythonHooks* python = python_hooks;
  return python ? python->instruction() : 0;
}

// Sizes of one class may have several tags. New credit changes every tag, and so empties `recent_sites`.
static inline uint64_t tag_of(void* caller, size_t size, uint64_t instruction) {
  uint64_t changes = (uint64_t)table->header.credit_changes;
  return (((uintptr_t)caller ^ instruction ^ (uint64_t)(size + 15) >> 4 << 56) * 0x9E3779B97F4A7C15ull) + changes;
}

// 0 if the tag is not there.
static inline uint32_t recent_site(uint64_t tag) {
  uint64_t id = __atomic_load_n(&recent_sites[tag >> (64 - kRecentBits)], __ATOMIC_RELAXED) ^ tag << kSiteBits;
  return id < kSites ? (uint32_t)id : 0;
}

static inline void remember_site(uint64_t tag, uint32_t id) {
  __atomic_store_n(&recent_sites[tag >> (64 - kRecentBits)], tag << kSiteBits | id, __ATOMIC_RELAXED);
}
