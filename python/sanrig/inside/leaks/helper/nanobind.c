// nanobind maps each C++ object to its Python instance in a tsl::robin_map. That table owns neither of them, and an
// erased entry keeps its old bytes, so both would hide leaks. Its layout differs between versions, so the tables are
// recognized by their shape, among the members of the structure that nanobind's capsule points to.
#include "nanobind.h"

#include <Python.h>
#include <malloc.h>

#include "tags.h"

enum { kEmpty = -1, kMostHidden = 1 << 22, kImmortal = 1 << 29 };

typedef struct {
#if UINTPTR_MAX > UINT32_MAX  // it is stored only where it fits into the padding
  uint32_t hash;
#endif
  int16_t distance;  // from its ideal bucket, or kEmpty
  uint8_t is_last;
  uintptr_t key, value;
} Bucket;

__attribute__((weak)) int __sanitizer_get_ownership(const volatile void* block);

// The buckets are a std::vector that is exactly full. Returns their number, or 0 if these words are something else.
static size_t count_buckets(const uintptr_t* vector) {
  Bucket* buckets = (Bucket*)vector[0];
  size_t bytes = vector[1] - vector[0], count = bytes / sizeof(Bucket);
  if (vector[1] <= vector[0] || vector[1] != vector[2] || bytes % sizeof(Bucket) || count & (count - 1)) return 0;
  if (!__sanitizer_get_ownership(buckets) || malloc_usable_size(buckets) < bytes) return 0;
  for (size_t i = 0; i < count; i++) {
    if (buckets[i].distance < kEmpty || buckets[i].is_last != (i == count - 1)) return 0;
  }
  return count;
}

// Other tables of this type lead to lists that they do own. A node starts with a pointer, and an instance with a count.
static void hide_instance(Bucket* bucket, HiddenWords* hidden) {
  Entry block = tags_find_object(bucket->value);
  if (!block.tag || block.address + block.size < bucket->value + sizeof(PyObject)) return;
  Py_ssize_t references = Py_REFCNT((PyObject*)bucket->value);
  if (references <= 0 || references >= kImmortal || hidden->count + 2 > kMostHidden) return;
  hidden->words[hidden->count++] = &bucket->value;
  // A C++ object outside its instance stays visible, because the instance may know it only by an offset.
  if (bucket->key - block.address < block.size) hidden->words[hidden->count++] = &bucket->key;
}

static void search_internals(uintptr_t* internals, HiddenWords* hidden) {
  size_t words = __sanitizer_get_ownership(internals) ? malloc_usable_size(internals) / sizeof *internals : 0;
  for (size_t i = 0; i + 3 <= words; i++) {
    Bucket* bucket = (Bucket*)internals[i];
    for (size_t left = count_buckets(&internals[i]); left; left--, bucket++) {
      if (bucket->distance == kEmpty) {
        bucket->key = bucket->value = 0;
      } else {
        hide_instance(bucket, hidden);
      }
    }
  }
}

static void invert(HiddenWords hidden) {
  for (size_t i = 0; i < hidden.count; i++) *hidden.words[i] = ~*hidden.words[i];
}

HiddenWords nanobind_hide_instances(void) {
  HiddenWords hidden = {map_hidden(kMostHidden * sizeof *hidden.words), 0};
#ifndef Py_GIL_DISABLED  // where other threads use the tables meanwhile
  PyObject *shared = PyInterpreterState_GetDict(PyInterpreterState_Get()), *value;
  for (Py_ssize_t position = 0; hidden.words && shared && PyDict_Next(shared, &position, NULL, &value);) {
    if (PyCapsule_IsValid(value, "nb_internals"))
      search_internals(PyCapsule_GetPointer(value, "nb_internals"), &hidden);
  }
#endif
  invert(hidden);
  return hidden;
}

void nanobind_show_instances(HiddenWords hidden) {
  invert(hidden);
  if (hidden.words) munmap(hidden.words, kMostHidden * sizeof *hidden.words);
}
