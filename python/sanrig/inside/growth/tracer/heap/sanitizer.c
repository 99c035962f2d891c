// Takes the place of allocator.c in a program whose allocator is a sanitizer's, and must stay so.
#include <stdlib.h>

#include "../blocks.h"

enum { kTinyLimit = 24 };

__attribute__((weak)) int __sanitizer_install_malloc_and_free_hooks(void (*)(void*, size_t), void (*)(void*));

// The hooks are not told the caller, so only stacks tell the sites of one size apart.
static void on_malloc(void* block, size_t size) {
  note_block(block, size, NULL, python_instruction(), size <= kTinyLimit);
}

static void on_free(void* block) { forget_block(block); }

__attribute__((constructor)) static void start(void) {
  if (!getenv("SANRIG_LOGS") || !__sanitizer_install_malloc_and_free_hooks || !start_blocks()) return;
  open_table();
  if (table) table->header.sees_heap = __sanitizer_install_malloc_and_free_hooks(on_malloc, on_free) != 0;
}
