// Tells whether each case of a test program leaves the process as it found it. docs/engine.md explains why.
#pragma once

// Finds the memory to watch, if SANRIG_WATCH_IGNORE is set. A fork server does this once for all its children.
void state_watch_prepare(void);

// Starts to follow the framework's output, if SANRIG_WATCH is set.
void state_watch_start(void);
