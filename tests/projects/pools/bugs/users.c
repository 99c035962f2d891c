#include <stdlib.h>
#include <string.h>

#include "memory.h"

static Region region;
static Cells small, large;
static volatile long sink;

static void fine(void) {
  for (int round = 0; round < 3; round++) {
    for (size_t bytes = 1; bytes < 40; bytes++) memset(region_carve(&region, bytes, 1 << bytes % 4), 1, bytes);
    memset(region_array(&region, 5, 12), 1, 60);
    region_clear(&region);
    char *first = cell_out(&small), *second = cell_out(&large);
    memset(first, 1, 16);
    memset(second, 1, 72);
    cell_in(&small, first);
    cell_in(&large, second);
    memset(scratch(20), 1, 20);
    long* pairs[6];
    for (int i = 0; i < 6; i++) pairs[i] = pair_new();
    for (int i = 0; i < 6; i++) pair_done(pairs[i]);
  }
}

static void writes_past_end(void) {
  char* text = region_carve(&region, 5, 8);
  for (int i = 0; i <= 5; i++) text[i] = 'x';
}

static void writes_before_start(void) {
  region_carve(&region, 16, 8);
  long* numbers = region_carve(&region, 16, 8);
  numbers[sink - 1] = 1;
}

static void reads_after_clear(void) {
  long* number = region_carve(&region, 8, 8);
  *number = 1;
  region_clear(&region);
  sink = *number;
}

static void reads_after_pop_to(void) {
  long* kept = region_carve(&region, 8, 8);
  char* mark = region.cursor;
  long* dropped = region_carve(&region, 8, 8);
  *kept = *dropped = 1;
  region_pop_to(&region, mark);
  sink = *kept;
  *(long*)region_carve(&region, 8, 8) = 2;
  sink = *dropped;
}

static void counts_one_too_many(void) {
  int* numbers = region_array(&region, 6, sizeof *numbers);
  for (int i = 0; i <= 6; i++) sink += numbers[i];
}

static void overruns_large_cell(void) {
  char* cell = cell_out(&large);
  cell[sink + 72] = 0;
  cell_in(&large, cell);
}

static void reads_returned_cell(void) {
  long* cell = cell_out(&small);
  cell[1] = 7;
  cell_in(&small, cell);
  if (cell[1] != 7) abort();
}

static void returns_cell_twice(void) {
  void* cell = cell_out(&small);
  cell_in(&small, cell);
  cell_in(&small, cell);
}

static void loses_cells(void) {
  for (int i = 0; i < 8; i++) memset(cell_out(&small), 0, 16);
}

static void overruns_mapped_page(void) {
  char* bytes = scratch(32);
  sink = bytes[sink + 32];
}

static void writes_cached_pair(void) {
  long* pair = pair_new();
  pair_done(pair);
  pair[0] = 1;
}

int main(int argc, char** argv) {
  region = region_open(1 << 14);
  cells_open(&small, 16, 1000);
  cells_open(&large, 72, 64);
  scratch(16);
#define TEST(name) \
  if (!strcmp(argv[1], #name)) name()
  TEST(fine);
  TEST(writes_past_end);
  TEST(writes_before_start);
  TEST(reads_after_clear);
  TEST(reads_after_pop_to);
  TEST(counts_one_too_many);
  TEST(overruns_large_cell);
  TEST(reads_returned_cell);
  TEST(returns_cell_twice);
  TEST(loses_cells);
  TEST(writes_cached_pair);
  TEST(overruns_mapped_page);
}
