// Remembers which test allocated each live block, in memory that LSan does not scan.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "traces.h"

// Names one allocation of a test, in a way that holds for the test's next run.
typedef struct {
  uint32_t place;    // the Python line
  uint32_t size;     // with all large sizes taken as one
  uint32_t ordinal;  // how many blocks of that place and size came before it in the run
} Birth;

typedef struct {
  uintptr_t address;  // 0 marks an empty slot
  size_t size;
  Trace* trace;  // NULL unless its stack was taken
  uint32_t tag;
  uint32_t serial;  // the order of allocation
  Birth birth;      // zero outside repeated runs
} Entry;

void tags_start(void);

// Sets the serial, and copies the trace.
void tags_add(Entry entry);

// These return all zero if the block has no tag. `trace` may be NULL.
Entry tags_remove(uintptr_t address);
Entry tags_find(uintptr_t address, Trace* trace);

// The block of a Python object, which may start with two or four words of the collector's.
Entry tags_find_object(uintptr_t object);

// The serial of the latest block.
uint32_t tags_serial(void);

// Visits the live blocks that came after that serial. They cannot be freed meanwhile, and `visit` must not allocate.
void tags_visit(uint32_t after, void (*visit)(const Entry*, void*), void* data);

// Whether a block ever went untagged because the table could not grow.
int tags_overflowed(void);
