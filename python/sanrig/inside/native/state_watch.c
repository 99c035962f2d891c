// Each framework flushes stdout as a case starts and ends, so that is where the state is compared.
//
// SANRIG_WATCH has five lines: the number of cases, or 0 never to stop; 1 if what the last group leaves behind counts;
// what is printed as a case starts; as one ends; and before and after a group. `|` separates alternatives.
// The log "state" says how many cases in a row changed nothing, then "watching", "changed WHAT" or "stopped WHAT".
// `execute/state_watch.py` is the other side.
#define _GNU_SOURCE
#include "state_watch.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "state.h"

enum { kRecordSize = 512 };

static char case_start[64], case_ends[128], groups[128];
static char* record;  // the log, mapped, so that it is up to date even after a crash
static pid_t watched;
static int is_found, stop_before, checks_last_group, ended, is_saved, is_in_case, is_in_group;
static Moment expected;  // the snapshot to compare with; a group's set-up does not count as a change

void state_watch_prepare(void) {
  const char* ignored = getenv("SANRIG_WATCH_IGNORE");
  if (ignored && !is_found) is_found = state_find(ignored) ? 1 : -1;
  unsetenv("SANRIG_WATCH_IGNORE");
}

static char* open_record(const char* folder) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/state", folder);
  int descriptor = open(path, O_RDWR | O_CREAT, 0666);
  static const char blank[kRecordSize];
  int has_room = descriptor >= 0 && write(descriptor, blank, kRecordSize) == kRecordSize;
  char* mapped = has_room ? mmap(NULL, kRecordSize, PROT_WRITE, MAP_SHARED, descriptor, 0) : MAP_FAILED;
  close(descriptor);
  return mapped == MAP_FAILED ? NULL : mapped;
}

void state_watch_start(void) {
  state_watch_prepare();
  const char *settings = getenv("SANRIG_WATCH"), *logs = getenv("SANRIG_LOGS");
  if (settings && logs && is_found == 1 &&
      sscanf(settings, "%d %d\n%63[^\n]\n%127[^\n]\n%127[^\n]", &stop_before, &checks_last_group, case_start, case_ends,
             groups) >= 4) {
    record = open_record(logs);
    watched = getpid();
  }
  unsetenv("SANRIG_WATCH");
}

static int is_pending(const char* markers) {
#ifdef __GLIBC__
  for (size_t length; (length = strcspn(markers, "|")); markers += length + (markers[length] == '|')) {
    if (memmem(stdout->_IO_write_base, __fpending(stdout), markers, length)) return 1;
  }
#endif
  return 0;
}

// Returns whether the process has to stop, because a case is still to come.
static int report(const char* change) {
  int stops = change && ended < stop_before;
  if (change) {
    snprintf(record, kRecordSize, "%d %s %s", ended - 1, stops ? "stopped" : "changed", change);
    record = NULL;
  } else {
    snprintf(record, kRecordSize, "%d watching", ended);
  }
  return stops;
}

static void start_case(void) {
  if (!is_saved) state_save(kBeforeGroup);
  if (!is_in_group) expected = is_saved && state_change(kBeforeGroup) ? kAfterSetUp : kBeforeGroup;
  if (!is_in_group && expected == kAfterSetUp) state_save(kAfterSetUp);
  is_saved = is_in_case = is_in_group = 1;
}

static int pass_group(void) {
  if (!ended) {  // start-up and global set-up run in every process, so they are part of the baseline
    state_save(kBeforeGroup);
    is_saved = 1;
  }
  int has_ended = is_in_group && (checks_last_group || ended != stop_before);
  is_in_group = 0;
  return has_ended && report(state_change(kBeforeGroup));
}

static int follow_output(void) {
  int ends = is_in_case && is_pending(case_ends), starts = is_pending(case_start);
  int is_at_group = !is_in_case && !starts && is_pending(groups);
  if (!(ends || starts || is_at_group) || getpid() != watched) return 0;
  if (ends) {
    ended++;
    is_in_case = 0;
    if (report(state_change(expected))) return 1;
  }
  if (starts) start_case();
  return is_at_group && pass_group();
}

static int (*next_fflush)(FILE*);

// dlsym frees the message that dlerror() has returned, so the lookup is made before the program can hold one.
__attribute__((constructor)) static void look_up_fflush(void) {
  if (!next_fflush) next_fflush = (int (*)(FILE*))dlsym(RTLD_NEXT, "fflush");
}

int fflush(FILE* stream) {
  look_up_fflush();  // another library's constructor may run before ours
  int error = errno, stops = record && stream == stdout && follow_output();
  errno = error;
  int result = next_fflush(stream);
  if (stops) syscall(SYS_exit_group, 0);
  return result;
}
