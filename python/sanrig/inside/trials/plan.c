// Reads the plan and writes the logs.
// It uses raw system calls, because it runs inside malloc and a project may define its own open.
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "trials.h"

enum { kVersion = 2, kPlaceWidth = 17, kTextLimit = PATH_MAX + 128 };

Plan plan;
static char folder[PATH_MAX];
static char *text, *text_end;  // the plan's lines, each ended by a NUL
static Site* sites;
static size_t site_count;

// LSan does not look for pointers here.
void* map_unscanned(size_t bytes) {
  long flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  void* memory = (void*)syscall(SYS_mmap, NULL, bytes, PROT_READ | PROT_WRITE, flags, -1, 0L);
  if (memory == MAP_FAILED) abort();
  return memory;
}

int open_log(const char* name, int flags) {
  char path[PATH_MAX + 32];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  return (int)syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, 0666);
}

void write_record(int log, const Place* places, int count, const char* format, ...) {
  char line[kTextLimit + kMostFrames * kPlaceWidth + 4] = "\x1e";
  va_list values;
  va_start(values, format);
  vsnprintf(line + 1, kTextLimit, format, values);
  va_end(values);
  char* end = line + strlen(line);
  for (int i = 0; i < count; i++) end += snprintf(end, kPlaceWidth + 1, " %" PRIx64, places[i]);
  *end++ = '\n';
  // Opened anew each time, because a test may close every descriptor.
  int file = log < 0 ? open_log("log", O_WRONLY | O_APPEND | O_CREAT) : log;
  syscall(SYS_write, file, line, end - line);
  if (log < 0) syscall(SYS_close, file);
}

static bool load_text(void) {
  int file = open_log("plan", O_RDONLY);
  if (file < 0) return false;
  long size = syscall(SYS_lseek, file, 0L, SEEK_END);
  text = map_unscanned((size_t)size + 1);
  text_end = text + syscall(SYS_pread64, file, text, size, 0L);
  syscall(SYS_close, file);
  return text_end == text + size;
}

static char* next_line(char* line) { return line + strlen(line) + 1; }

void read_plan(void) {
  const char* named = getenv("SANRIG_TRIALS");
  if (!named) return;
  snprintf(folder, sizeof folder, "%s", named);
  int version, mode, is_pytest, leader_first;
  if (!load_text()) return;
  int found = sscanf(text, "plan %d %d %d %ld %ld %ld %d", &version, &mode, &is_pytest, &plan.deadline,
                     &plan.trial_seconds, &plan.pause_milliseconds, &leader_first);
  if (found != 7 || version != kVersion) return;
  sites = map_unscanned((size_t)(text_end - text) * sizeof *sites);
  for (char* line = text; line < text_end; line = next_line(line)) {
    Site* site = &sites[site_count];
    const char* format = "site %d %" SCNx64 " %" SCNx64 " %d %d";
    site_count +=
        sscanf(line, format, &site->number, &site->key, &site->caller, &site->caller_depth, &site->is_inlined) == 5;
  }
  plan.is_pytest = is_pytest;
  plan.leader_first = leader_first;
  plan.mode = (Mode)mode;
}

bool is_project_file(const char* path) {
  for (char* line = text; line < text_end; line = next_line(line)) {
    if (!strncmp(line, "module ", 7) && !strcmp(line + 7, path)) return true;
    if (!strncmp(line, "folder ", 7) && !strncmp(line + 7, path, strlen(line + 7))) return true;
  }
  return false;
}

bool is_planned_caller(Place caller) {
  for (size_t i = 0; i < site_count; i++) {
    if (sites[i].caller == caller) return true;
  }
  return false;
}

const Site* planned_site(uint64_t key) {
  for (size_t i = 0; i < site_count; i++) {
    if (sites[i].key == key) return &sites[i];
  }
  return NULL;
}
