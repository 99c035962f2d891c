// Counts what each site holds. A thread has a row of counters to itself, since an atomic addition takes longer than
// malloc does. A site's counter is the sum over the rows.
#pragma once

#include "table.h"

extern HIDDEN THREAD_LOCAL uint64_t* own_row;  // NULL until the thread has counted, and if it has to share

// Must come before the first count.
void start_counters(void);

// In a forked child, whose table is new and whose other threads are gone.
void forget_rows(void);

static inline uint64_t packed(int64_t amount, int64_t blocks) {
  return ((uint64_t)amount << kCountBits) + (uint64_t)blocks;
}

// Also adds to the site's family.
void add_to_site(uint32_t id, int64_t amount, int64_t blocks);

int64_t counter_of(int64_t id);
