// The file in which a process counts what it holds. sanrig reads it from outside, so it survives any way of dying.
// `../table.py` mirrors this layout.
#pragma once

#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))
#define HIDDEN __attribute__((visibility("hidden")))  // saves the hot paths a load
#define THREAD_LOCAL __attribute__((tls_model("initial-exec"))) __thread
#define ALWAYS_INLINE __attribute__((always_inline)) static inline
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define CALLER __builtin_return_address(0)

enum { kSiteBits = 17, kSites = 1 << kSiteBits, kFrames = 1 << 20, kTextBytes = 1 << 22, kSnapshots = 160 };
enum { kCountBits = 26 };   // a counter holds an amount above these bits, and a number of blocks in them
enum { kUnknownSite = 1 };  // counts what no other site has room for
enum { kRows = 64, kRowLength = kSites + 8 };  // not a power of two, or the rows would compete for one cache line

// Heap blocks are measured in bytes, mappings in pages, and the others by their number.
typedef enum { kHeap, kMapped, kDescriptors, kThreads } Resource;

// Either a family: a caller, a size class and a Python line. Or one stack that was seen in a family.
// A block that has a stack is counted in both.
typedef struct {
  int64_t key, next;
  int64_t credit;  // how many of its next blocks get a stack
  int64_t family;  // 0 for a family
  int64_t largest, peak, rises, resource, size_class, first_frame, frame_count;
  int64_t holder_module, holder_offset, holder_votes;
} Site;

// Names are offsets into `text`. Only a Python frame has a function.
typedef struct {
  int64_t file, function, place;
} Frame;

typedef struct {
  int64_t site_count, frame_count, text_size, snapshot_count;
  int64_t overhead;  // processor time that is not the program's work, in nanoseconds
  int64_t has_ended, sees_heap, has_python, program, has_searched;
  int64_t collections_asked, searches_asked, searches_done;  // sanrig raises the first two
  int64_t pid, last_row;
  int64_t credit_changes;  // raised after a site has been given credit, here or by sanrig
} Header;

typedef struct {
  int64_t time, site_count, live[kSites];
} Snapshot;

typedef struct {
  Header header;
  Site sites[kSites];
  uint64_t rows[kRows][kRowLength];  // see counters.h
  Frame frames[kFrames];
  char text[kTextBytes];
  Snapshot snapshots[kSnapshots];  // a ring
} Table;

extern HIDDEN Table* table;  // NULL in a process that is not traced
extern HIDDEN THREAD_LOCAL int is_paused;

// Opens this process's file. A forked child gets its parent's sites, and counts from zero.
void open_table(void);

// Zeroed memory that is not counted. NULL on failure.
void* map_own(size_t bytes);
void unmap_own(void* memory, size_t bytes);

// Gives up after a while: the holder may be waiting for the loader, which this thread may have locked.
int try_lock(void);
void unlock(void);
