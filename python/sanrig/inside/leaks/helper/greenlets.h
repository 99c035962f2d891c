// The greenlets of a thread take turns on its stack. Above the running one lie another's frames, so an unwinder that
// goes on past greenlet's own code reads garbage, and may crash. Needs _GNU_SOURCE.
#pragma once

#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <string.h>

static inline int is_greenlet_module(const char* path) { return strstr(path, "/_greenlet.") != NULL; }

#ifdef DLFO_STRUCT_HAS_EH_DBASE  // from glibc 2.35 on, a lookup needs no lock
static inline int is_greenlet_code(uintptr_t address) {
  struct dl_find_object found;
  return !_dl_find_object((void*)address, &found) && is_greenlet_module(found.dlfo_link_map->l_name);
}
#else
static inline int holds_greenlet_code(struct dl_phdr_info* module, size_t size, void* address) {
  for (const ElfW(Phdr)* part = module->dlpi_phdr; part < module->dlpi_phdr + module->dlpi_phnum; part++) {
    if (part->p_type == PT_LOAD && (uintptr_t)address - module->dlpi_addr - part->p_vaddr < part->p_memsz) {
      return is_greenlet_module(module->dlpi_name) ? 1 : -1;
    }
  }
  return 0;
}

static inline int is_greenlet_code(uintptr_t address) {
  return dl_iterate_phdr(holds_greenlet_code, (void*)address) == 1;
}
#endif
