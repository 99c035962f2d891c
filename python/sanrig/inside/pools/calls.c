// Receives each call of a function of the project, and decides whether it is watched.
//
// A function that is of no more interest has its call of __fentry__ overwritten, and then runs at full speed.
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "pools.h"

enum { kSurveyedCalls = 200, kSmallFrame = 1024, kLargeFrame = 1 << 17, kShallowStack = 1 << 20, kUsualArguments = 64 };

enum { kCall = 0xe8, kTest = 0xa9 };  // opcodes that each take four more bytes

struct Module {
  void (*enter)(void);  // native/linked/pool_entry.c calls these two
  void (*forget_memory)(const void* start, size_t size);
  uintptr_t base;
  bool is_writable;
  const ElfW(Sym) * symbols;
  const char* names;
  uint32_t *by_address, capacity;  // a hash table of symbol numbers
  Function* functions;             // by symbol number
  size_t count;
  char path[PATH_MAX];
};

int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void*, size_t), void (*)(const volatile void*));
void __asan_set_error_report_callback(void (*callback)(const char*));
extern void* __libc_stack_end;

THREAD_LOCAL bool is_busy;

static uint32_t* place_of(const Module* module, uintptr_t offset) {
  for (size_t place = offset * 0x9e3779b97f4a7c15 >> 32;; place++) {
    uint32_t* number = &module->by_address[place & (module->capacity - 1)];
    if (!*number || module->symbols[*number].st_value == offset) return number;
  }
}

// The call takes 5 or 6 bytes, and may follow an endbr64.
static uint32_t symbol_before(const Module* module, uintptr_t site) {
  static const int kDistances[] = {6, 5, 10, 9};
  for (size_t i = 0; i < COUNT(kDistances); i++) {
    uint32_t number = *place_of(module, site - kDistances[i] - module->base);
    if (number) return number;
  }
  return 0;
}

// One changed byte turns the call into a `test`, which is safe while other threads run it.
static void stop_watching(const Module* module, uintptr_t site) {
  uint8_t* end = (uint8_t*)site;
  if (module->is_writable && end[-5] == kCall) end[-5] = kTest;
}

// A release function may have used up its calls before the first allocation, as it filled the pool's free list.
void watch_again(const Module* module) {
  for (Function* function = module->functions; function < module->functions + module->count; function++) {
    if (function->calls < kSurveyedCalls) continue;
    function->calls = 0;
    uint8_t* end = (uint8_t*)function->site;
    if (end[-5] == kTest) end[-5] = kCall;
  }
}

// NULL for a function that is never watched.
static Function* function_at(Module* module, uintptr_t site) {
  uint32_t number = symbol_before(module, site);
  if (!number) return NULL;
  Function* function = &module->functions[number];
  if (function->site) return function;
  const char* symbol = module->names + module->symbols[number].st_name;
  if (is_library_symbol(symbol)) return NULL;
  // The same in each program that links this function. The size tells namesakes apart.
  function->key = hash_text(0xcbf29ce484222325 + module->symbols[number].st_size, symbol) | 1;
  function->symbol = symbol;
  function->module = module;
  __atomic_store_n(&function->site, site, __ATOMIC_RELEASE);
  return function;
}

Fact* fact_of(Function* function) {
  if (!function->fact) function->fact = find_fact(function->key, true);
  return function->fact;
}

void give_role(Function* function, Role role) {
  const Module* module = function->module;
  describe_fact(function->fact, module->path, function->site - 1 - module->base, function->symbol);
  __atomic_store_n(&function->fact->role, role, __ATOMIC_RELEASE);
}

void make_call(Call* call) {
  is_busy = false;
  invoke(call);
  is_busy = true;
}

// The caller's frame holds any stack arguments. A large one is copied only where the stack surely has room.
static bool can_copy_frame(const Call* call) {
  bool is_shallow = (uintptr_t)__libc_stack_end - (uintptr_t)call->frame < kShallowStack;
  return call->stack_bytes <= (is_shallow ? kLargeFrame : kSmallFrame);
}

// Returns whether it has made the call.
__attribute__((used)) bool dispatch(Call* call) {
  if (is_busy) return false;
  Function* function = function_at(call->module, call->site);
  if (function && !function->fact) function->fact = find_fact(function->key, false);
  Role role = function && function->fact ? function->fact->role : kNoRole;
  if (!role && (!function || shared->mode != kSurvey || function->calls >= kSurveyedCalls)) {
    stop_watching(call->module, call->site);
    return false;
  }
  call->stack_bytes = (call->frame[0] - (uintptr_t)(call->frame + 2)) & ~(size_t)7;
  if (role) {
    if (call->stack_bytes > kUsualArguments && (shared->mode != kSurvey || !can_copy_frame(call))) {
      call->stack_bytes = kUsualArguments;
    }
    is_busy = true;
    call_with_role(function, call, role);
  } else {
    function->calls++;
    if (function->is_running || !can_copy_frame(call)) return false;
    is_busy = function->is_running = true;
    survey_call(function, call);
    function->is_running = false;
  }
  if (shared->mode == kSurvey && function->fact && function->fact->role == kAllocator && !function->has_allocated) {
    function->has_allocated = true;
    watch_again(call->module);
  }
  is_busy = false;
  return true;
}

static bool index_symbols(Module* module, const char* file) {
  const ElfW(Ehdr)* header = (const void*)file;
  const ElfW(Shdr)* sections = (const void*)(file + header->e_shoff), *table = sections;
  while (table < sections + header->e_shnum && table->sh_type != SHT_SYMTAB) table++;
  if (table == sections + header->e_shnum) return false;
  size_t count = module->count = table->sh_size / sizeof(ElfW(Sym));
  module->symbols = (const void*)(file + table->sh_offset);
  module->names = file + sections[table->sh_link].sh_offset;
  for (module->capacity = 16; module->capacity < 2 * count;) module->capacity *= 2;
  module->by_address = map_private(module->capacity * sizeof *module->by_address);
  module->functions = map_private(count * sizeof *module->functions);
  if (!module->by_address || !module->functions) return false;
  for (uint32_t number = 1; number < count; number++) {
    const ElfW(Sym)* symbol = &module->symbols[number];
    if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_size) *place_of(module, symbol->st_value) = number;
  }
  return true;
}

static void make_code_writable(Module* module, const char* file) {
  const ElfW(Ehdr)* header = (const void*)file;
  const ElfW(Phdr)* parts = (const void*)(file + header->e_phoff);
  module->is_writable = true;
  for (const ElfW(Phdr)* part = parts; part < parts + header->e_phnum; part++) {
    if (part->p_type != PT_LOAD || !(part->p_flags & PF_X)) continue;
    uintptr_t start = module->base + part->p_vaddr, page = start & ~(uintptr_t)4095;
    long error =
        raw_syscall(SYS_mprotect, page, start + part->p_memsz - page, PROT_READ | PROT_WRITE | PROT_EXEC, 0, 0, 0);
    module->is_writable &= !error;
  }
}

// The file stays mapped, for its symbols.
static bool read_module(Module* module, void* address) {
  Dl_info unused;
  struct link_map* loaded;
  struct stat status;
  if (!dladdr1(address, &unused, (void**)&loaded, RTLD_DL_LINKMAP)) return false;
  if (!realpath(loaded->l_name[0] ? loaded->l_name : "/proc/self/exe", module->path)) return false;
  module->base = loaded->l_addr;
  long descriptor = raw_syscall(SYS_open, (long)module->path, O_RDONLY | O_CLOEXEC, 0, 0, 0, 0);
  if (raw_syscall(SYS_fstat, descriptor, (long)&status, 0, 0, 0, 0)) return false;
  long file = raw_syscall(SYS_mmap, 0, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  raw_syscall(SYS_close, descriptor, 0, 0, 0, 0, 0);
  if (file < 0 || !index_symbols(module, (const char*)file)) return false;
  make_code_writable(module, (const char*)file);
  return true;
}

static bool start(const char* folder) {
  if (!open_facts(folder)) return false;
  if (!open_slots() || !__sanitizer_install_malloc_and_free_hooks(on_malloc, on_free)) {
    shared->failures++;
    shared = NULL;
    return false;
  }
  pthread_atfork(lock_slots, unlock_slots, unlock_slots);
  if (shared->mode != kSurvey) __asan_set_error_report_callback(on_report);
  return true;
}

// Called as each binary of the project is loaded, with an address in it.
__attribute__((visibility("default"))) Module* sanrig_pools_attach(const char* folder, void* address) {
  if (!shared && !start(folder)) return NULL;
  Module* module = map_private(sizeof *module);
  if (!module || !read_module(module, address)) return NULL;
  module->enter = enter;
  module->forget_memory = forget_memory;
  shared->attached = true;
  return module;
}
