// Python's allocators, and what `inside/worker/trials.py` calls. It needs no Python headers: see PEP 445.
#include <stdio.h>

#include "refusal.h"

enum { kDomains = 3, kNameLimit = 4000 };

typedef struct {
  void* context;
  void* (*malloc)(void* context, size_t size);
  void* (*calloc)(void* context, size_t count, size_t size);
  void* (*realloc)(void* context, void* block, size_t size);
  void (*free)(void* context, void* block);
} Allocator;

WEAK void PyMem_GetAllocator(int domain, Allocator* allocator);
WEAK void PyMem_SetAllocator(int domain, Allocator* allocator);

char current_test[kNameLimit];
static Allocator originals[kDomains];
static void (*frame_visitor)(VisitRange);

static const char* const kMallocs[kDomains] = {"PyMem_RawMalloc", "PyMem_Malloc", "PyObject_Malloc"};
static const char* const kReallocs[kDomains] = {"PyMem_RawRealloc", "PyMem_Realloc", "PyObject_Realloc"};

static void* hooked_malloc(void* context, size_t size) {
  Allocator* original = context;
  if (refuses(kMallocs[original - originals], size, NULL)) return NULL;
  return allocated(original->malloc(original->context, size));
}

static void* hooked_calloc(void* context, size_t count, size_t size) {
  Allocator* original = context;
  if (refuses(kMallocs[original - originals], count * size, NULL)) return NULL;
  return allocated(original->calloc(original->context, count, size));
}

static void* hooked_realloc(void* context, void* block, size_t size) {
  Allocator* original = context;
  if (refuses(kReallocs[original - originals], size, NULL)) return NULL;
  return allocated(original->realloc(original->context, block, size));
}

static void hooked_free(void* context, void* block) {
  Allocator* original = context;
  original->free(original->context, block);
}

void for_python_frames(VisitRange visit) {
  if (frame_visitor) frame_visitor(visit);
}

EXPORT void sanrig_hook_python(void (*visitor)(VisitRange)) {
  frame_visitor = visitor;
  for (int domain = 0; domain < kDomains; domain++) {
    PyMem_GetAllocator(domain, &originals[domain]);
    Allocator hooked = {&originals[domain], hooked_malloc, hooked_calloc, hooked_realloc, hooked_free};
    PyMem_SetAllocator(domain, &hooked);
  }
}

EXPORT void sanrig_begin_test(const char* name) {
  if (plan.mode == kOff || trial_log >= 0) return;
  snprintf(current_test, sizeof current_test, "%s", name);
  if (plan.mode == kSurvey) write_record(-1, NULL, 0, "test %s", name);
  forget_blocks();
  is_armed = true;
}

EXPORT void sanrig_end_test(int has_failed) {
  if (trial_log >= 0) end_test(has_failed, NULL);
  is_armed = false;
}
