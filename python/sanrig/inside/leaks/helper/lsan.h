// Runs LSan so that it sees through the interpreter.
#pragma once

// Returns whether it found leaks, or -1 with an exception set.
int check_for_leaks(void);

// Has LSan scan the pages of this range that are in use, from now on.
void add_roots(char* start, char* end);
