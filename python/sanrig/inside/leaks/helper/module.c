// The Python module `_sanrig_leaks`, which heap.py wraps. It is built without instrumentation.
#include "methods.h"
// Python.h has to come first.
#include <dlfcn.h>
#include <link.h>

#include "fatal_errors.h"
#include "free_lists.h"
#include "hooks.h"
#include "interpreter.h"
#include "lsan.h"
#include "references/freed_objects.h"
#include "sampling.h"

// The sanitizer's functions are weak in all these files, because a hunt for growth runs without one.
__attribute__((weak)) void __sanitizer_set_report_path(const char* path);

static PyObject* install(PyObject* module, PyObject* output) {
  if (!hooks_install()) return PyErr_Format(PyExc_OSError, "the sanitizer takes no more allocation hooks");
#ifndef Py_GIL_DISABLED
  has_allocated = 0;
  PyObject_Free(PyObject_Malloc(1));
  if (!has_allocated) return PyErr_Format(PyExc_OSError, "this interpreter ignores PYTHONMALLOC=malloc");
  freed_objects_start();
#endif
  keep_fatal_errors((int)PyLong_AsLong(output));
  return Py_BuildValue("ii", knows_interpreter(), watch_free_lists());
}

static PyObject* set_tag(PyObject* module, PyObject* args) {
  unsigned tag;
  int is_traced;
  if (!PyArg_ParseTuple(args, "Ip", &tag, &is_traced)) return NULL;
  if (tag) empty_free_lists();
  tracing = is_traced;
  current_tag = tag;
  Py_RETURN_NONE;
}

static void notify(PyObject* listener, PyObject* has_ended) {
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  Py_XDECREF(PyObject_CallOneArg(listener, has_ended));
  PyErr_Restore(type, value, traceback);
}

// In C, because a Python frame here would shift the stack level of warnings.
static PyObject* call_untagged(PyObject* module, PyObject* const* args, Py_ssize_t count) {
  uint32_t tag = current_tag;
  current_tag = 0;
  if (tag) notify(args[0], Py_False);
  PyObject* result = PyObject_Vectorcall(args[1], args + 2, (size_t)count - 2, NULL);
  if (tag) {
    notify(args[0], Py_True);
    empty_free_lists();
    current_tag = tag;
  }
  return result;
}

static PyObject* check(PyObject* module, PyObject* args) {
  const char *report, *afterwards;
  if (!PyArg_ParseTuple(args, "yy", &report, &afterwards)) return NULL;
  if (tags_overflowed()) return PyErr_NoMemory();
  __sanitizer_set_report_path(report);
  int found = check_for_leaks();
  __sanitizer_set_report_path(afterwards);
  return found < 0 ? NULL : PyBool_FromLong(found);
}

static PyObject* scan_too(PyObject* module, PyObject* args) {
  unsigned long start, end;
  if (!PyArg_ParseTuple(args, "kk", &start, &end)) return NULL;
  add_roots((char*)start, (char*)end);
  Py_RETURN_NONE;
}

static Entry find(PyObject* address, Trace* trace) { return tags_find((uintptr_t)PyLong_AsVoidPtr(address), trace); }

static PyObject* entry_as_tuple(Entry entry) {
  Birth birth = entry.birth;
  return Py_BuildValue("knII(III)i", entry.address, entry.size, entry.tag, entry.serial, birth.place, birth.size,
                       birth.ordinal, entry.trace != NULL);
}

static PyObject* entry(PyObject* module, PyObject* address) { return entry_as_tuple(find(address, NULL)); }

static PyObject* tag_of_object(PyObject* module, PyObject* object) {
  return PyLong_FromLong(tags_find_object((uintptr_t)object).tag);
}

static PyObject* serial(PyObject* module, PyObject* unused) { return PyLong_FromUnsignedLong(tags_serial()); }

static PyObject* decode(const char* text) { return PyUnicode_DecodeUTF8(text, strlen(text), "surrogateescape"); }

PyObject* trace_as_lists(const Trace* trace) {
  PyObject *native = PyList_New(0), *python = PyList_New(0);
  for (int i = 0; i < trace->native_count; i++) native = append(native, PyLong_FromSize_t(trace->native[i]));
  for (int i = 0; i < trace->python_count; i++) {
    PyObject *file = decode(trace->python[i].file), *function = decode(trace->python[i].function);
    python = append(python, Py_BuildValue("NiN", file, trace->python[i].line, function));
  }
  return Py_BuildValue("NN", native, python);
}

static PyObject* trace(PyObject* module, PyObject* address) {
  Trace found = {0};
  find(address, &found);
  return trace_as_lists(&found);
}

// By hand, because the sanitizer's memcpy would object to the unused part of a vector.
static PyObject* read_block(PyObject* module, PyObject* args) {
  PyObject* address;
  Py_ssize_t size;
  int is_tagged;
  if (!PyArg_ParseTuple(args, "Onp", &address, &size, &is_tagged)) return NULL;
  const volatile char* block = PyLong_AsVoidPtr(address);
  if (is_tagged && find(address, NULL).size < (size_t)size) size = 0;  // it has been freed
  PyObject* copy = PyBytes_FromStringAndSize(NULL, size);
  for (Py_ssize_t i = 0; copy && i < size; i++) PyBytes_AS_STRING(copy)[i] = block[i];
  return copy;
}

static PyObject* locate(PyObject* module, PyObject* number) {
  void* address = PyLong_AsVoidPtr(number);
  Dl_info info;
  struct link_map* map;
  if (!dladdr1(address, &info, (void**)&map, RTLD_DL_LINKMAP)) return Py_BuildValue("si", "", 0);
  PyObject* path = PyUnicode_DecodeFSDefault(map->l_name[0] ? map->l_name : info.dli_fname);
  return Py_BuildValue("NN", path, PyLong_FromSize_t((uintptr_t)address - map->l_addr));
}

static PyObject* begin_run(PyObject* module, PyObject* unused) {
  sampling_begin_run();
  Py_RETURN_NONE;
}

static PyObject* allow_stacks(PyObject* module, PyObject* args) {
  int each, total;
  if (!PyArg_ParseTuple(args, "ii", &each, &total)) return NULL;
  sampling_allow((uint32_t)each, total);
  Py_RETURN_NONE;
}

static PyObject* want_stack(PyObject* module, PyObject* args) {
  Entry like = {0};
  if (!PyArg_ParseTuple(args, "III", &like.birth.place, &like.birth.size, &like.birth.ordinal)) return NULL;
  sampling_want(&like, NULL);
  Py_RETURN_NONE;
}

static PyObject* want_survivors(PyObject* module, PyObject* after) {
  tags_visit((uint32_t)PyLong_AsUnsignedLong(after), sampling_want, NULL);
  Py_RETURN_NONE;
}

static PyObject* want_none(PyObject* module, PyObject* unused) {
  sampling_forget();
  Py_RETURN_NONE;
}

static PyObject* frame_visitor(PyObject* module, PyObject* unused) {
  return PyLong_FromSize_t((size_t)for_frame_stacks);
}

static PyMethodDef methods[] = {
    {"install", install, METH_O, "Watch malloc and free. Whether frames can be read, and free lists are in hand."},
    {"set_tag", set_tag, METH_VARARGS, "Tag the blocks from now on, with or without their births."},
    {"call_untagged", (PyCFunction)(void (*)(void))call_untagged, METH_FASTCALL, "Tell a listener, call with tag 0."},
    {"check", check, METH_VARARGS, "Run LSan into one log, then switch to another. True if it found leaks."},
    {"scan_too", scan_too, METH_VARARGS, "Have LSan search a mapping for pointers."},
    {"entry", entry, METH_O, "A block's address, size, tag, serial and birth, and whether it has a trace."},
    {"tag_of_object", tag_of_object, METH_O, "The tag of an object's block."},
    {"serial", serial, METH_NOARGS, "The serial of the latest block."},
    {"trace", trace, METH_O, "A block's return addresses and Python frames."},
    {"read", read_block, METH_VARARGS, "The first bytes of a block that is lost or tagged."},
    {"locate", locate, METH_O, "The module and offset of a code address."},
    {"begin_run", begin_run, METH_NOARGS, "Count births from zero again."},
    {"allow_stacks", allow_stacks, METH_VARARGS, "Take so many stacks for each line and size, and in all."},
    {"want_stack", want_stack, METH_VARARGS, "Take the stack of the block with this birth."},
    {"want_survivors", want_survivors, METH_O, "The same for each live block after this serial."},
    {"want_none", want_none, METH_NOARGS, "Forget which stacks were wanted."},
    {"frame_visitor", frame_visitor, METH_NOARGS, "The address of for_frame_stacks, for another library's checks."},
    {NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_sanrig_leaks", NULL, -1, methods};

__attribute__((visibility("default"))) PyObject* PyInit__sanrig_leaks(void) {
  PyObject* module = PyModule_Create(&definition);
  if (!module) return NULL;
#ifdef Py_GIL_DISABLED
  PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
  if (PyModule_AddFunctions(module, count_methods) || PyModule_AddFunctions(module, history_methods) ||
      PyModule_AddFunctions(module, growth_methods)) {
    Py_CLEAR(module);
  }
  return module;
}
