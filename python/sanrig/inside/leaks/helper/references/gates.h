// Sees the interpreter call into an extension and return, with no rebuild: the extension's code is made
// non-executable between calls, so each call faults as it enters. Only on x86-64.
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
  uintptr_t start, end;
} Range;

enum { kRangeLimit = 512 };

typedef struct {
  void (*enter)(uintptr_t function, uintptr_t first_argument);
  int (*leave)(uintptr_t result);  // false leaves the gates open
  void (*stray)(void);             // the code runs, but not in a call that can be followed; the gates stay open
} GateKeeper;

// Closes the gates, and follows the calls that this thread makes from `interpreter`. False if that cannot be done.
int gates_start(const Range* code, size_t count, Range interpreter, const GateKeeper* keeper);
void gates_stop(void);
