// Records what the project's code does to the counts of a few objects, during one run of a test. A hardware
// watchpoint gives the stack of each change. The gates give each call's balance, also where watchpoints are forbidden.
#pragma once

#include "../tags.h"
#include "gates.h"

enum { kTargetLimit = 4 };  // the processor's debug registers

typedef struct {
  uintptr_t object;  // 0 for one that the test has yet to make
  Birth birth;
  uint32_t offset;   // of the object in its block
  int expects_free;  // it is expected to be freed; otherwise that shows it to be the wrong one
  int may_shrink;
} Target;

typedef enum { kBorn, kChange, kEnter, kReturn } EventKind;

typedef struct {
  EventKind kind;
  int target;
  int change;          // of the count, by one instruction or by the whole call
  int is_returned;     // it is the call's result
  int holders;         // how many more pointers to it lie in new blocks, and in the call's first argument
  uintptr_t function;  // that was called
  Trace trace;
} Event;

typedef struct {
  const Event* events;
  size_t count;
  int has_watchpoints;
  int is_whole;  // every call was followed
} History;

void history_start(const Target* targets, int count, const Range* code, size_t ranges, Range interpreter);

// Valid until the next start.
History history_stop(void);

void history_on_malloc(const Entry* entry);
void history_on_free(uintptr_t block);
