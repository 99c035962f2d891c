#include "memory.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

Region region_open(size_t bytes) {
  char* start = malloc(bytes);
  return (Region){start, start, start + bytes};
}

void* region_carve(Region* region, size_t bytes, size_t alignment) {
  char* block = (char*)(((uintptr_t)region->cursor + alignment - 1) & -alignment);
  if (block + bytes > region->end) abort();
  region->cursor = block + bytes;
  return block;
}

void* region_array(Region* region, size_t count, size_t each) {
  size_t bytes = (count * each + 7) / 8 * 8;
  if (bytes > (size_t)(region->end - region->cursor)) return NULL;
  region->cursor += bytes;
  return memset(region->cursor - bytes, 0, bytes);
}

void region_clear(Region* region) { region->cursor = region->start; }

void region_pop_to(Region* region, char* mark) { region->cursor = mark; }

void cells_open(Cells* cells, size_t cell_bytes, size_t count) {
  *cells = (Cells){NULL, cell_bytes, calloc(count, cell_bytes)};
  while (count--) cell_in(cells, cells->memory + count * cell_bytes);
}

void* cell_out(Cells* cells) {
  void* cell = cells->spare;
  if (cell) cells->spare = *(void**)cell;
  return cell;
}

void cell_in(Cells* cells, void* cell) {
  *(void**)cell = cells->spare;
  cells->spare = cell;
}

// Downwards, in mapped memory.
void* scratch(size_t bytes) {
  static char* top;
  if (!top) top = (char*)mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + (1 << 20);
  return top -= (bytes + 15) & ~(size_t)15;
}

static long* cached[4];
static int cached_count;

long* pair_new(void) { return cached_count ? cached[--cached_count] : malloc(2 * sizeof(long)); }

void pair_done(long* pair) {
  if (cached_count == 4) return free(pair);
  cached[cached_count++] = pair;
}
