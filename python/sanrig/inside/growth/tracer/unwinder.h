// Walks the calling thread's stack, also one that a coroutine library has made, and which ends in garbage.
#pragma once

#include <stdint.h>

// Stores return addresses, from `caller` outwards if that is not NULL. Returns their number.
int walk_stack(uintptr_t* addresses, int limit, void* caller);
