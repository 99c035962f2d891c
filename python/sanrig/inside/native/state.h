// The state of a process that one case of a test program could pass on to the next.
#pragma once

// Finds the data of the program and its libraries. `ignored` has a pattern a line, for names that belong to the
// test framework. Returns 0 if the data cannot be watched.
int state_find(const char* ignored);

typedef enum { kBeforeGroup, kAfterSetUp, kSnapshots } Moment;

// Copies that data, the heap blocks that it leads to, and what the kernel and the C library keep for the process.
void state_save(Moment moment);

// Describes something that differs from that copy. NULL if nothing does.
const char* state_change(Moment moment);
