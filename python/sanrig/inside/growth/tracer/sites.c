#define _GNU_SOURCE
#include "sites.h"

#include <errno.h>
#include <link.h>
#include <string.h>

#include "timeline.h"
#include "unwinder.h"

enum { kBucketBits = 14, kNativeFrames = 32, kNameSlots = 1 << 16, kLargeBlock = 1024, kFirstCredit = 64 };

typedef struct {
  uintptr_t addresses[kNativeFrames];
  int count, line_count;
  PythonLine lines[kMostPythonLines];
} Stack;

const PythonHooks* python_hooks;
uint64_t recent_sites[1 << kRecentBits];

static uint32_t buckets[1 << kBucketBits];
static Stack stack;  // under the lock, since a coroutine's own stack may be small

static uint64_t mix(uint64_t hash, uint64_t value) { return (hash ^ hash >> 29 ^ value) * 0x9E3779B97F4A7C15ull; }

// Size classes keep the users of one wrapper apart. Large blocks share a class, since an array passes through all
// sizes.
static uint64_t size_class(Resource resource, size_t size) {
  return resource != kHeap ? 32 + resource : size > 256 ? 17 : (size + 15) / 16;
}

static uint32_t* bucket_of(int64_t key) { return &buckets[mix(0, (uint64_t)key) >> (64 - kBucketBits)]; }

static uint32_t find_site(int64_t key) {
  uint32_t id = __atomic_load_n(bucket_of(key), __ATOMIC_ACQUIRE);
  while (id && table->sites[id].key != key) id = (uint32_t)table->sites[id].next;
  return id;
}

static uint64_t hash_of(const char* text) {
  uint64_t hash = 1;
  while (*text) hash = mix(hash, (unsigned char)*text++);
  return hash;
}

int64_t intern(const char* name) {
  static uint32_t *slots, count;
  if (!slots && !(slots = map_own(kNameSlots * sizeof *slots))) return 0;
  size_t slot = hash_of(name) >> 48, size = strlen(name) + 1;
  while (slots[slot] && strcmp(table->text + slots[slot], name)) slot = (slot + 1) % kNameSlots;
  if (!slots[slot] && count < kNameSlots / 2 && table->header.text_size + (int64_t)size <= kTextBytes) {
    slots[slot] = (uint32_t)table->header.text_size;
    memcpy(table->text + slots[slot], name, size);
    table->header.text_size += (int64_t)size;
    count++;
  }
  return slots[slot];
}

// The frame's `place` is an address, and becomes an offset in its module.
static int place_in_module(struct dl_phdr_info* module, size_t size, void* data) {
  Frame* frame = data;
  uintptr_t offset = (uintptr_t)frame->place - module->dlpi_addr;
  for (const ElfW(Phdr)* part = module->dlpi_phdr; part < module->dlpi_phdr + module->dlpi_phnum; part++) {
    if (part->p_type == PT_LOAD && offset - part->p_vaddr < part->p_memsz) {
      *frame = (Frame){module->dlpi_name[0] ? intern(module->dlpi_name) : table->header.program, 0, (int64_t)offset};
      return 1;
    }
  }
  return 0;
}

// With the frames of `stack`. Returns 0 if the table is full.
static uint32_t add_site(int64_t key, uint32_t family, Resource resource) {
  Header* header = &table->header;
  int limit = family ? kSites - kSites / 4 : kSites;  // families matter more
  if (header->site_count >= limit || header->frame_count + stack.count + stack.line_count > kFrames) return 0;
  Frame* frame = table->frames + header->frame_count;
  for (int i = 0; i < stack.count; i++, frame++) {
    *frame = (Frame){.place = (int64_t)stack.addresses[i] - 1};  // a return address may belong to the next line
    dl_iterate_phdr(place_in_module, frame);
  }
  for (const PythonLine* line = stack.lines; line < stack.lines + stack.line_count; line++) {
    *frame++ = (Frame){intern(line->file), intern(line->function), line->line};
  }
  uint32_t id = (uint32_t)header->site_count;
  table->sites[id] = (Site){.key = key,
                            .next = *bucket_of(key),
                            .family = family,
                            .credit = resource == kHeap ? 0 : kFirstCredit,
                            .largest = kLargeBlock,
                            .resource = resource,
                            .first_frame = header->frame_count,
                            .frame_count = stack.count + stack.line_count};
  header->frame_count = frame - table->frames;
  __atomic_store_n(&header->site_count, id + 1, __ATOMIC_RELEASE);
  __atomic_store_n(bucket_of(key), id, __ATOMIC_RELEASE);
  return id;
}

static uint32_t add_family(int64_t key, Resource resource, void* caller, size_t size) {
  uint32_t id = find_site(key);  // another thread may have been first
  if (id) return id;
  stack.addresses[0] = (uintptr_t)caller;
  stack.count = caller != NULL;
  stack.line_count = python_hooks ? python_hooks->lines(stack.lines, 1) : 0;
  id = add_site(key, 0, resource);
  if (id) table->sites[id].size_class = (int64_t)size_class(resource, size);
  return id;
}

static uint32_t site_of_stack(uint32_t family, Resource resource, void* caller) {
  stack.count = walk_stack(stack.addresses, kNativeFrames, caller);
  stack.line_count = python_hooks ? python_hooks->lines(stack.lines, kMostPythonLines) : 0;
  uint64_t key = family;
  for (int i = 0; i < stack.count; i++) key = mix(key, stack.addresses[i]);
  for (int i = 0; i < stack.line_count; i++) key = mix(key, (uint64_t)stack.lines[i].line);
  uint32_t id = find_site((int64_t)key);
  if (!id) id = add_site((int64_t)key, family, resource);
  charge_for_stack(stack.count + stack.line_count);
  return id ? id : family;
}

// A block that is much larger than any before may be an array that has doubled, which happens too seldom to wait for.
static int is_stack_due(Site* family, size_t size) {
  if ((int64_t)size > family->largest) {
    family->largest = (int64_t)(size + size / 16);
    return 1;
  }
  return family->credit > 0 && family->credit--;
}

uint32_t site_for(Resource resource, void* caller, size_t size) {
  const PythonHooks* python = python_hooks;
  uint64_t line = python ? python->place() * 0xD6E8FEB86659FD93ull : 0;
  int64_t key = (int64_t)((uintptr_t)caller ^ size_class(resource, size) << 56 ^ line);
  uint32_t id = find_site(key);
  if (id && table->sites[id].credit <= 0 && (int64_t)size <= table->sites[id].largest) return id;
  int error = errno;
  is_paused++;
  if (try_lock()) {
    if (!id) id = add_family(key, resource, caller, size);
    if (id && is_stack_due(&table->sites[id], size)) id = site_of_stack(id, resource, caller);
    unlock();
  }
  is_paused--;
  errno = error;
  return id || resource != kHeap ? id : kUnknownSite;
}
