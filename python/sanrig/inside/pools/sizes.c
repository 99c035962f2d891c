// Experiments that tell whether a function is an allocator, and how large its slots are.
//
// An allocator that is called again with the same arguments returns new addresses, side by side in one block. How
// their spacing follows each argument gives the size.
#include "pools.h"

enum { kCalls = 6, kFields = 32, kLargestSlot = 1 << 20, kLargestHeader = 64, kMilliseconds = 100, kAsanFill = 0xbe };

typedef struct {
  uintptr_t site, arguments[kArguments];
} Request;

typedef struct {
  Request request;
  uintptr_t results[kCalls + 1];  // the first is from the test's own call, or 0
  size_t spacing;
  size_t pair;  // of two slots with that spacing, the later
  bool repeats;
  const uint32_t* pool;
  uint32_t changed_fields;
} Sample;

static bool are_neighbours(uintptr_t low, size_t distance) {
  // ASan keeps poison between its own blocks. Whole pages may come from separate calls of mmap.
  return distance <= kLargestSlot && distance % 4096 && !__asan_region_is_poisoned(low, distance + 1);
}

static size_t readable_fields(const uint32_t* pool) {
  size_t count = 0;
  while (count < kFields && !__asan_region_is_poisoned((uintptr_t)&pool[count], sizeof *pool)) count++;
  return count;
}

static void take_sample(void* data) {
  Sample* sample = data;
  uint32_t before[kFields];
  size_t fields = sample->pool ? readable_fields(sample->pool) : 0;
  copy_bytes(before, sample->pool, fields * sizeof *before);
  for (size_t call = 1; call <= kCalls; call++) {
    uintptr_t result = call_again(sample->request.site, sample->request.arguments);
    if (!is_pointer(result)) return;
    *(volatile char*)result = *(volatile char*)result;  // or it is not memory that a caller can use
    sample->results[call] = result;
    for (size_t i = 0; i < fields; i++) sample->changed_fields |= (uint32_t)(before[i] != sample->pool[i]) << i;
    if ((sample->repeats = result == sample->results[call - 1])) return;
    for (size_t earlier = 0; earlier < call; earlier++) {
      uintptr_t other = sample->results[earlier], low = other < result ? other : result;
      size_t distance = other + result - 2 * low;
      if (!distance || (sample->spacing && distance >= sample->spacing) || !are_neighbours(low, distance)) continue;
      sample->spacing = distance;
      sample->pair = call;
    }
  }
}

static Request request_of(uintptr_t site, const uintptr_t* arguments) {
  Request request = {site};
  copy_bytes(request.arguments, arguments, sizeof request.arguments);
  return request;
}

// The least distance between two slots, or 0 if there are no two.
size_t measure_spacing(uintptr_t site, const uintptr_t* arguments, uintptr_t known) {
  Sample sample = {request_of(site, arguments), {known}};
  run_confined(take_sample, &sample, sizeof sample, kMilliseconds);
  return sample.repeats ? 0 : sample.spacing;
}

static Request with(Request request, int argument, uintptr_t value) {
  request.arguments[argument] = value;
  return request;
}

static size_t spacing_with(Request request, int argument, uintptr_t value) {
  return measure_spacing(request.site, with(request, argument, value).arguments, 0);
}

// Zeros or a fill pattern, apart from the links of a free list. `bytes` are those at `start`, or a copy.
bool looks_unused(const uint8_t* bytes, uintptr_t start, size_t size) {
  size_t offset = size > 8 ? 8 : 0;
  while (offset < size && offset < 64) {
    uintptr_t word = offset + 8 <= size ? *(const uintptr_t*)(bytes + offset) : 1;
    if (word - start + kLargestSlot < 2 * kLargestSlot || word == (word & 0xff) * 0x0101010101010101) {
      offset += 8;
    } else if (!bytes[offset] || bytes[offset] == kAsanFill) {
      offset++;
    } else {
      return false;
    }
  }
  return true;
}

// An iterator also returns one new address after another, but those hold data.
static void end_if_unused(void* data) {
  const Sample* sample = data;
  int balance = 0;
  for (size_t call = 1; call <= kCalls && sample->results[call]; call++) {
    uintptr_t slot = sample->results[call];
    balance += __asan_region_is_poisoned(slot, 1) || looks_unused((const uint8_t*)slot, slot, sample->spacing) ? 1 : -1;
  }
  if (balance > 0) end_experiment();
}

typedef struct {
  Sample sample;
  size_t distance;
} HeaderProbe;

static void poison_before_slot(void* data) {
  const HeaderProbe* probe = data;
  const Sample* sample = &probe->sample;
  for (size_t call = 1; call <= sample->pair; call++) {
    if (call == sample->pair) __asan_poison_memory_region(sample->results[call] - probe->distance, 8);
    call_again(sample->request.site, sample->request.arguments);
  }
}

// How far before a slot the allocator reads or writes.
static size_t measure_header(const Sample* sample, size_t most) {
  HeaderProbe probe = {*sample, round_up(most < kLargestHeader ? most : kLargestHeader, 8)};
  while (probe.distance && run_confined(poison_before_slot, &probe, sizeof probe, kMilliseconds)) probe.distance -= 8;
  return probe.distance < most ? probe.distance : most;
}

// The largest value from `least` on that gives this spacing.
static size_t largest_with(Request request, int argument, size_t least, size_t spacing) {
  size_t most = spacing;
  if (least >= most || spacing_with(request, argument, most) == spacing) return most;
  while (least + 1 < most) {
    size_t middle = (least + most) / 2;
    *(spacing_with(request, argument, middle) == spacing ? &least : &most) = middle;
  }
  return least;
}

// Fits spacing = scale * argument + extra, rounded up, from the places where the spacing steps up.
static bool fit_line(Fact* fact, Request request, int argument) {
  size_t first = spacing_with(request, argument, 1);
  if (!first) return false;
  size_t first_end = largest_with(request, argument, 1, first), second = spacing_with(request, argument, first_end + 1);
  if (second <= first) return false;
  fact->step = second - first;
  fact->scale = 1;
  fact->extra = first - first_end;
  if (largest_with(request, argument, first_end + 1, second) - first_end == fact->step) return true;
  size_t sixteen = spacing_with(request, argument, 16), span = spacing_with(request, argument, 32) - sixteen;
  fact->scale = span / 16;
  fact->extra = sixteen - span;
  return sixteen >= span && span && span % 16 == 0 && spacing_with(request, argument, 48) == sixteen + 2 * span;
}

static size_t product_of(const Fact* fact, const uintptr_t* arguments) {
  size_t product = fact->scale;
  for (int i = 0; i < kArguments; i++) {
    if (fact->size_arguments >> i & 1 && __builtin_mul_overflow(product, (uint32_t)arguments[i], &product)) return 0;
  }
  return product;
}

// Takes `size` for the size argument. Another argument that matters is a count, an alignment or unknown.
static bool fit_arguments(Fact* fact, const Sample* sample, uint32_t matter, int size) {
  Request request = sample->request, ones = request;
  for (int i = 0; i < kArguments; i++) {
    if (matter >> i & 1) ones.arguments[i] = i == size ? 40 : 1;
  }
  fact->size_arguments = 1 << size;
  for (int other = 0; other < kArguments; other++) {
    if (other == size || !(matter >> other & 1)) continue;
    size_t single = spacing_with(ones, other, 1);
    if (single && spacing_with(ones, other, 3) >= single + 64) {
      fact->size_arguments |= 1 << other;
      request.arguments[other] = 1;
    } else if (!single || spacing_with(ones, other, 16) != round_up(single, 16)) {
      fact->pinned_arguments |= 1 << other;
    }
  }
  if (!fit_line(fact, request, size)) return false;
  size_t predicted = product_of(fact, sample->request.arguments) + fact->extra;
  return predicted <= sample->spacing && sample->spacing <= 2 * predicted + fact->step;
}

// The arguments that change the spacing. Registers that are no arguments hold garbage, which changes nothing.
static uint32_t find_arguments(Fact* fact, const Sample* sample) {
  uint32_t matter = 0;
  fact->pool_argument = kNoArgument;
  for (int i = 0; i < kArguments; i++) {
    uintptr_t value = fact->sample[i] = sample->request.arguments[i];
    if (is_pointer(sample->request.arguments[i])) {
      bool is_pool = fact->pool_argument == kNoArgument && i < 3 && !spacing_with(sample->request, i, 8);
      if (is_pool) fact->pool_argument = i;
    } else if (value <= kLargestSlot) {
      size_t larger = 2;
      while (larger <= sample->spacing || larger <= value) larger *= 2;
      size_t spacing = spacing_with(sample->request, i, larger);
      bool is_refused = !spacing;
      if (is_refused && value > 1) spacing = spacing_with(sample->request, i, 1);
      if (spacing && spacing != sample->spacing) {
        matter |= 1 << i;
      } else if (is_refused && spacing && spacing_with(sample->request, i, spacing) == spacing) {
        fact->bounded_arguments |= 1 << i;
      } else if (is_refused) {
        fact->pinned_arguments |= 1 << i;
      }
    }
  }
  return matter;
}

static uint32_t signature_of(const Fact* fact, const uint32_t* pool) {
  uint32_t hash = 1;
  for (uint32_t fields = fact->size_fields; fields; fields &= fields - 1) {
    hash = hash * 0x1000193 + pool[__builtin_ctz(fields)];
  }
  return hash;
}

// One function may serve pools of several slot sizes. Each pool object then has its size in a field.
static void find_size_fields(Fact* fact, const Sample* first) {
  if (fact->pool_argument == kNoArgument) return;
  Sample sample = {first->request, .pool = (const uint32_t*)first->request.arguments[fact->pool_argument]};
  run_confined(take_sample, &sample, sizeof sample, kMilliseconds);
  size_t fields = sample.results[1] ? readable_fields(sample.pool) : 0;
  for (size_t i = 0; i < fields; i++) {
    bool may_be_size = sample.pool[i] && sample.pool[i] <= first->spacing && sample.pool[i] + 64 > first->spacing;
    if (may_be_size && !(sample.changed_fields >> i & 1)) fact->size_fields |= (uint32_t)1 << i;
  }
  fact->signature = signature_of(fact, sample.pool);
}

// A function like strdup takes its size from what an argument points to.
static void end_unless_copy(void* data) {
  const Request* request = data;
  const char *source = (const char*)request->arguments[0], *slot = (const char*)request->arguments[1];
  if (*(const uintptr_t*)source - (uintptr_t)slot + kLargestSlot < 2 * kLargestSlot) end_experiment();  // a free list
  for (size_t i = 0; source[i] || slot[i] || !i; i++) {
    if (source[i] != slot[i] || !source[i]) end_experiment();
  }
}

static bool copies_a_string(const Sample* sample) {
  for (int i = 0; i < 3; i++) {
    Request pair = {0, {sample->request.arguments[i], sample->results[0]}};
    if (is_pointer(pair.arguments[0]) && run_confined(end_unless_copy, &pair, sizeof pair, kMilliseconds)) return true;
  }
  return false;
}

// Fills in `fact` if the function is an allocator. The test has just got `result` from it.
Verdict measure_allocator(Fact* fact, uintptr_t site, const uintptr_t* arguments, uintptr_t result, bool needs_unused) {
  Sample sample = {request_of(site, arguments), {result}};
  run_confined(take_sample, &sample, sizeof sample, kMilliseconds);
  if (sample.repeats) return kNeverAllocates;
  if (!sample.spacing) return kUnknown;
  if (needs_unused && run_confined(end_if_unused, &sample, sizeof sample, kMilliseconds)) return kUnknown;
  uint32_t matter = find_arguments(fact, &sample), pinned = fact->pinned_arguments | fact->bounded_arguments;
  if (!matter) {
    if (sample.spacing < 4 || copies_a_string(&sample)) return kNeverAllocates;
    fact->header = measure_header(&sample, sample.spacing > 8 ? sample.spacing - 8 : 0);
    fact->extra = sample.spacing - fact->header;
    find_size_fields(fact, &sample);
    return kAllocates;
  }
  fact->bounded_arguments = 0;
  for (int size = 0; size < kArguments; size++) {
    fact->pinned_arguments = pinned;
    if (!(matter >> size & 1) || !fit_arguments(fact, &sample, matter, size)) continue;
    fact->header = measure_header(&sample, fact->extra);
    fact->extra -= fact->header;
    return kAllocates;
  }
  return kUnknown;
}

static void take_blocks(void* data) {
  Sample* sample = data;
  for (size_t call = 1; call <= kCalls; call++) {
    sample->results[call] = call_again(sample->request.site, sample->request.arguments);
    if (!__sanitizer_get_ownership(sample->results[call])) end_experiment();
    for (size_t earlier = 0; earlier < call; earlier++) {
      if (sample->results[earlier] == sample->results[call]) end_experiment();
    }
  }
}

// Whether each further call returns another whole block.
bool returns_blocks(uintptr_t site, const uintptr_t* arguments, uintptr_t result) {
  Sample sample = {request_of(site, arguments), {result}};
  return run_confined(take_blocks, &sample, sizeof sample, kMilliseconds);
}

// For a pool whose size fields differ from those of the pool that was measured.
static size_t other_fixed_size(const Fact* allocator, uint32_t signature, Request request, uintptr_t result) {
  static THREAD_LOCAL struct {
    uint32_t key, size;
  } known[24];
  uint32_t key = (signature ^ (uint32_t)allocator->key) * 2 + 1;
  for (size_t i = 0; i < COUNT(known); i++) {
    if (!known[i].key) {
      size_t spacing = measure_spacing(request.site, request.arguments, result);
      known[i].key = key;
      known[i].size = spacing > allocator->header ? spacing - allocator->header : 0;
    }
    if (known[i].key == key) return known[i].size;
  }
  return 0;
}

// The bytes that the caller may use, or 0 if that is not known.
size_t slot_size(const Fact* allocator, uintptr_t site, const uintptr_t* arguments, uintptr_t result) {
  if (allocator->is_cache) return __sanitizer_get_ownership(result) ? __sanitizer_get_allocated_size(result) : 0;
  for (int i = 0; i < kArguments; i++) {
    if (allocator->pinned_arguments >> i & 1 && (uint32_t)arguments[i] != allocator->sample[i]) return 0;
    if (allocator->bounded_arguments >> i & 1 && (uint32_t)arguments[i] > allocator->extra) return 0;
    if (allocator->size_arguments >> i & 1 && arguments[i] >> 32) return 0;
  }
  if (allocator->size_arguments) {
    size_t product = product_of(allocator, arguments);
    if (!product) return 0;
    size_t size = product + allocator->extra, header = allocator->header;
    return allocator->tells_size ? round_up(header + size, allocator->step) - header : size;
  }
  if (!allocator->size_fields) return allocator->extra;
  uintptr_t pool = arguments[allocator->pool_argument];
  if (!is_pointer(pool)) return 0;
  uint32_t signature = signature_of(allocator, (const uint32_t*)pool);
  if (signature == allocator->signature) return allocator->extra;
  return other_fixed_size(allocator, signature, request_of(site, arguments), result);
}
