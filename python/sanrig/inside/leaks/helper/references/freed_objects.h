// Watches the counts of objects that have just been freed. The interpreter is not instrumented, so nothing else sees
// it release an object that the project has already released for it.
#pragma once

#include "../tags.h"

enum { kOverReleasedLimit = 16 };

// A freed object gets this count, which keeps it from dying twice, and keeps its type.
enum { kFreedCount = 1 << 20 };

typedef struct {
  Birth birth;
  uint32_t offset;  // of the object in its block
  char type[64];
} OverReleased;

void freed_objects_start(void);

// The freed objects whose counts have changed since the last call. Returns their number.
int freed_objects_check(OverReleased found[kOverReleasedLimit]);

// How many instances of a type have been freed in tests, since the first call for that type.
size_t freed_objects_count_of(const void* type);
