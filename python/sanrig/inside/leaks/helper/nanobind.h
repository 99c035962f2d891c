// Keeps nanobind's table of instances from making every instance reachable.
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
  uintptr_t** words;
  size_t count;
} HiddenWords;

// Inverts the table's pointers to tagged instances. No Python code may run until they are shown again.
HiddenWords nanobind_hide_instances(void);
void nanobind_show_instances(HiddenWords hidden);
