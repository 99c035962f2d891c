// Remembers the site and the size of each heap block in a side table, so that the blocks themselves stay as the
// program's own allocator made them. The table has one slot for each 32 bytes of address space.
//
// The inline functions here run at every malloc and free. They handle the common case, and leave the rest to blocks.c.
#pragma once

#include "counters.h"
#include "sites.h"
#include "timeline.h"

enum {
  kRegionBits = 26,
  kAddressBits = sizeof(void*) == 8 ? 48 : 32,
  kSlotsInRegion = 1 << kRegionBits >> 5,
  kSizeBits = 10,
  kLongSize = (1 << kSizeBits) - 1
};

// A block of kLongSize or more has its size in the next two slots, 30 bits in each, with `is_size` set.
// Fields fill the word from its lowest bit, as on every little-endian machine.
typedef union {
  uint32_t all;
  struct {
    uint32_t is_marked : 1, is_size : 1;
    uint32_t is_special : 1;  // it is long, or its site has a family
    uint32_t offset : 2;      // the same bits as in its address
    uint32_t size : kSizeBits, site : kSiteBits;
  };
} Slot;

enum { kIsSize = 2, kIsSpecial = 4, kOffsetMask = 24, kSizeShift = 5, kSiteShift = kSizeShift + kSizeBits };

typedef struct {
  Slot slots[kSlotsInRegion + 2];
  // For blocks so small that several may share 32 bytes. By offset first, so that unused offsets take no memory.
  Slot tiny[4][kSlotsInRegion];
} Region;

extern HIDDEN Region** regions;

// Must come before `open_table`. False on failure.
int start_blocks(void);

// The slot of the block that starts at this address, if there is one.
Slot* slot_of(uintptr_t address);

size_t size_in(const Slot* slot);

// Returns the block.
void* note_any_block(void* block, size_t size, void* caller, uint64_t instruction, int is_tiny);

// Call it before the block is freed, since another thread may get the address at once. Returns its size.
size_t forget_any_block(void* block);

static inline Region* region_of(uintptr_t address) {
  return regions[(uint64_t)address >> kRegionBits & ((1 << (kAddressBits - kRegionBits)) - 1)];
}

static inline size_t index_of(uintptr_t address) { return address >> 5 & (kSlotsInRegion - 1); }

static inline uint32_t offset_of(uintptr_t address) { return address >> 3 & 3; }

static inline Slot* slot_for(Region* region, uintptr_t address, int is_tiny) {
  // A 64-bit allocator keeps tiny blocks among themselves, so the first of them can have the ordinary slot.
  int is_apart = is_tiny && (offset_of(address) || sizeof(void*) < 8);
  return (is_apart ? region->tiny[offset_of(address)] : region->slots) + index_of(address);
}

// A block is tiny if the allocator puts those of its size closer than 32 bytes apart.
ALWAYS_INLINE void* note_block(void* block, size_t size, void* caller, uint64_t instruction, int is_tiny) {
  uintptr_t address = (uintptr_t)block;
  uint64_t* row = own_row;
  Region* region = LIKELY(row && !is_paused && block && size < kLongSize) ? region_of(address) : NULL;
  if (LIKELY(region)) {
    Slot* slot = slot_for(region, address, is_tiny);
    uint32_t id = recent_site(tag_of(caller, size, instruction));
    if (LIKELY(id && !slot->all && count_event(0))) {
      slot->all = id << kSiteShift | (uint32_t)size << kSizeShift | (address & kOffsetMask);
      row[id] += packed((int64_t)size, 1);
      return block;
    }
  }
  return note_any_block(block, size, caller, instruction, is_tiny);
}

static inline int is_common(Slot slot, uintptr_t address) {
  return slot.all && (slot.all & (kIsSize | kIsSpecial | kOffsetMask)) == (address & kOffsetMask);
}

// Returns false, having done nothing, if the block needs `forget_any_block`.
ALWAYS_INLINE int forget_common_block(void* block) {
  uintptr_t address = (uintptr_t)block;
  uint64_t* row = own_row;
  Region* region = LIKELY(row) ? region_of(address) : NULL;
  if (!LIKELY(region)) return 0;
  Slot* slot = slot_for(region, address, 0);
  if (!LIKELY(is_common(*slot, address))) slot = slot_for(region, address, 1);
  Slot seen = *slot;
  if (!LIKELY(is_common(seen, address) && count_event(0))) return 0;
  slot->all = 0;
  row[seen.site] -= packed(seen.size, 1);
  return 1;
}

ALWAYS_INLINE void forget_block(void* block) {
  if (!forget_common_block(block)) forget_any_block(block);
}
