// Each function is right as long as no allocation fails.
#define PY_SSIZE_T_CLEAN
#include <Python.h>

static PyObject* careful(PyObject* module, PyObject* text) {
  PyObject* shown = PyObject_Repr(text);
  if (!shown) return NULL;
  PyObject* pair = PyTuple_Pack(2, text, shown);
  Py_DECREF(shown);
  return pair;
}

static PyObject* unchecked(PyObject* module, PyObject* text) {
  PyObject* shown = PyObject_Repr(text);
  Py_ssize_t length = PyUnicode_GET_LENGTH(shown);
  Py_DECREF(shown);
  return PyLong_FromSsize_t(length);
}

static PyObject* loses_object(PyObject* module, PyObject* text) {
  PyObject* first = PyBytes_FromString("first");
  if (!first) return NULL;
  PyObject* second = PyBytes_FromString("second");
  if (!second) return NULL;
  Py_DECREF(first);
  return second;
}

static PyObject* loses_buffer(PyObject* module, PyObject* text) {
  char* buffer = calloc(1, 64);
  if (!buffer) return PyErr_NoMemory();
  PyObject* copy = PyBytes_FromStringAndSize(buffer, 64);
  if (!copy) return NULL;
  free(buffer);
  return copy;
}

static PyObject* loses_early(PyObject* module, PyObject* text) {
  char* buffer = calloc(1, 64);
  if (!buffer) return PyErr_NoMemory();
  for (int i = 0; i < 3000; i++) {
    void* volatile scratch = malloc(8);
    free(scratch);
  }
  PyObject* copy = PyBytes_FromStringAndSize(buffer, 64);
  if (!copy) return NULL;
  free(buffer);
  return copy;
}

static PyObject* maybe_twice(PyObject* module, PyObject* is_twice) {
  PyObject* text = PyBytes_FromStringAndSize(NULL, 64);
  if (!text || is_twice != Py_True) return text;
  PyObject* kept = PyBytes_FromStringAndSize(NULL, 32);
  PyObject* second = kept ? PyBytes_FromStringAndSize(NULL, 16) : NULL;
  static PyObject* cache;
  Py_XSETREF(cache, kept);
  Py_DECREF(text);
  return second;
}

static PyMethodDef methods[] = {
    {"maybe_twice", maybe_twice, METH_O},
    {"careful", careful, METH_O},
    {"unchecked", unchecked, METH_O},
    {"loses_object", loses_object, METH_O},
    {"loses_buffer", loses_buffer, METH_O},
    {"loses_early", loses_early, METH_O},
    {NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "pairs", NULL, -1, methods};

PyMODINIT_FUNC PyInit_pairs(void) { return PyModule_Create(&definition); }
