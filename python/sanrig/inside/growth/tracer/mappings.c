// Counts the pages that the program maps, also where it unmaps only part of a mapping.
#define _GNU_SOURCE
#include <link.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "resources.h"

enum { kMostRanges = 1 << 20, kPageBits = 12 };

typedef struct {
  uintptr_t start, end;  // in pages
  uint32_t site;
} Range;

static Range* ranges;  // highest first, since the kernel hands addresses out downwards
static size_t range_count;
static uintptr_t ignored_start, ignored_size;

static int find_code(struct dl_phdr_info* module, size_t size, void* code) {
  for (const ElfW(Phdr)* part = module->dlpi_phdr; part < module->dlpi_phdr + module->dlpi_phnum; part++) {
    uintptr_t start = module->dlpi_addr + part->p_vaddr;
    if (part->p_type == PT_LOAD && (uintptr_t)code - start < part->p_memsz) {
      ignored_start = start;
      ignored_size = part->p_memsz;
    }
  }
  return 0;
}

void ignore_mappings_of(void* code) { dl_iterate_phdr(find_code, code); }

// The first range that starts below this page.
static size_t first_below(uintptr_t page) {
  size_t low = 0, high = range_count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (ranges[middle].start < page) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

static void insert(Range range) {
  if (range.start >= range.end || !range.site || range_count == kMostRanges) return;
  Range* place = ranges + first_below(range.start);
  memmove(place + 1, place, (size_t)(ranges + range_count++ - place) * sizeof *place);
  *place = range;
  add_to_site(range.site, (int64_t)(range.end - range.start), 1);
}

// The pages now belong to this site, or with 0 to none.
static void assign(void* address, size_t size, uint32_t site) {
  uintptr_t start = (uintptr_t)address >> kPageBits, end = start + ((size + (1 << kPageBits) - 1) >> kPageBits);
  if (!is_counting() || (!site && !range_count)) return;
  is_paused++;
  if (try_lock()) {
    if (!ranges) ranges = map_own(kMostRanges * sizeof *ranges);
    for (size_t at; ranges && (at = first_below(end)) < range_count && ranges[at].end > start;) {
      Range old = ranges[at];
      memmove(ranges + at, ranges + at + 1, (--range_count - at) * sizeof *ranges);
      add_to_site(old.site, -(int64_t)(old.end - old.start), -1);
      insert((Range){old.start, start, old.site});
      insert((Range){end, old.end, old.site});
    }
    if (ranges) insert((Range){start, end, site});
    unlock();
  }
  is_paused--;
}

static int is_ignored(void* caller) { return (uintptr_t)caller - ignored_start < ignored_size || !is_counting(); }

static void* noted(void* address, size_t size, void* caller) {
  if (address == MAP_FAILED || is_ignored(caller)) return address;
  assign(address, size, site_for(kMapped, caller, size));
  pulse();
  return address;
}

EXPORT void* mmap(void* hint, size_t size, int rights, int flags, int file, off_t offset) {
  return noted(REAL(mmap)(hint, size, rights, flags, file, offset), size, CALLER);
}

EXPORT void* mmap64(void* hint, size_t size, int rights, int flags, int file, off64_t offset) {
  return noted(REAL(mmap64)(hint, size, rights, flags, file, offset), size, CALLER);
}

EXPORT int munmap(void* address, size_t size) {
  if (!is_ignored(CALLER)) assign(address, size, 0);
  return REAL(munmap)(address, size);
}

EXPORT void* mremap(void* old, size_t old_size, size_t size, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  void* address = REAL(mremap)(old, old_size, size, flags, flags & MREMAP_FIXED ? va_arg(rest, void*) : NULL);
  va_end(rest);
  if (address != MAP_FAILED && !is_ignored(CALLER)) assign(old, old_size, 0);
  return noted(address, size, CALLER);
}
