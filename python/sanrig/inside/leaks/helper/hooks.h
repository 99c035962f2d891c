// What happens at each malloc and free.
#pragma once

#include "growth/tracer.h"
#include "tags.h"

// The running test, or 0 while blocks go untagged; and whether they get a Birth, and perhaps a Trace.
extern volatile uint32_t current_tag;
extern volatile int tracing;

// Set by every allocation on this thread, so that a caller can tell a fresh block from a recycled one.
extern THREAD_LOCAL int has_allocated;

// The bytes of all tagged blocks that were freed.
extern size_t freed_bytes;

// NULL unless growth is traced.
extern const Tracer* tracer;

// A small tagged block is not handed out again before this many more bytes have been freed.
enum { kLargestDelayed = 1024, kDelayedBytes = 1 << 19 };

// False if the sanitizer takes no more hooks.
int hooks_install(void);
