// The tables are indexed by hashes. A collision, or a race between threads, costs or loses one stack.
#include "sampling.h"

#include <string.h>

#include "interpreter.h"

enum { kKeyBits = 16, kBirthBits = 18, kLargeSize = 4096, kFirstOfPlace = 4, kWantedOfKey = 64 };

static struct {
  uint32_t ordinals[1 << kKeyBits];
  struct {
    uint8_t places[1 << kKeyBits], of_key[1 << kKeyBits], births[1 << kBirthBits >> 3];
  } wanted;
}* tables;
static uint32_t allowed_each;
static int32_t allowed_total, allowed_left;

static size_t slot(uint32_t place, uint32_t size, uint32_t ordinal, int bits) {
  uint64_t key = ((uint64_t)place << 32 | size) * 0x9E3779B97F4A7C15ull + ordinal;
  return (size_t)((key ^ key >> 31) * 0xD6E8FEB86659FD93ull >> (64 - bits));
}

void sampling_begin_run(void) {
  if (!tables) tables = map_hidden(sizeof *tables);
  if (tables) memset(tables->ordinals, 0, sizeof tables->ordinals);
}

void sampling_allow(uint32_t each, int32_t total) {
  allowed_each = each;
  allowed_total = allowed_left = total;
}

void sampling_want(const Entry* entry, void* unused) {
  Birth birth = entry->birth;
  if (!tables || !birth.size) return;
  uint8_t* of_key = &tables->wanted.of_key[slot(birth.place, birth.size, 0, kKeyBits)];
  if (*of_key == kWantedOfKey) return;
  ++*of_key;
  size_t bit = slot(birth.place, birth.size, birth.ordinal, kBirthBits);
  tables->wanted.births[bit / 8] |= 1 << bit % 8;
  tables->wanted.places[slot(birth.place, 0, 0, kKeyBits)] = 1;
}

void sampling_forget(void) {
  if (tables) memset(&tables->wanted, 0, sizeof tables->wanted);
}

Birth sampling_count(size_t size) {
  if (!tables) return (Birth){0};
  Birth birth = {python_place(), size < kLargeSize ? (uint32_t)size + 1 : kLargeSize};
  birth.ordinal = tables->ordinals[slot(birth.place, birth.size, 0, kKeyBits)]++;
  return birth;
}

int sampling_takes(Birth birth) {
  if (!tables) return 0;
  if (tables->wanted.places[slot(birth.place, 0, 0, kKeyBits)]) {
    size_t bit = slot(birth.place, birth.size, birth.ordinal, kBirthBits);
    if (birth.ordinal < kFirstOfPlace || tables->wanted.births[bit / 8] >> bit % 8 & 1) return 1;
  }
  // As the budget shrinks, it is kept for the first blocks of new places.
  return (int64_t)birth.ordinal * allowed_total < (int64_t)allowed_each * allowed_left && allowed_left--;
}
