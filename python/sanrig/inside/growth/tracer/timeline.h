// Now and then, copies all counters, and gives the families that have risen a credit of stacks.
// Time is processor time, so that a server's idle hours count for nothing.
#pragma once

#include <time.h>

#include "table.h"

extern HIDDEN THREAD_LOCAL int64_t events_left;

// In nanoseconds.
int64_t read_clock(clockid_t clock);

// Does what is due, and what sanrig has asked for.
void pulse(void);

// Forgets the snapshots so far.
void restart_timeline(void);

// Takes the last snapshot. What follows, such as an interpreter's shutdown, is not judged.
void end_timeline(void);

void charge_for_stack(int frames);

// Returns false if a pulse is due. A large block counts as many events.
static inline int count_event(size_t size) { return (events_left -= 1 + (int64_t)(size >> 8)) >= 0; }
