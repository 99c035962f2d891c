// Chooses the few allocations whose stacks are taken. A stack costs as much as a hundred allocations.
#pragma once

#include "tags.h"

// Starts the ordinals again.
void sampling_begin_run(void);

// Take up to `each` stacks of every place and size, until `total` are taken.
void sampling_allow(uint32_t each, int32_t total);

// In later runs, take this block's stack, and the first ones of its place.
void sampling_want(const Entry* entry, void* unused);
void sampling_forget(void);

Birth sampling_count(size_t size);
int sampling_takes(Birth birth);
