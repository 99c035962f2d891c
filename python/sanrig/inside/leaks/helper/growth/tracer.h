// What the tracer in `inside/growth/tracer` and this helper offer each other. They are separate libraries.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { kMostPythonLines = 16 };

typedef struct {
  char file[512], function[128];
  int line;
} PythonLine;

typedef struct {
  uint32_t (*place)(void);
  uint64_t (*instruction)(void);
  int (*lines)(PythonLine* lines, int limit);
  void (*schedule)(int wants_holders);  // a collection of garbage, on the main thread
} PythonHooks;

typedef struct {
  void (*set_hooks)(const PythonHooks* hooks);
  void* (*note_block)(void* block, size_t size, void* caller, uint64_t instruction);  // returns the block
  void (*forget_block)(void* block);
  uint32_t (*site_of)(uintptr_t address);  // of the block that starts there, or 0
  void (*pause)(int change);               // while it is above 0, this thread's blocks and time do not count
  void (*restart_timeline)(void);
  void (*end_timeline)(void);
  void (*find_holders)(void);
  void* (*table)(size_t* size);  // NULL in a forked child that could not make its own
} Tracer;
