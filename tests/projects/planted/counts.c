// Mistakes with reference counts, and code that only looks like one.
#include <Python.h>

#define FUNCTION(name) static PyObject* name(PyObject* module, PyObject* argument)

typedef struct {
  PyObject_HEAD PyObject* item;
} Box;

static PyObject *error, *log_of_calls;

static PyObject* box_put(PyObject* self, PyObject* item) {
  Py_XSETREF(((Box*)self)->item, Py_NewRef(item));
  Py_RETURN_NONE;
}

static PyObject* box_overwrite(PyObject* self, PyObject* item) {
  Py_INCREF(item);
  ((Box*)self)->item = item;
  Py_RETURN_NONE;
}

static PyObject* forgetful_put(PyObject* self, PyObject* item) {
  Py_INCREF(item);
  ((Box*)self)->item = item;
  Py_RETURN_NONE;
}

static PyObject* borrowed_item(PyObject* self, void* unused) { return ((Box*)self)->item; }

static void box_dealloc(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  Py_CLEAR(((Box*)self)->item);
  type->tp_free(self);
  Py_DECREF(type);
}

static void forgetful_dealloc(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  type->tp_free(self);
  Py_DECREF(type);
}

static void careless_dealloc(PyObject* self) { Py_TYPE(self)->tp_free(self); }

static void hasty_dealloc(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  type->tp_free(self);
  Py_DECREF(type);
  Py_DECREF(type);
}

FUNCTION(look_up) {
  PyObject* fine = PyObject_Repr(argument);
  PyObject* value = PyMapping_GetItemString(argument, "key");  // lost
  Py_XDECREF(fine);
  return value ? Py_NewRef(Py_None) : NULL;
}

FUNCTION(wrap) {
  Py_INCREF(argument);  // lost
  return Py_BuildValue("[O]", argument);
}

static int get_item(PyObject* dict, const char* key, PyObject** result) {
  PyObject* item = PyDict_GetItemString(dict, key);
  *result = Py_XNewRef(item);
  return item != NULL;
}

static PyObject* get_first(PyObject* list) {
  PyObject* item = PyList_GetItem(list, 0);
  Py_XINCREF(item);
  return item;
}

static PyObject* first_or_null(PyObject* list) { return PyList_Size(list) ? get_first(list) : NULL; }

FUNCTION(has_key) {
  PyObject* value;
  return PyBool_FromLong(get_item(argument, "key", &value));
}

FUNCTION(has_first) { return PyBool_FromLong(first_or_null(argument) != NULL); }

FUNCTION(keep_constant) { return PyLong_FromLong(Py_NewRef(argument) != NULL); }

FUNCTION(keep_either) { return PyLong_FromLong(2 + (Py_NewRef(argument) != NULL)); }

FUNCTION(keep_parameter) { return PyLong_FromLong(Py_NewRef(argument) == NULL); }

FUNCTION(keep_made_here) { return PyBool_FromLong(Py_NewRef(argument) != NULL); }

FUNCTION(keep_true) { return PyLong_FromLong(Py_NewRef(Py_True) != NULL); }

FUNCTION(raise_error) {
  PyErr_SetString(Py_NewRef(error), "refused");
  return NULL;
}

FUNCTION(lose_method) { return PyObject_GetAttrString(argument, "method") ? Py_NewRef(Py_None) : NULL; }

FUNCTION(lose_in_subprocess) { return PyBool_FromLong(PyUnicode_FromString("in a child") != NULL); }

FUNCTION(lose_after_fork) { return PyBool_FromLong(PyLong_FromLong(654321) != NULL); }

FUNCTION(lose_after_spawn) { return PyBool_FromLong(PyList_New(0) != NULL); }

FUNCTION(lose_in_pool) { return PyBool_FromLong(PyDict_New() != NULL); }

FUNCTION(first) { return PyList_GetItem(argument, 0); }

FUNCTION(last) { return PyList_GetItem(argument, PyList_Size(argument) - 1); }

FUNCTION(bare_none) { return Py_None; }

FUNCTION(release) {
  Py_DECREF(argument);  // only borrowed
  Py_RETURN_NONE;
}

FUNCTION(steal) {
  PyObject* tuple = PyTuple_New(1);
  if (tuple) PyTuple_SET_ITEM(tuple, 0, argument);
  return tuple;
}

FUNCTION(release_twice) {
  PyObject* list = PyList_New(0);
  Py_DECREF(list);
  Py_DECREF(list);
  Py_RETURN_NONE;
}

FUNCTION(fatal) { Py_FatalError("the table is corrupt"); }

FUNCTION(make) { return PyByteArray_FromStringAndSize("made", 4); }

FUNCTION(identity) { return Py_NewRef(argument); }

FUNCTION(pair) { return Py_BuildValue("(OOO)", argument, argument, Py_None); }

FUNCTION(record) { return PyList_Append(log_of_calls, argument) ? NULL : Py_NewRef(Py_None); }

FUNCTION(pop) { return PyObject_CallMethod(argument, "pop", NULL); }

#define METHOD(name) {#name, name, METH_O}
static PyMethodDef functions[] = {
    METHOD(look_up),
    METHOD(wrap),
    METHOD(has_key),
    METHOD(has_first),
    METHOD(keep_constant),
    METHOD(keep_either),
    METHOD(keep_parameter),
    METHOD(keep_made_here),
    METHOD(keep_true),
    METHOD(raise_error),
    METHOD(lose_method),
    METHOD(lose_in_subprocess),
    METHOD(lose_after_fork),
    METHOD(lose_after_spawn),
    METHOD(lose_in_pool),
    METHOD(first),
    METHOD(last),
    METHOD(bare_none),
    METHOD(release),
    METHOD(steal),
    METHOD(release_twice),
    METHOD(fatal),
    METHOD(make),
    METHOD(identity),
    METHOD(pair),
    METHOD(record),
    METHOD(pop),
    {NULL},
};
static PyMethodDef box_methods[] = {{"put", box_put, METH_O}, {"overwrite", box_overwrite, METH_O}, {NULL}};
static PyMethodDef forgetful_methods[] = {{"put", forgetful_put, METH_O}, {NULL}};
static PyGetSetDef getters[] = {{"borrowed", borrowed_item}, {NULL}};

static int add_type(PyObject* module, const char* name, destructor dealloc, PyMethodDef* methods) {
  PyType_Slot slots[] = {{Py_tp_dealloc, dealloc}, {Py_tp_methods, methods}, {Py_tp_getset, getters}, {0}};
  PyType_Spec spec = {name, sizeof(Box), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
  return PyModule_AddObject(module, strrchr(name, '.') + 1, PyType_FromSpec(&spec));
}

PyMODINIT_FUNC PyInit_counts(void) {
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "counts", NULL, -1, functions};
  PyObject* module = PyModule_Create(&definition);
  error = PyErr_NewException("planted.counts.Error", NULL, NULL);
  log_of_calls = PyList_New(0);
  for (int i = 0; i < 1000; i++) PyList_Append(log_of_calls, Py_None);  // which leaves spare slots
  PyModule_AddObjectRef(module, "Error", error);
  add_type(module, "planted.counts.Box", box_dealloc, box_methods);
  add_type(module, "planted.counts.Forgetful", forgetful_dealloc, forgetful_methods);
  add_type(module, "planted.counts.Careless", careless_dealloc, box_methods);
  add_type(module, "planted.counts.Hasty", hasty_dealloc, box_methods);
  return module;
}
