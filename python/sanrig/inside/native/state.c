// Not instrumented, and nothing here calls malloc: it reads redzones, and its copies must not keep a leak reachable.
#define _GNU_SOURCE
#include "state.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <link.h>
#include <locale.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

// Beyond these, comparing would cost as much as a new process.
enum { kByteLimit = 16 << 20, kRangeLimit = 1 << 16, kPatternLimit = 32, kFacts = 6 };

typedef struct {
  const unsigned char* start;
  size_t size;
  const char* name;  // of the variable, or of the one that leads to the block
} Range;

typedef struct {
  Range* ranges;  // the variables, and then the blocks
  size_t range_count, byte_count;
  int is_too_large;
  unsigned char* copy;
  uint64_t facts[kFacts];
} Snapshot;

__attribute__((weak)) void __asan_init(void);
__attribute__((weak)) int __sanitizer_get_ownership(const volatile void* block);
__attribute__((weak)) size_t __sanitizer_get_allocated_size(const volatile void* block);

static const char* const kSystem[] = {"libc.*",       "libc-*",        "libm.*",      "libm-*",    "ld-*",
                                      "libdl*",       "libpthread*",   "librt*",      "libgcc_s*", "libstdc++*",
                                      "libc++*",      "libunwind*",    "lib*san.so*", "linux-*",   "libsanrig*",
                                      "libclang_rt*", "_sanrig_pools*"};
static const char* const kPlumbing[] = {"St*",      "__libc_*", "__gcov*",        "__prof*",  "gcov_*",
                                        "sanrig_*", "6__?san*", "11__sanitizer*", "7__ubsan*"};
static const char* const kFactNames[kFacts] = {"the working folder",   "the environment",
                                               "the open files",       "the threads or the handling of signals",
                                               "the loaded libraries", "the locale, the umask or the rounding mode"};

static char patterns[kPatternLimit][64];
static Snapshot variables, snapshots[kSnapshots];

static void* map(size_t size) {
  void* memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return memory == MAP_FAILED ? NULL : memory;
}

static void add_range(Snapshot* to, const void* start, size_t size, const char* name) {
  if (to->range_count == kRangeLimit || size > kByteLimit - to->byte_count) {
    to->is_too_large = 1;
  } else if (size) {
    to->ranges[to->range_count++] = (Range){start, size, name};
    to->byte_count += size;
  }
}

static void add_variable(const void* start, size_t size, const char* name) { add_range(&variables, start, size, name); }

static int is_ignored(const char* name, const char* const* built_in, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (!fnmatch(built_in[i], name, 0)) return 1;
  }
  for (size_t i = 0; patterns[i][0]; i++) {
    if (!fnmatch(patterns[i], name, 0)) return 1;
  }
  return 0;
}

// A mangled name from its outermost scope on, so that a guard or a local counts with its namespace.
static const char* from_scope(const char* name) {
  if (strncmp(name, "_Z", 2)) return name;
  name += strncmp(name, "_ZGV", 4) ? 2 : 4;
  return name + strspn(name, "ZNKL");
}

static void add_symbols(const struct dl_phdr_info* module, const char* file, const ElfW(Shdr) * sections,
                        const ElfW(Shdr) * table, const char* is_data) {
  const ElfW(Sym)* symbols = (const void*)(file + table->sh_offset);
  int is_sanrigs = 0;  // local symbols follow the name of their source file
  for (const ElfW(Sym)* symbol = symbols; symbol < symbols + table->sh_size / sizeof *symbols; symbol++) {
    const char* name = file + sections[table->sh_link].sh_offset + symbol->st_name;
    if (ELF64_ST_TYPE(symbol->st_info) == STT_FILE) is_sanrigs = !strncmp(name, "_sanrig_", 8);
    if (is_sanrigs && symbol < symbols + table->sh_info) continue;
    if (!symbol->st_size || symbol->st_shndx >= SHN_LORESERVE || !is_data[symbol->st_shndx]) continue;
    if (is_ignored(from_scope(name), kPlumbing, sizeof kPlumbing / sizeof *kPlumbing)) continue;
    if (ELF64_ST_TYPE(symbol->st_info) != STT_TLS) {
      add_variable((char*)module->dlpi_addr + symbol->st_value, symbol->st_size, name);
    } else if (module->dlpi_tls_data) {
      add_variable((char*)module->dlpi_tls_data + symbol->st_value, symbol->st_size, name);
    }
  }
}

// Adds a module's variables by symbol, so that the framework's can be left out. Without symbols, adds all its data.
static void add_file(const struct dl_phdr_info* module, const char* file, const char* name) {
  const ElfW(Ehdr)* header = (const void*)file;
  const ElfW(Shdr)* sections = (const void*)(file + header->e_shoff), *table = NULL;
  char is_data[SHN_LORESERVE];
  variables.is_too_large |= !header->e_shnum;
  for (size_t i = 0; i < header->e_shnum; i++) {
    const char* title = file + sections[header->e_shstrndx].sh_offset + sections[i].sh_name;
    is_data[i] = (sections[i].sh_flags & SHF_WRITE) && (strstr(title, "data") || strstr(title, "bss")) &&
                 !strstr(title, ".rel.ro");
    if (sections[i].sh_type == SHT_SYMTAB) table = &sections[i];
  }
  if (table) return add_symbols(module, file, sections, table, is_data);
  for (size_t i = 0; i < header->e_shnum; i++) {
    if (is_data[i] && !(sections[i].sh_flags & SHF_TLS)) {
      add_variable((char*)module->dlpi_addr + sections[i].sh_addr, sections[i].sh_size, name);
    }
  }
  for (const ElfW(Phdr)* part = module->dlpi_phdr; part < module->dlpi_phdr + module->dlpi_phnum; part++) {
    if (part->p_type == PT_TLS && module->dlpi_tls_data) add_variable(module->dlpi_tls_data, part->p_memsz, name);
  }
}

// The file stays mapped, for the names of its symbols.
static int add_module(struct dl_phdr_info* module, size_t size, void* unused) {
  const char* name = basename(module->dlpi_name);
  if (name[0] && is_ignored(name, kSystem, sizeof kSystem / sizeof *kSystem)) return 0;
  struct stat status;
  int descriptor = open(name[0] ? module->dlpi_name : "/proc/self/exe", O_RDONLY);
  if (descriptor < 0) return 1;
  const char* file =
      fstat(descriptor, &status) ? MAP_FAILED : mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  close(descriptor);
  if (file == MAP_FAILED) return 1;
  add_file(module, file, name[0] ? name : "the program's data");
  return 0;
}

static void add_random_state(void) {
  int32_t other[2];
  char* state = initstate(1, (char*)other, sizeof other);
  setstate(state);
  add_variable(state, 128, "the state of rand()");
}

int state_find(const char* ignored) {
  for (size_t i = 0; i < kPatternLimit - 1 && *ignored; i++) {
    size_t length = strcspn(ignored, "\n");
    snprintf(patterns[i], sizeof *patterns, "%.*s", (int)length, ignored);
    ignored += length + (ignored[length] == '\n');
  }
  variables.ranges = map(kRangeLimit * sizeof(Range));
  if (!variables.ranges || dl_iterate_phdr(add_module, NULL)) return 0;
  add_random_state();
  for (int i = 0; i < kSnapshots; i++) {
    snapshots[i].ranges = map(kRangeLimit * sizeof(Range));
    snapshots[i].copy = map(kByteLimit);
    if (!snapshots[i].ranges || !snapshots[i].copy) return 0;
  }
  return !variables.is_too_large;
}

// Only ASan can say whether any word at all is the start of a live block.
static int is_block(const void* word) {
  return __asan_init && (uintptr_t)word > 4096 && (uintptr_t)word % 8 == 0 && __sanitizer_get_ownership(word);
}

static int is_new(const void** seen, const void* block) {
  size_t slot = (uintptr_t)block / 8 * 2654435761u % (2 * kRangeLimit);
  while (seen[slot] && seen[slot] != block) slot = (slot + 1) % (2 * kRangeLimit);
  return !seen[slot] && (seen[slot] = block);
}

static void add_blocks(Snapshot* to) {
  const void** seen = map(2 * kRangeLimit * sizeof *seen);
  to->is_too_large = !seen;
  for (const Range* range = to->ranges; range < to->ranges + to->range_count && !to->is_too_large; range++) {
    if ((uintptr_t)range->start % sizeof(void*)) continue;
    const void* const* words = (const void*)range->start;
    for (size_t i = 0; i < range->size / sizeof *words && !to->is_too_large; i++) {
      if (is_block(words[i]) && is_new(seen, words[i])) {
        add_range(to, words[i], __sanitizer_get_allocated_size(words[i]), range->name);
      }
    }
  }
  if (seen) munmap(seen, 2 * kRangeLimit * sizeof *seen);
}

static uint64_t mix(uint64_t hash, const char* text) {
  for (; text && *text; text++) hash = hash * 1099511628211u ^ (unsigned char)*text;
  return hash * 31;
}

// Fields 20 and 32 to 34 of proc_pid_stat(5). The C library takes signals above 31 for itself.
static uint64_t threads_and_signals(void) {
  char text[1024] = "";
  int descriptor = open("/proc/self/stat", O_RDONLY);
  ssize_t size = descriptor < 0 ? 0 : read(descriptor, text, sizeof text - 1);
  close(descriptor);
  uint64_t hash = 0;
  const char* field = size > 0 ? strrchr(text, ')') : NULL;
  for (int number = 3; field && (field = strchr(field + 1, ' ')) && number <= 34; number++) {
    if (number == 20 || number >= 32) hash = hash * 1000003 + (strtoull(field, NULL, 10) & 0x7fffffff);
  }
  return hash;
}

static int count_loads(struct dl_phdr_info* module, size_t size, void* count) {
  *(uint64_t*)count = module->dlpi_adds;
  return 1;
}

static void read_facts(uint64_t* now) {
  char folder[PATH_MAX];
  now[0] = mix(1, getcwd(folder, sizeof folder));
  now[1] = 1;
  for (char** entry = environ; entry && *entry; entry++) now[1] = mix(now[1], *entry);
  int first = dup(1), second = dup(1);  // the lowest free numbers
  close(first), close(second);
  now[2] = (uint64_t)first << 32 | (uint32_t)second;
  now[3] = threads_and_signals();
  dl_iterate_phdr(count_loads, &now[4]);
  mode_t mask = umask(0);
  umask(mask);
  now[5] = mix(mask, setlocale(LC_ALL, NULL));
#if defined(__SSE__)
  now[5] += __builtin_ia32_stmxcsr() & ~0x3fu;  // without the flags of exceptions that have happened
#endif
}

// Plain loops follow, because the sanitizer's memcpy and memcmp would report the unused part of a vector.
typedef uint64_t __attribute__((aligned(1), may_alias)) Word;

static void copy_bytes(volatile unsigned char* to, const unsigned char* from, size_t size) {
  size_t i = 0;
  for (; i + 8 <= size; i += 8) *(volatile Word*)(to + i) = *(const Word*)(from + i);
  for (; i < size; i++) to[i] = from[i];
}

static int differs(const unsigned char* one, const unsigned char* other, size_t size) {
  uint64_t difference = 0;
  size_t i = 0;
  for (; i + 8 <= size; i += 8) difference |= *(const Word*)(one + i) ^ *(const Word*)(other + i);
  for (; i < size; i++) difference |= one[i] ^ other[i];
  return difference != 0;
}

void state_save(Moment moment) {
  Snapshot* to = &snapshots[moment];
  to->range_count = variables.range_count;
  to->byte_count = variables.byte_count;
  memcpy(to->ranges, variables.ranges, variables.range_count * sizeof(Range));
  add_blocks(to);
  unsigned char* place = to->copy;
  for (const Range* range = to->ranges; range < to->ranges + to->range_count; place += range++->size) {
    copy_bytes(place, range->start, range->size);
  }
  read_facts(to->facts);
}

const char* state_change(Moment moment) {
  const Snapshot* saved = &snapshots[moment];
  if (saved->is_too_large) return "data that is too large to watch, perhaps";
  const unsigned char* place = saved->copy;
  for (const Range* range = saved->ranges; range < saved->ranges + saved->range_count; place += range++->size) {
    int was_freed = range >= saved->ranges + variables.range_count && !is_block(range->start);
    if (was_freed || differs(place, range->start, range->size)) return range->name;
  }
  uint64_t now[kFacts];
  read_facts(now);
  for (int i = 0; i < kFacts; i++) {
    if (now[i] != saved->facts[i]) return kFactNames[i];
  }
  return NULL;
}
