// What the files that count mappings, descriptors and threads share.
#pragma once

#include <dlfcn.h>

#include "counters.h"
#include "sites.h"
#include "timeline.h"

// The function of that name that the program would have called without this library.
#define REAL(name)                                  \
  ({                                                \
    static __typeof__(name)* real;                  \
    real ? real : (real = dlsym(RTLD_NEXT, #name)); \
  })

static inline int is_counting(void) { return table && !is_paused; }

// An allocator's blocks are counted, so the memory that it maps for them must not be.
void ignore_mappings_of(void* code);
