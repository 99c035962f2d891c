#include "lsan.h"

#include <Python.h>

#include "interpreter.h"
#include "nanobind.h"
#include "tags.h"

__attribute__((weak)) int __lsan_do_recoverable_leak_check(void);
__attribute__((weak)) void __lsan_register_root_region(const void* start, size_t size);
__attribute__((weak)) void __lsan_unregister_root_region(const void* start, size_t size);

// A stale pointer below the stack's top, or in a vector register, would hide a leak.
__attribute__((noinline)) static void scrub(void) {
  volatile uintptr_t stale[8192];
  for (size_t i = 0; i < sizeof stale / sizeof *stale; i++) stale[i] = 0;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx")) __asm__ volatile("vzeroall");
  if (__builtin_cpu_supports("avx512f")) {
    __asm__ volatile(".irp n,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\nvpxord %zmm\\n,%zmm\\n,%zmm\\n\n.endr");
  }
#endif
}

// The collector's lists link every container, leaked or not. Takes the tagged ones off, and returns them.
static PyObject** untrack_tagged(size_t* bytes) {
  PyObject* gc = PyImport_ImportModule("gc");
  PyObject* all = gc ? PyObject_CallMethod(gc, "get_objects", NULL) : NULL;
  Py_XDECREF(gc);
  if (!all) return NULL;
  *bytes = (size_t)(PyList_GET_SIZE(all) + 1) * sizeof(PyObject*);
  PyObject **untracked = map_hidden(*bytes), **next = untracked;
  for (Py_ssize_t i = 0; untracked && i < PyList_GET_SIZE(all); i++) {
    PyObject* object = PyList_GET_ITEM(all, i);
    // An object that only the list holds is about to be freed.
    if (Py_REFCNT(object) > 1 && tags_find_object((uintptr_t)object).tag) PyObject_GC_UnTrack(*next++ = object);
  }
  Py_DECREF(all);
  return untracked ? untracked : (PyObject**)PyErr_NoMemory();
}

// A weak reference must not keep a lost object reachable. A second call undoes the first.
static void flip_weak_references(PyObject** objects) {
#ifndef Py_GIL_DISABLED
  for (; *objects; objects++) {
    PyWeakReference* weak = (PyWeakReference*)*objects;
    if (PyWeakref_Check(*objects)) weak->wr_object = (PyObject*)~(uintptr_t)weak->wr_object;
  }
#endif
}

// No Python code may run between untracking and tracking.
int check_for_leaks(void) {
  size_t bytes;
  PyObject** untracked = untrack_tagged(&bytes);
  if (!untracked) return -1;
  for_frame_stacks(__lsan_register_root_region);
  flip_weak_references(untracked);
  HiddenWords instances = nanobind_hide_instances();
  scrub();
  int found = __lsan_do_recoverable_leak_check();
  nanobind_show_instances(instances);
  flip_weak_references(untracked);
  for_frame_stacks(__lsan_unregister_root_region);
  for (PyObject** object = untracked; *object; object++) PyObject_GC_Track(*object);
  munmap(untracked, bytes);
  return found;
}

void add_roots(char* start, char* end) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE), step = 1024 * page;
  unsigned char used[1024];
  for (; start < end; start += step) {
    size_t size = (size_t)(end - start) < step ? (size_t)(end - start) : step;
    int is_used = mincore(start, size, used) != 0;
    for (size_t i = 0; i < size / page && !is_used; i++) is_used = used[i] & 1;
    if (is_used) __lsan_register_root_region(start, size);
  }
}
