#include "../methods.h"
// Python.h has to come first.
#include "history.h"

static int read_target(PyObject* tuple, Target* target) {
  Birth* birth = &target->birth;
  int is_read = PyArg_ParseTuple(tuple, "k(III)Ip", &target->object, &birth->place, &birth->size, &birth->ordinal,
                                 &target->offset, &target->expects_free);
  target->may_shrink = is_read && PY_VERSION_HEX >= 0x030D0000 && target->offset == 4 * sizeof(void*);
  return is_read;
}

static PyObject* start_history(PyObject* module, PyObject* args) {
  PyObject *wanted, *ranges;
  static Range code[kRangeLimit];
  Range interpreter;
  Target targets[kTargetLimit];
  if (!PyArg_ParseTuple(args, "O!O!(kk)", &PyList_Type, &wanted, &PyList_Type, &ranges, &interpreter.start,
                        &interpreter.end)) {
    return NULL;
  }
  Py_ssize_t count = Py_MIN(PyList_GET_SIZE(wanted), kTargetLimit);
  Py_ssize_t range_count = Py_MIN(PyList_GET_SIZE(ranges), kRangeLimit);
  for (Py_ssize_t i = 0; i < count; i++) {
    if (!read_target(PyList_GET_ITEM(wanted, i), &targets[i])) return NULL;
  }
  for (Py_ssize_t i = 0; i < range_count; i++) {
    if (!PyArg_ParseTuple(PyList_GET_ITEM(ranges, i), "kk", &code[i].start, &code[i].end)) return NULL;
  }
  history_start(targets, (int)count, code, (size_t)range_count, interpreter);
  Py_RETURN_NONE;
}

static PyObject* stop_history(PyObject* module, PyObject* unused) {
  History history = history_stop();
  PyObject* list = PyList_New(0);
  for (const Event* event = history.events; event < history.events + history.count; event++) {
    list = append(list, Py_BuildValue("iiiiikN", event->kind, event->target, event->change, event->is_returned,
                                      event->holders, event->function, trace_as_lists(&event->trace)));
  }
  return Py_BuildValue("Nii", list, history.has_watchpoints, history.is_whole);
}

static PyObject* interpreter_address(PyObject* module, PyObject* unused) {
  return PyLong_FromSize_t((uintptr_t)PyBaseObject_Type.tp_getattro);
}

PyMethodDef history_methods[] = {
    {"start_history", start_history, METH_VARARGS, "Watch these targets, this code, and calls from this range."},
    {"stop_history", stop_history, METH_NOARGS, "The events; whether it had watchpoints, and is whole."},
    {"interpreter_address", interpreter_address, METH_NOARGS, "An address in the interpreter's code."},
    {NULL},
};
