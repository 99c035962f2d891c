// The library behind --delay-threads.
#pragma once
#include "../trials.h"

// sites.c
// `point` says when the thread pauses, as `Point` in `sanrig/trials/delays/sites.py` names it.
bool is_delayed(const char* point, void* caller);
void reach(const char* point, void* caller);  // pauses the thread, if the plan says so

// pauses.c
extern bool has_paused;
void count_thread(int change);
void remember_this_thread(void);
void forget_threads(void);  // in the child of a fork
bool has_threads(void);
bool may_pause(void);
void pause_thread(void);
