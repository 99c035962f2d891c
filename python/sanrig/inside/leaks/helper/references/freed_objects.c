#include "freed_objects.h"

#include <Python.h>

#include "../hooks.h"

enum { kRecentLimit = 1 << 12, kTypeSlots = 1 << 13 };

__attribute__((weak)) int __asan_address_is_poisoned(const volatile void* address);

typedef struct {
  volatile uintptr_t* header;  // the count, then the type
  uintptr_t count, type;
  size_t freed_bytes;
  Birth birth;
  uint32_t offset;
} FreedObject;

typedef struct {
  uintptr_t type;
  size_t freed;
} Tally;

static PyMemAllocatorEx original;
static FreedObject* recent;
static size_t recorded, checked;
static Tally* tallies;
static OverReleased over_released[kOverReleasedLimit];
static int over_released_count;

static Tally* tally_of(uintptr_t type) {
  size_t slot = (type >> 4) % kTypeSlots;
  while (tallies[slot].type && tallies[slot].type != type) slot = (slot + 1) % kTypeSlots;
  return &tallies[slot];
}

size_t freed_objects_count_of(const void* type) {
  static size_t known;
  if (!tallies) return 0;
  Tally* tally = tally_of((uintptr_t)type);
  if (!tally->type && known < kTypeSlots / 2) {
    tally->type = (uintptr_t)type;
    known++;
  }
  return tally->freed;
}

// Through the kernel, which refuses an address that is not mapped: the block may have been no object after all.
static int read_safely(void* to, uintptr_t from, size_t size) {
  int ends[2];
  if (pipe(ends)) return 0;
  int is_read = write(ends[1], (void*)from, size) == (ssize_t)size && read(ends[0], to, size) == (ssize_t)size;
  close(ends[0]);
  close(ends[1]);
  return is_read;
}

static void inspect(const FreedObject* object) {
  if (freed_bytes - object->freed_bytes >= kDelayedBytes) return;  // its memory may have a new owner
  if (object->header[0] == object->count || object->header[1] != object->type ||
      over_released_count == kOverReleasedLimit)
    return;
  int32_t change = (int32_t)(object->header[0] - object->count);
  if (change >= 0 || change < -kFreedCount) return;
  OverReleased found = {object->birth, object->offset};
  uintptr_t name;
  if (!read_safely(&name, object->type + offsetof(PyTypeObject, tp_name), sizeof name)) return;
  for (size_t i = 0; i + 1 < sizeof found.type && read_safely(&found.type[i], name + i, 1) && found.type[i];) i++;
  over_released[over_released_count++] = found;
}

static void inspect_oldest(void) { inspect(&recent[checked++ % kRecentLimit]); }

// A dying object has a count of zero and a type, after up to four words of the collector's.
static volatile uintptr_t* header_of(uintptr_t* block, size_t size) {
  for (size_t at = 0; at <= 4 && (at + 2) * sizeof *block <= size; at += 2) {
    if ((uint32_t)block[at] == 0 && block[at + 1] > 4096) return block + at;
  }
  return NULL;
}

static void free_object(void* context, void* block) {
  Entry entry = current_tag ? tags_find((uintptr_t)block, NULL) : (Entry){0};
  volatile uintptr_t* header = entry.address ? header_of(block, entry.size) : NULL;
  uintptr_t type = header ? header[1] : 0;
  original.free(context, block);
  if (!header) return;
  Tally* tally = tally_of(type);
  tally->freed += tally->type == type;
  if (entry.size > kLargestDelayed) return;
  // ASan has its own record in the first word of a block.
  if (header != block || !__asan_address_is_poisoned) header[0] = kFreedCount;
  header[1] = type;
  while (checked < recorded && freed_bytes - recent[checked % kRecentLimit].freed_bytes > kDelayedBytes / 2)
    inspect_oldest();
  if (recorded - checked == kRecentLimit) inspect_oldest();
  uint32_t offset = (uint32_t)((uintptr_t)header - entry.address);
  recent[recorded++ % kRecentLimit] = (FreedObject){header, header[0], type, freed_bytes, entry.birth, offset};
}

int freed_objects_check(OverReleased found[kOverReleasedLimit]) {
  while (checked < recorded) inspect_oldest();
  int count = over_released_count;
  memcpy(found, over_released, sizeof over_released);
  over_released_count = 0;
  return count;
}

void freed_objects_start(void) {
  recent = map_hidden(kRecentLimit * sizeof(FreedObject));
  tallies = recent ? map_hidden(kTypeSlots * sizeof(Tally)) : NULL;
  if (!tallies) return;
  PyMem_GetAllocator(PYMEM_DOMAIN_OBJ, &original);
  PyMemAllocatorEx allocator = original;
  allocator.free = free_object;
  PyMem_SetAllocator(PYMEM_DOMAIN_OBJ, &allocator);
}
