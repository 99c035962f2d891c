#include <Python.h>

typedef struct {
  PyObject base;
  PyMutex mutex;
  long count;
  char* text;
} Cell;

static PyTypeObject CellType;
static char scratch[4096];
static long calls;

static PyObject* add(Cell* cell, PyObject* unused) { return PyLong_FromLong(++cell->count); }

static PyObject* add_once(Cell* cell, PyObject* unused) { return PyLong_FromLong(cell->count += 2); }

static PyObject* peek(Cell* cell, PyObject* unused) { return PyLong_FromLong(cell->count); }

static PyObject* add_with_mutex(Cell* cell, PyObject* unused) {
  PyMutex_Lock(&cell->mutex);
  long count = ++cell->count;
  PyMutex_Unlock(&cell->mutex);
  return PyLong_FromLong(count);
}

// The block that one thread frees is soon allocated by another.
static PyObject* rewrite(Cell* cell, PyObject* unused) {
  for (int i = 0; i < 20; i++) {
    char *text = PyMem_Malloc(64), *old;
    text[8] = 1;
    Py_BEGIN_CRITICAL_SECTION(cell);
    cell->count++;
    old = cell->text;
    cell->text = text;
    Py_END_CRITICAL_SECTION();
    if (old) old[8] = 0;
    PyMem_Free(old);
  }
  Py_RETURN_NONE;
}

// The count is guarded by a lock of Python's, which is taken from here.
static PyObject* add_with_lock(Cell* cell, PyObject* lock) {
  Py_XDECREF(PyObject_CallMethod(lock, "acquire", "id", 1, 500.0));
  cell->count++;
  return PyObject_CallMethod(lock, "release", NULL);
}

// Publishes a new cell in a dict, and reads the one that was there.
static PyObject* swap(PyObject* module, PyObject* shelf) {
  PyObject *old, *fresh = PyType_GenericAlloc(&CellType, 0);
  ((Cell*)fresh)->count = 1;
  long count = PyDict_GetItemStringRef(shelf, "cell", &old) > 0 ? ((Cell*)old)->count : 0;
  PyDict_SetItemString(shelf, "cell", fresh);
  Py_XDECREF(old);
  Py_DECREF(fresh);
  return PyLong_FromLong(count);
}

static PyObject* copy(PyObject* module, PyObject* bytes) {
  memcpy(scratch, PyBytes_AsString(bytes), PyBytes_Size(bytes));
  return PyBytes_FromStringAndSize(scratch, 1);
}

static PyObject* count_call(PyObject* module, PyObject* unused) { return PyLong_FromLong(++calls); }

static void release(Cell* cell) {
  cell->count = -1;
  PyMem_Free(cell->text);
  Py_TYPE(cell)->tp_free(cell);
}

#define METHOD(name, flags) {#name, (PyCFunction)name, flags}

static PyMethodDef methods[] = {METHOD(add, METH_NOARGS),
                                METHOD(add_once, METH_NOARGS),
                                METHOD(peek, METH_NOARGS),
                                METHOD(add_with_mutex, METH_NOARGS),
                                METHOD(rewrite, METH_NOARGS),
                                METHOD(add_with_lock, METH_O),
                                {0}};
static PyMethodDef functions[] = {METHOD(swap, METH_O), METHOD(copy, METH_O), METHOD(count_call, METH_NOARGS), {0}};
static PyTypeObject CellType = {PyVarObject_HEAD_INIT(NULL, 0) "cells.Cell", sizeof(Cell), .tp_new = PyType_GenericNew,
                                .tp_dealloc = (destructor)release, .tp_methods = methods};
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "cells", NULL, -1, functions};

PyMODINIT_FUNC PyInit_cells(void) {
  PyObject* module = PyModule_Create(&definition);
  PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
  return PyModule_AddType(module, &CellType) ? NULL : module;
}
