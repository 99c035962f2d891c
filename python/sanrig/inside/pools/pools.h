// The library behind `sanrig test --pools`. docs/pools.md describes the method.
//
// The survey finds the pools' functions by experiment, and changes nothing that a test can see. The runs after it give
// each caller a stand-in: a block from malloc, in place of the slot that the pool handed out.
//
// The tables are mapped, so that LSan does not scan them. Code that runs for any function of the project keeps out of
// the C library, which would clear the upper halves of vector arguments.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

enum { kArguments = 6, kNoArgument = -1, kFactLimit = 1 << 15 };

// facts.c: what all the processes of a run know, in one shared file. `checkers/pools/facts.py` has the same layout.

typedef enum { kSurvey, kStrict, kLenient } Mode;

typedef enum {
  kNoRole,
  kAllocator,
  kRelease,
  kBorrower,  // it needs the real slot, and may or may not release it
  kReset,
  kRewind,  // it releases some slots, which shows only when they are handed out again
} Role;

// Why a pool gets no more stand-ins. sanrig adds reasons of its own.
typedef enum { kNoTrouble, kTouched, kReadsHeader, kWrongSize, kKeepsStandIns } Trouble;

typedef enum {
  kNoLeakCheck,
  kLostBeforeEnd,  // a slot may stay in use until its pool is destroyed
  kNeverReturned,
} LeakCheck;

typedef struct {
  uint64_t key;
  int32_t role, is_claimed;
  int32_t allocator_tries, release_tries;
  int32_t slot_argument, pool_argument;
  int32_t allocator;  // the number of the fact whose slots a release or a reset was seen to take
  // An allocator's slot has `scale` times the product of the size arguments, plus `extra` bytes.
  uint32_t size_arguments, scale, extra;
  uint32_t header, step;       // the pool's bytes before each slot, and what it rounds sizes up to
  uint32_t pinned_arguments;   // those whose effect on the size is unknown, so they must be as in `sample`
  uint32_t bounded_arguments;  // sizes that get a fixed slot if they fit into one
  uint32_t sample[kArguments];
  uint32_t size_fields, signature;  // the words of the pool object that may hold a fixed size, and their hash
  int32_t is_cache;                 // each slot is a block from malloc, which the pool keeps for reuse
  int32_t is_named;                 // in the settings
  int32_t tells_size;               // callers can ask for a slot's size, and so may use its padding
  int32_t borrows;                  // like realloc, the allocator also takes a slot
  // Counted in the survey.
  int64_t own_slots, wrapped_slots, released_slots, reset_slots;
  int64_t tidy_ends, untidy_ends;  // pools that were destroyed with all their slots returned, and the others
  int32_t ends_in_bulk;            // slots have been seen to end without a release, and without a known reset
  // For the runs with stand-ins.
  int32_t leak_check, is_unguarded, has_released_stand_in, is_paused, trouble;
} Fact;

typedef struct {
  int32_t mode;
  int32_t changes;  // counts the facts that a run with stand-ins has proved wrong
  int32_t attached, failures;
  char names[4096];  // of functions that the settings name, each between spaces
  Fact facts[kFactLimit];
} Shared;

extern Shared* shared;

bool open_facts(const char* folder);
Fact* find_fact(uint64_t key, bool may_add);
void describe_fact(const Fact* fact, const char* module, uintptr_t offset, const char* symbol);

// system.c

long raw_syscall(long number, long a, long b, long c, long d, long e, long f);
void* map_private(size_t size);
void copy_bytes(void* to, const void* from, size_t size);
uint64_t hash_text(uint64_t hash, const char* text);
static inline size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

// names.c

typedef struct {
  bool is_named, allocates, releases, resizes, asks, asks_size;
} NameHints;

bool is_library_symbol(const char* symbol);
NameHints name_hints(const char* symbol);

// calls.c

typedef struct Module Module;

typedef struct {
  uintptr_t site;  // just past its call of __fentry__
  const char* symbol;
  const Module* module;
  uint64_t key;
  Fact* fact;  // NULL until there is something to note
  uintptr_t last_result;
  uint32_t calls;
  bool is_running, has_allocated, has_returned_new_block;
} Function;

// The registers of one call. entry.c's assembly knows the offsets.
typedef struct {
  uintptr_t arguments[kArguments], result, static_chain, vectors[16];
  uintptr_t site;
  Module* module;
  uintptr_t* frame;
  size_t stack_bytes;  // of the caller's frame, in which any further arguments lie
} Call;

extern THREAD_LOCAL bool is_busy;  // the library's own code is running, so calls and frees are not watched

void make_call(Call* call);
Fact* fact_of(Function* function);
void watch_again(const Module* module);
void give_role(Function* function, Role role);

// entry.c

void enter(void);
void invoke(Call* call);
uintptr_t call_again(uintptr_t site, const uintptr_t* arguments);
void* sanrig_as_called_from(uintptr_t first, uintptr_t second, void* callee, uintptr_t site);

// slots.c: the slots that are in use, and those that were released and not yet handed out again. Hold the lock.

typedef struct Slot {
  uintptr_t real, stand_in, block;  // `block` is from malloc, and holds the stand-in after its header
  size_t size;
  uintptr_t site, arguments[kArguments];  // of the call that allocated it
  uintptr_t pool;                         // 0 for a global one
  uint64_t serial;
  Fact *allocator, *released_by;
  Function* last_user;
  bool is_lent;  // the real slot is not poisoned
  struct Slot *next_by_real, *next_by_stand_in, *older, *newer;
} Slot;

extern uint64_t last_serial;

bool open_slots(void);
void lock_slots(void);
void unlock_slots(void);
bool has_slots(void);
Slot* add_slot(const Slot* values);
void mark_released(Slot* slot, Fact* by);
void remove_slot(Slot* slot);
Slot* slot_at(uintptr_t real);
Slot* slot_behind(uintptr_t stand_in);
Slot* next_overlapping(uintptr_t* cursor, uintptr_t start, uintptr_t end, const Slot* after);
Slot* next_live(const Slot* after, uintptr_t pool, const Fact* allocator, bool newest_first);
Slot* next_slot(const Slot* after);

// confine.c

extern bool is_experiment;

bool run_confined(void (*experiment)(void*), void* data, size_t size, int milliseconds);
__attribute__((noreturn)) void end_experiment(void);

// sizes.c

typedef enum { kUnknown, kNeverAllocates, kAllocates } Verdict;

Verdict measure_allocator(Fact* fact, uintptr_t site, const uintptr_t* arguments, uintptr_t result, bool needs_unused);
bool returns_blocks(uintptr_t site, const uintptr_t* arguments, uintptr_t result);
size_t measure_spacing(uintptr_t site, const uintptr_t* arguments, uintptr_t known);
size_t slot_size(const Fact* allocator, uintptr_t site, const uintptr_t* arguments, uintptr_t result);
bool looks_unused(const uint8_t* bytes, uintptr_t start, size_t size);

// reuse.c

// The most calls of the allocator, as a power of two. A pool may hand out all its other free slots first.
typedef enum { kQuick = 12, kPatient = 17, kThorough = 22 } Effort;

typedef struct {
  bool comes_back, others_come_back;
} Reuse;

Reuse try_reuse(const Slot* slot, uintptr_t site, const uintptr_t* arguments, Effort effort);

// survey.c

void on_malloc(const volatile void* block, size_t size);
void survey_call(Function* function, Call* call);
bool note_allocation(Fact* allocator, size_t size, uint64_t serial_before);
void note_slot(const Slot* slot);
void note_overlap(const Slot* old);
void note_end(Fact* allocator, bool is_tidy);
void surveyed_release(Function* function, Call* call, uintptr_t real);

// stand_ins.c

void make_stand_in(Slot* slot);
void lend(Slot* slot);
void take_back(const Slot* slot);
void free_stand_in(uintptr_t block, uintptr_t site);
uintptr_t release_again(uintptr_t stand_in, uintptr_t site);

// roles.c

bool is_allocating(const uintptr_t* frame);
void call_with_role(Function* function, Call* call, Role role);
void track_slot(Fact* allocator, Call* call, const uintptr_t* arguments, uint64_t serial_before);
void forget_memory(const void* start, size_t size);
void on_free(const volatile void* block);

// reports.c

void note_trouble(Fact* allocator, Trouble trouble);
void on_report(const char* text);

// The sanitizer's interface

void __asan_poison_memory_region(uintptr_t start, size_t size);
void __asan_unpoison_memory_region(uintptr_t start, size_t size);
uintptr_t __asan_region_is_poisoned(uintptr_t start, size_t size);
const char* __asan_locate_address(uintptr_t address, char* name, size_t name_size, uintptr_t* start, size_t* size);
int __sanitizer_get_ownership(uintptr_t block);
size_t __sanitizer_get_allocated_size(uintptr_t block);

static inline bool is_pointer(uintptr_t value) { return value >= 1 << 22 && value < (uintptr_t)1 << 47; }
