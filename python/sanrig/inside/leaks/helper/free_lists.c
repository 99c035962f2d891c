#include "free_lists.h"

#include <Python.h>

#include "hooks.h"
#include "interpreter.h"

#if PY_VERSION_HEX >= 0x030E0000 || defined(Py_GIL_DISABLED)

int watch_free_lists(void) { return close_free_lists(); }

void empty_free_lists(void) {}

#else

enum { kLongestRecycledTuple = 20 };

static PyTypeObject list_twin, dict_twin, tuple_twin, float_twin;
static destructor slice_dealloc;

static PyObject* new_list(Py_ssize_t unused) { return PyList_New(0); }

static PyObject* new_dict(Py_ssize_t unused) { return PyDict_New(); }

static PyObject* new_slice(Py_ssize_t unused) { return PySlice_New(NULL, NULL, NULL); }

static PyObject* new_float(Py_ssize_t unused) { return PyFloat_FromDouble(0); }

// Takes objects from a free list, and really frees them, until one has to be allocated.
static void drain(PyObject* (*make)(Py_ssize_t), Py_ssize_t size) {
  int was_tracing = tracing, was_collecting = PyGC_Disable();
  tracing = 0;
  for (has_allocated = 0; !has_allocated;) {
    PyObject* object = make(size);
    if (!object) break;
    if (PyObject_IS_GC(object)) PyObject_GC_UnTrack(object);
    for (int i = 0; i < 3 && PySlice_Check(object); i++) Py_DECREF(Py_None);  // its start, stop and step
    Py_SET_REFCNT(object, 0);
    Py_TYPE(object)->tp_free(object);
  }
  if (was_collecting) PyGC_Enable();
  tracing = was_tracing;
}

void empty_free_lists(void) {
  drain(new_list, 1);
  drain(new_dict, 1);
  drain(new_slice, 1);
  drain(new_float, 1);
  for (Py_ssize_t size = 1; size <= kLongestRecycledTuple; size++) drain(PyTuple_New, size);
}

// A deallocator recycles only objects of exactly its type, so the object dies as one of a copy of that type.
// The trashcan keeps deep nesting off the C stack, and works only in the function that the type names.
#define CONTAINER_DEALLOC(name, type, twin)                                   \
  static void name(PyObject* object) {                                        \
    PyObject_GC_UnTrack(object);                                              \
    Py_TRASHCAN_BEGIN(object, name);                                          \
    if (current_tag && Py_IS_TYPE(object, &type)) Py_SET_TYPE(object, &twin); \
    twin.tp_dealloc(object);                                                  \
    Py_TRASHCAN_END;                                                          \
  }

CONTAINER_DEALLOC(drop_list, PyList_Type, list_twin)
CONTAINER_DEALLOC(drop_dict, PyDict_Type, dict_twin)
CONTAINER_DEALLOC(drop_tuple, PyTuple_Type, tuple_twin)

static void drop_float(PyObject* object) {
  if (current_tag && PyFloat_CheckExact(object)) Py_SET_TYPE(object, &float_twin);
  float_twin.tp_dealloc(object);
}

static void drop_slice(PyObject* object) {
  slice_dealloc(object);
  if (current_tag) drain(new_slice, 1);
}

static void replace_dealloc(PyTypeObject* type, PyTypeObject* twin, destructor replacement) {
  *twin = *type;
  type->tp_dealloc = replacement;
}

int watch_free_lists(void) {
  if (slice_dealloc) return 1;
  replace_dealloc(&PyList_Type, &list_twin, drop_list);
  replace_dealloc(&PyDict_Type, &dict_twin, drop_dict);
  replace_dealloc(&PyTuple_Type, &tuple_twin, drop_tuple);
  replace_dealloc(&PyFloat_Type, &float_twin, drop_float);
  slice_dealloc = PySlice_Type.tp_dealloc;
  PySlice_Type.tp_dealloc = drop_slice;
  return 1;
}

#endif
