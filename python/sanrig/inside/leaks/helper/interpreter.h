// All that depends on CPython's insides. Nothing here allocates or needs the GIL, unless it says so.
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
  const void* data;
  int width;  // bytes in each code point
  size_t length;
} Text;

typedef struct {
  Text file, function;
  int line;
} PythonFrame;

// False for an interpreter that is newer than this file. It then has no frames, and keeps its free lists.
int knows_interpreter(void);

// The calling thread's frames, innermost first. Returns their number.
int python_frames(PythonFrame* frames, int limit);

// A hash of the calling thread's Python line, the same each time its file is compiled. 0 outside Python.
uint32_t python_place(void);

// A hash of the calling thread's instruction, which is far quicker to get. 0 outside Python.
uint64_t python_instruction(void);

// The same, but quicker still. Needs the GIL.
uint64_t running_instruction(void);

// Local variables live in memory that the interpreter maps for itself. Needs the GIL.
void for_frame_stacks(void (*visit)(const void* start, size_t size));

// From 3.14 on, free lists can be switched off for good. Returns whether they were. Needs the GIL.
int close_free_lists(void);
