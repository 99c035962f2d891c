#define _GNU_SOURCE
#include "holders.h"

#include <link.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "blocks.h"

enum { kSmallBlock = 2048 };
enum { kMostBlocks = 1 << 22, kChunkWords = 1024, kInteriorSlots = 32, kLargestScanned = 1 << 26 };

typedef struct {
  uintptr_t address;
  int64_t module, offset;  // of the variable that it was reached from
} Reached;

extern __attribute__((weak)) char __libc_single_threaded;

static Reached* queue;
static size_t queued;
static uint32_t only_family;  // if it is not 0, other blocks are passed over

// A pointer may lead into the middle of a block, as one to a base class or past a header does.
static uintptr_t start_of_block(uintptr_t address) {
  Region* region = (uint64_t)address >> kAddressBits ? NULL : region_of(address);
  if (!region) return 0;
  if (address % 8 == 0 && slot_of(address)) return address;
  size_t index = index_of(address);
  for (size_t back = 0; back < kInteriorSlots && back <= index; back++) {
    const Slot* slot = &region->slots[index - back];
    uintptr_t start = (address & -(uintptr_t)32) - 32 * back + 8 * slot->offset;
    if (slot->all && !slot->is_size && start <= address) return address - start < size_in(slot) ? start : 0;
  }
  return 0;
}

static uint32_t family_of(const Slot* slot) {
  uint32_t id = slot->is_size ? 0 : slot->site;
  return table->sites[id].family ? (uint32_t)table->sites[id].family : id;
}

// Boyer and Moore's majority vote.
static void vote(Site* site, const Reached* block) {
  if (!site->holder_votes) site->holder_module = block->module, site->holder_offset = block->offset;
  site->holder_votes += site->holder_module == block->module && site->holder_offset == block->offset ? 1 : -1;
}

// Fails if the block already has that mark, or if another thread has just freed it.
static int set_mark(Slot* slot, int is_marked) {
  Slot seen = {slot ? slot->all : 0}, changed = seen;
  changed.is_marked = (uint32_t)is_marked;
  if (!seen.site || seen.is_size || seen.all == changed.all) return 0;
  return __atomic_compare_exchange_n(&slot->all, &seen.all, changed.all, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

static void reach(Reached block) {
  block.address = start_of_block(block.address);
  Slot* slot = block.address && queued < kMostBlocks ? slot_of(block.address) : NULL;
  if (!slot || (only_family && family_of(slot) != only_family) || !set_mark(slot, 1)) return;
  queue[queued++] = block;
  Site* site = &table->sites[slot->site];
  vote(site, &block);
  if (site->family) vote(&table->sites[site->family], &block);
}

// Through the kernel where the memory may be protected, or be unmapped meanwhile.
static void scan(Reached from, size_t size, int is_variables) {
  static uintptr_t words[kChunkWords];
  static pid_t self;
  if (is_variables) self = getpid();
  for (size_t done = 0; done < size && done < kLargestScanned; done += sizeof words) {
    size_t wanted = size - done < sizeof words ? size - done : sizeof words;
    struct iovec copy = {words, wanted}, original = {(void*)(from.address + done), wanted};
    long got = (long)wanted;
    if (!is_variables && size < kSmallBlock && &__libc_single_threaded && __libc_single_threaded) {
      for (size_t i = 0; i < wanted / sizeof *words; i++) words[i] = ((volatile uintptr_t*)from.address)[i];
    } else {
      got = syscall(SYS_process_vm_readv, self, &copy, 1L, &original, 1L, 0L);
    }
    for (long i = 0; i < got / (long)sizeof *words; i++) {
      int64_t offset = from.offset + (is_variables ? (int64_t)(done + (size_t)i * sizeof *words) : 0);
      reach((Reached){words[i], from.module, offset});
    }
  }
}

// The C library's allocator points between its blocks, and this library's variables hold copies.
static int scan_module(struct dl_phdr_info* module, size_t size, void* unused) {
  int64_t name = module->dlpi_name[0] ? intern(module->dlpi_name) : table->header.program;
  if (__builtin_strstr(module->dlpi_name, "/libc.so") || __builtin_strstr(module->dlpi_name, "/_sanrig_")) return 0;
  for (const ElfW(Phdr)* part = module->dlpi_phdr; part < module->dlpi_phdr + module->dlpi_phnum; part++) {
    if (part->p_type != PT_LOAD || !(part->p_flags & PF_W)) continue;
    uintptr_t offset = part->p_vaddr & -sizeof(void*);
    scan((Reached){module->dlpi_addr + offset, name, (int64_t)offset}, part->p_memsz, 1);
  }
  return 0;
}

static void spread(int stays_in_family) {
  for (size_t next = 0; next < queued; next++) {
    const Slot* slot = slot_of(queue[next].address);
    only_family = slot && stays_in_family ? family_of(slot) : 0;
    if (slot && size_in(slot) >= sizeof(void*)) scan(queue[next], size_in(slot), 0);
  }
  only_family = 0;
}

void find_holders(void) {
  if (!(queue = map_own(kMostBlocks * sizeof *queue))) return;
  queued = 0;
  for (int64_t id = 0; id < table->header.site_count; id++) table->sites[id].holder_votes = 0;
  dl_iterate_phdr(scan_module, NULL);
  spread(1);  // first, so that a stale pointer elsewhere does not claim a list that a variable heads
  spread(0);
  for (size_t next = 0; next < queued; next++) set_mark(slot_of(queue[next].address), 0);
  table->header.has_searched = queued && queued < kMostBlocks;
  unmap_own(queue, kMostBlocks * sizeof *queue);
}
