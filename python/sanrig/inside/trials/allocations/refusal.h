// The library behind --fail-allocations.
#pragma once
#include "../trials.h"

// sites.c
bool refuses(const char* function, size_t size, void* direct_caller);
void* allocated(void* block);
void forget_blocks(void);
bool may_have_leaked(void);
void write_recent_blocks(int log);

// trial.c
extern int trial_log;
void remember_crash_handlers(void);
bool start_trial(const Site* site, const char* function, size_t size, const Stack* stack);  // true: refuse it
void shorten_trial(void);
void end_test(int status, void* unused);
_Noreturn void end_trial(const char* record);

// confine.c
bool has_other_threads(void);
bool confine(void);

// call_end.c
void await_return(const Site* site, const Stack* stack);
void notice_catch(uintptr_t handler, uintptr_t stack_pointer);

// python.c
typedef void (*VisitRange)(const void* start, size_t size);
extern char current_test[];
void for_python_frames(VisitRange visit);  // LSan does not know where CPython keeps its local variables
