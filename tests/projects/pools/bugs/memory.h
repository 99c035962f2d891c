#include <stddef.h>

typedef struct {
  char *start, *cursor, *end;
} Region;
Region region_open(size_t bytes);
void* region_carve(Region* region, size_t bytes, size_t alignment);
void* region_array(Region* region, size_t count, size_t each);
void region_clear(Region* region);
void region_pop_to(Region* region, char* mark);

// One set of functions for cells of any size.
typedef struct {
  void* spare;
  size_t cell_bytes;
  char* memory;
} Cells;
void cells_open(Cells* cells, size_t cell_bytes, size_t count);
void* cell_out(Cells* cells);
void cell_in(Cells* cells, void* cell);

void* scratch(size_t bytes);

// Keeps blocks from malloc for reuse.
long* pair_new(void);
void pair_done(long* pair);
