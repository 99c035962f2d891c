#pragma once

// Follows pointers from all global variables, and notes in each site the one that leads to most of its blocks.
// Needs the lock. Other threads go on running.
void find_holders(void);
