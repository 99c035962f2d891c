#include <Python.h>
#include <pthread.h>

static char* buffer;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static PyObject* renew(PyObject* self, PyObject* unused) {
  free(buffer);
  buffer = calloc(8, 1);
  Py_RETURN_NONE;
}

static PyObject* first_byte(PyObject* self, PyObject* unused) {
  char *bytes = buffer, first;
  PyThreadState* state = PyEval_SaveThread();
  first = bytes[0];
  PyEval_RestoreThread(state);
  return PyLong_FromLong(first);
}

static PyObject* call_locked(PyObject* self, PyObject* function) {
  pthread_mutex_lock(&mutex);
  PyObject* result = PyObject_CallNoArgs(function);
  pthread_mutex_unlock(&mutex);
  return result;
}

static PyMethodDef methods[] = {
    {"renew", renew, METH_NOARGS}, {"first_byte", first_byte, METH_NOARGS}, {"call_locked", call_locked, METH_O}, {0}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "shared", NULL, -1, methods};
PyMODINIT_FUNC PyInit_shared(void) { return PyModule_Create(&module); }
