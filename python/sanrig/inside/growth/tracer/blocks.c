#include "blocks.h"

#include <errno.h>

Region** regions;

int start_blocks(void) {
  regions = map_own(sizeof *regions << (kAddressBits - kRegionBits));
  return regions != NULL;
}

static Region* add_region(uintptr_t address) {
  if ((uint64_t)address >> kAddressBits) return NULL;
  int error = errno;
  Region *made = map_own(sizeof *made), *earlier = NULL;
  errno = error;
  Region** place = &regions[address >> kRegionBits];
  if (!made || __atomic_compare_exchange_n(place, &earlier, made, 0, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) return made;
  unmap_own(made, sizeof *made);
  return earlier;
}

Slot* slot_of(uintptr_t address) {
  Region* region = region_of(address);
  if (!region) return NULL;
  Slot* slot = slot_for(region, address, 0);
  if (slot->all && !slot->is_size && slot->offset == offset_of(address)) return slot;
  slot = slot_for(region, address, 1);
  return slot->all ? slot : NULL;
}

size_t size_in(const Slot* slot) {
  if (slot->size != kLongSize) return slot->size;
  return (size_t)((uint64_t)(slot[1].all >> 2) << 30 | slot[2].all >> 2);
}

static size_t release_slot(Slot* slot) {
  size_t size = size_in(slot);
  add_to_site(slot->site, -(int64_t)size, -1);
  if (slot->size == kLongSize) slot[1].all = slot[2].all = 0;
  slot->all = 0;
  return size;
}

void* note_any_block(void* block, size_t size, void* caller, uint64_t instruction, int is_tiny) {
  if (!block || !table || is_paused) return block;
  uintptr_t address = (uintptr_t)block;
  Region* region = region_of(address);
  if (!region && !(region = add_region(address))) return block;
  Slot* slot = slot_for(region, address, is_tiny);
  if (slot->all && !slot->is_size) release_slot(slot);  // it was freed in a way that is not seen
  uint64_t tag = tag_of(caller, size, instruction);     // first, so that credit which comes meanwhile outdates it
  uint32_t site = site_for(kHeap, caller, size);
  if (site != kUnknownSite && !table->sites[site].family && table->sites[site].credit <= 0) remember_site(tag, site);
  int is_long = size >= kLongSize;
  Slot filled = {.site = site,
                 .size = is_long ? kLongSize : (uint32_t)size,
                 .offset = offset_of(address),
                 .is_special = is_long || table->sites[site].family};
  slot->all = filled.all;
  if (is_long) {
    slot[1].all = (uint32_t)((uint64_t)size >> 30) << 2 | kIsSize;
    slot[2].all = (uint32_t)size << 2 | kIsSize;
  }
  add_to_site(site, (int64_t)size, 1);
  if (!count_event(size)) pulse();
  return block;
}

size_t forget_any_block(void* block) {
  Slot* slot = block && table ? slot_of((uintptr_t)block) : NULL;
  if (!slot) return 0;
  if (!count_event(0)) pulse();  // first, or a snapshot would miss a block that realloc is about to move
  return release_slot(slot);
}
