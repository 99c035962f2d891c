// Loaded before a stand-alone LSan, to make up for two things that ASan's allocator does and LSan's does not.
#include <malloc.h>
#include <string.h>

void __interceptor_free(void* block);

// Set by the leak module to tags_delay_free.
void* (*sanrig_delay_free)(void* block);

// LSan hands a freed address out again at once, so a stale pointer to the old block would hide a leak of the new one.
void free(void* block) { __interceptor_free(block && sanrig_delay_free ? sanrig_delay_free(block) : block); }

// LSan's realloc calls no allocation hooks, so its blocks would belong to no test.
void* realloc(void* old, size_t size) {
  if (old && !size) {
    free(old);
    return NULL;
  }
  void* moved = malloc(size);
  if (old && moved) {
    size_t kept = malloc_usable_size(old);
    memcpy(moved, old, kept < size ? kept : size);
    free(old);
  }
  return moved;
}
