#include "hooks.h"

#include <malloc.h>
#include <string.h>

#include "references/history.h"
#include "sampling.h"

enum { kLeastBlock = 16, kDelayedBlocks = kDelayedBytes / kLeastBlock, kLargestCleared = 1 << 17 };

__attribute__((weak)) int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void*, size_t),
                                                                    void (*)(const volatile void*));
extern void* (*sanrig_delay_free)(void*)__attribute__((weak));  // in lsan_shim.c, where that is loaded

volatile uint32_t current_tag;
volatile int tracing;
THREAD_LOCAL int has_allocated;
size_t freed_bytes;
const Tracer* tracer;

static void on_malloc(const volatile void* block, size_t size) {
  Entry entry = {(uintptr_t)block, size, .tag = current_tag};
  Trace trace;
  has_allocated = 1;
  if (!entry.tag || !block || is_unwinding) return;
  if (tracing) {
    entry.birth = sampling_count(size);
    if (sampling_takes(entry.birth)) take_trace(entry.trace = &trace, 0);
    history_on_malloc(&entry);
  }
  tags_add(entry);
}

static Entry forget(uintptr_t block) {
  Entry entry = tags_remove(block);
  if (!entry.address) return entry;
  history_on_free(block);
  freed_bytes += entry.size + kLeastBlock;
  return entry;
}

static void on_free(const volatile void* block) { forget((uintptr_t)block); }

// For a stand-alone LSan. Holds a small tagged block back, and returns the block to free now, which may be NULL.
// What is freed is cleared, because nothing else tells its pointers from live ones.
static void* delay_free(void* block) {
  static void* delayed[kDelayedBlocks];  // LSan scans this, so they do not count as lost
  static size_t next;
  Entry entry = forget((uintptr_t)block);
  size_t size = entry.address ? entry.size : malloc_usable_size(block);
  if (size <= kLargestCleared) memset(block, 0, size);
  if (!entry.address || size > kLargestDelayed) return block;
  if (tracer) tracer->forget_block(block);  // or the delay would look like growth
  size_t turn = __atomic_fetch_add(&next, 1, __ATOMIC_RELAXED);
  return __atomic_exchange_n(&delayed[turn % kDelayedBlocks], block, __ATOMIC_RELAXED);
}

int hooks_install(void) {
  traces_start();
  tags_start();
  if (!__sanitizer_install_malloc_and_free_hooks(on_malloc, on_free)) return 0;
  if (&sanrig_delay_free) sanrig_delay_free = delay_free;
  return 1;
}
