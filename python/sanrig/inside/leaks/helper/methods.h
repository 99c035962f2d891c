// The functions of the Python module `_sanrig_leaks`, which several files share.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "traces.h"

extern PyMethodDef count_methods[], history_methods[], growth_methods[];

// Takes the item's reference. On failure, drops the list and returns NULL.
static inline PyObject* append(PyObject* list, PyObject* item) {
  if (list && (!item || PyList_Append(list, item))) Py_CLEAR(list);
  Py_XDECREF(item);
  return list;
}

// A list of return addresses, and one of (file, line, function).
PyObject* trace_as_lists(const Trace* trace);
