// Hardware watchpoints on this thread and those that it starts. They need x86-64, Linux 5.13, and the right to call
// perf_event_open, which many containers withhold. Where there is none, a watchpoint is -1 and does nothing.
#pragma once

#include <stdint.h>

// `on_write` runs in a signal handler, after the write, with the address of the next instruction.
int watchpoints_start(void (*on_write)(uintptr_t instruction));
void watchpoints_stop(void);

// On four bytes. It starts switched off.
int watchpoint_open(uintptr_t address);
void watchpoint_switch(int watchpoint, int on);
void watchpoint_close(int watchpoint);
