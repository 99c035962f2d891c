#include "blocks.h"

#include <errno.h>

Region** regions;

int start_blocks(void) {
  regions = map_own(sizeof *regions << (kAddressBits - kRegionBits));
  return regions != NULL;
}

Region* add_region(uintptr_t address) {
  if ((uint64_t)address >> kAddressBits) return NULL;
  int error = errno;
  Region *made = map_own(sizeof *made), *earlier = NULL;
  errno = error;
  Region** place = &regions[address >> kRegionBits];
  if (!made || __atomic_compare_exchange_n(place, &earlier, made, 0, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) return made;
  unmap_own(made, sizeof *made);
  return earlier;
}
