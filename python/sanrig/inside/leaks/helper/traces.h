// The native and Python stacks of the calling thread. Safe inside malloc and in a signal handler.
#pragma once

#include <stdint.h>

#include "hidden.h"
#include "interpreter.h"

enum { kNativeFrames = 48, kPythonFrames = 8 };

typedef struct Trace {
  struct Trace* next_free;
  int native_count, python_count;
  uintptr_t native[kNativeFrames];
  struct {
    const char *file, *function;  // copies in UTF-8, which outlive the code
    int line;
  } python[kPythonFrames];
} Trace;

// The unwinder may allocate.
extern THREAD_LOCAL int is_unwinding;

void traces_start(void);

// Writes up to four bytes of UTF-8, and returns their end.
char* encode_character(char* out, Text text, size_t at);

// With `first` nonzero, the native stack starts at that address.
void take_trace(Trace* trace, uintptr_t first);
void take_python_trace(Trace* trace);
