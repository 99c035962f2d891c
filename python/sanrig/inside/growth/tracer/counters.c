#include "counters.h"

#include <pthread.h>

enum { kSharedRow = 0 };  // for threads that find no free row, and for those that are ending

THREAD_LOCAL uint64_t* own_row;
static THREAD_LOCAL int has_asked;
static uint64_t taken_rows = 1 << kSharedRow;  // one bit for each
static pthread_key_t row_key;
static int has_key;

// The row keeps its counts, and the next thread adds to them.
static void give_row_back(void* row) {
  own_row = NULL;
  __atomic_and_fetch(&taken_rows, ~(1ull << (uintptr_t)row), __ATOMIC_RELEASE);
}

void start_counters(void) { has_key = !pthread_key_create(&row_key, give_row_back); }

void forget_rows(void) {
  if (has_key) pthread_setspecific(row_key, NULL);
  own_row = NULL;
  has_asked = 0;
  taken_rows = 1 << kSharedRow;
}

static void take_row(void) {
  has_asked = 1;
  for (int64_t row = 0; has_key && row < kRows; row++) {
    if (__atomic_fetch_or(&taken_rows, 1ull << row, __ATOMIC_ACQUIRE) >> row & 1) continue;
    int64_t *used = &table->header.last_row, last = *used;
    while (last < row && !__atomic_compare_exchange_n(used, &last, row, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
    own_row = table->rows[row];
    pthread_setspecific(row_key, (void*)(uintptr_t)row);
    return;
  }
}

void add_to_site(uint32_t id, int64_t amount, int64_t blocks) {
  if (!has_asked) take_row();
  for (; id; id = (uint32_t)table->sites[id].family) {
    if (own_row) {
      own_row[id] += packed(amount, blocks);
    } else {
      __atomic_add_fetch(&table->rows[kSharedRow][id], packed(amount, blocks), __ATOMIC_RELAXED);
    }
  }
}

int64_t counter_of(int64_t id) {
  uint64_t sum = 0;
  for (int64_t row = 0; row <= table->header.last_row; row++) sum += table->rows[row][id];
  return (int64_t)sum;
}
