// Call stacks, as places in modules.
// The module table has no lock, which could deadlock with a thread that allocates while it holds the loader's lock.
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <unwind.h>

#include "trials.h"

enum {
  kMostModules = 1 << 20,  // each dlclose uses up a set of entries
  kKeyFrames = 12,         // project frames in a key; C++ library templates and test code count among them
  kNearFrames = 12,        // how deep in Python or another library a site may be
};

typedef struct {
  uintptr_t start, end, base;
  uint32_t hash;
  bool is_project, is_self;
} Module;

typedef struct {
  Stack* stack;
  int project_frames, wanted;
  uint64_t key;
} Walk;

WEAK void _PyEval_EvalFrameDefault(void);

static Module* modules;
static size_t first_loaded, module_count;

uint64_t mixed(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9E3779B97F4A7C15;
  return hash ^ hash >> 29;
}

static void find_real_path(const char* name, char* path) {
  char link[32];
  long file = syscall(SYS_openat, AT_FDCWD, name[0] ? name : "/proc/self/exe", O_PATH | O_CLOEXEC);
  snprintf(link, sizeof link, "/proc/self/fd/%ld", file);
  long length = syscall(SYS_readlinkat, AT_FDCWD, link, path, PATH_MAX - 1);
  path[length > 0 ? length : 0] = 0;
  syscall(SYS_close, file);
}

static void add_module(const struct dl_phdr_info* info, uintptr_t start, uintptr_t end) {
  char path[PATH_MAX];
  find_real_path(info->dlpi_name, path);
  uint64_t hash = 0;
  for (const char* letter = path; *letter; letter++) hash = mixed(hash, (uint8_t)*letter);
  size_t index = __atomic_fetch_add(&module_count, 1, __ATOMIC_RELAXED);
  if (index >= kMostModules) __builtin_trap();
  bool is_self = start <= (uintptr_t)add_module && (uintptr_t)add_module < end;
  modules[index] = (Module){start, 0, info->dlpi_addr, (uint32_t)hash, is_project_file(path), is_self};
  write_record(-1, NULL, 0, "module %x %s", (uint32_t)hash, path);
  __atomic_store_n(&modules[index].end, end, __ATOMIC_RELEASE);
}

static int add_if_it_holds(struct dl_phdr_info* info, size_t size, void* address) {
  for (const ElfW(Phdr)* part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum; part++) {
    uintptr_t start = info->dlpi_addr + part->p_vaddr;
    if (part->p_type == PT_LOAD && (uintptr_t)address - start < part->p_memsz) {
      add_module(info, start, start + part->p_memsz);
      return 1;
    }
  }
  return 0;
}

static const Module* known_module(uintptr_t address) {
  for (size_t i = first_loaded; i < module_count; i++) {
    if (address < __atomic_load_n(&modules[i].end, __ATOMIC_ACQUIRE) && address >= modules[i].start) return &modules[i];
  }
  return NULL;
}

static const Module* module_of(uintptr_t address) {
  static const Module kUnknown;
  const Module* module = known_module(address);
  if (!module && dl_iterate_phdr(add_if_it_holds, (void*)address)) module = known_module(address);
  return module ? module : &kUnknown;
}

void forget_modules(void) {
  if (!modules) modules = map_unscanned(kMostModules * sizeof *modules);
  first_loaded = module_count;
}

static Place place_in(const Module* module, uintptr_t address) {
  return (Place)module->hash << 32 | (uint32_t)(address - module->base);
}

Place place_of(void* address) { return place_in(module_of((uintptr_t)address), (uintptr_t)address); }

bool is_project_code(void* address) { return module_of((uintptr_t)address)->is_project; }

static _Unwind_Reason_Code add_frame(struct _Unwind_Context* context, void* data) {
  Walk* walk = data;
  Stack* stack = walk->stack;
  uintptr_t address = _Unwind_GetIP(context);
  if (!address) return _URC_END_OF_STACK;
  const Module* module = module_of(address);
  if (module->is_self && !walk->project_frames) return _URC_NO_REASON;
  Place place = place_in(module, address);
  stack->places[stack->count] = place;
  stack->addresses[stack->count] = address;
  stack->stack_pointers[stack->count++] = _Unwind_GetCFA(context);
  if (module->is_project) {
    walk->project_frames++;
    stack->entry = walk->project_frames < walk->wanted ? _Unwind_GetRegionStart(context) : 0;
    walk->key = mixed(walk->key, place) | 1;
  }
  bool is_python_code = _Unwind_GetRegionStart(context) == (uintptr_t)_PyEval_EvalFrameDefault;
  bool is_too_far = !walk->project_frames && stack->count >= kNearFrames;
  bool is_enough = walk->project_frames == walk->wanted || stack->count == kMostFrames;
  return is_python_code || is_too_far || is_enough ? _URC_END_OF_STACK : _URC_NO_REASON;
}

// Uses the unwind tables, because Python and the C++ library keep no frame pointers.
static uint64_t walk_stack(Stack* stack, int wanted) {
  Walk walk = {.stack = stack, .wanted = wanted};
  stack->count = 0;
  _Unwind_Backtrace(add_frame, &walk);
  return walk.key;
}

uint64_t take_key(Stack* stack) { return walk_stack(stack, kKeyFrames); }

void take_stack(Stack* stack) { walk_stack(stack, kMostFrames); }
