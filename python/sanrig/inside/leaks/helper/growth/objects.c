// Shows the tracer each object of Python's own allocator, and the Python line. `leaks/tracing.py` wraps it.
#include "../methods.h"
// Python.h has to come first.
#include <dlfcn.h>

#include "../free_lists.h"
#include "../hooks.h"
#include "../interpreter.h"
#include "tracer.h"

#define CALLER __builtin_return_address(0)

enum { kBufferWords = 16 };  // of an object, that are searched for pointers to its buffers

static PyMemAllocatorEx for_memory, for_objects;
static PyObjectArenaAllocator for_arenas;
static PyObject* on_request;

static void* allocate(void* context, size_t size) {
  PyMemAllocatorEx* real = context;
  void* block = real->malloc(real->ctx, size);
  has_allocated = 1;
  return tracer->note_block(block, size, CALLER, running_instruction());
}

static void* allocate_zeroed(void* context, size_t count, size_t size) {
  PyMemAllocatorEx* real = context;
  void* block = real->calloc(real->ctx, count, size);
  return tracer->note_block(block, count * size, CALLER, running_instruction());
}

static void* reallocate(void* context, void* old, size_t size) {
  PyMemAllocatorEx* real = context;
  tracer->forget_block(old);
  void* block = real->realloc(real->ctx, old, size);
  tracer->forget_block(block);  // if it is large, malloc has seen it too
  return tracer->note_block(block, size, CALLER, running_instruction());
}

static void release(void* context, void* block) {
  PyMemAllocatorEx* real = context;
  tracer->forget_block(block);
  real->free(real->ctx, block);
}

// The objects in an arena are counted, so the arena must not be.
static void* allocate_arena(void* context, size_t size) {
  tracer->pause(1);
  void* arena = for_arenas.alloc(context, size);
  tracer->pause(-1);
  return arena;
}

static void wrap(PyMemAllocatorDomain domain, PyMemAllocatorEx* real) {
  PyMem_GetAllocator(domain, real);
  PyMem_SetAllocator(domain, &(PyMemAllocatorEx){real, allocate, allocate_zeroed, reallocate, release});
}

static void encode(char* out, size_t size, Text text) {
  char* end = out + size - 5;
  for (size_t i = 0; i < text.length && out < end; i++) out = encode_character(out, text, i);
  *out = 0;
}

static int python_lines(PythonLine* lines, int limit) {
  PythonFrame frames[kMostPythonLines];
  int count = python_frames(frames, limit);
  for (int i = 0; i < count; i++) {
    encode(lines[i].file, sizeof lines[i].file, frames[i].file);
    encode(lines[i].function, sizeof lines[i].function, frames[i].function);
    lines[i].line = frames[i].line;
  }
  return count;
}

// An exception here would surface in the program's own code.
static int answer(void* wants_holders) {
  tracer->pause(1);
  PyObject* result = PyObject_CallOneArg(on_request, wants_holders ? Py_True : Py_False);
  tracer->pause(-1);
  Py_XDECREF(result);
  if (!result && !PyErr_ExceptionMatches(PyExc_Exception)) return -1;  // such as KeyboardInterrupt
  PyErr_Clear();
  return 0;
}

static void schedule(int wants_holders) { Py_AddPendingCall(answer, wants_holders ? &on_request : NULL); }

static PyObject* start_tracing(PyObject* module, PyObject* args) {
  static const PythonHooks hooks = {python_place, python_instruction, python_lines, schedule};
  int wraps_allocator;
  if (!PyArg_ParseTuple(args, "Op", &on_request, &wraps_allocator)) return NULL;
  Py_INCREF(on_request);
  const Tracer* (*find)(void) = dlsym(RTLD_DEFAULT, "sanrig_tracer");
  if (!find || !(tracer = find())) Py_RETURN_FALSE;
  if (wraps_allocator) {
    wrap(PYMEM_DOMAIN_MEM, &for_memory);
    wrap(PYMEM_DOMAIN_OBJ, &for_objects);
    PyObject_GetArenaAllocator(&for_arenas);
    PyObject_SetArenaAllocator(&(PyObjectArenaAllocator){for_arenas.ctx, allocate_arena, for_arenas.free});
    current_tag = 1;  // a recycled object would count at the line that made the one before it
    watch_free_lists();
    empty_free_lists();
  }
  tracer->set_hooks(&hooks);
  Py_RETURN_TRUE;
}

static PyObject* stop_tracing(PyObject* module, PyObject* unused) {
  tracer->set_hooks(NULL);
  Py_RETURN_NONE;
}

// In C, because a Python frame here would shift the stack level of warnings.
static PyObject* call_paused(PyObject* module, PyObject* const* args, Py_ssize_t count) {
  tracer->pause(1);
  PyObject* result = PyObject_Vectorcall(args[0], args + 1, (size_t)count - 1, NULL);
  tracer->pause(-1);
  return result;
}

static PyObject* restart_timeline(PyObject* module, PyObject* unused) {
  tracer->restart_timeline();
  Py_RETURN_NONE;
}

static PyObject* end_timeline(PyObject* module, PyObject* unused) {
  tracer->end_timeline();
  Py_RETURN_NONE;
}

static PyObject* find_holders(PyObject* module, PyObject* unused) {
  tracer->find_holders();
  Py_RETURN_NONE;
}

static PyObject* table_memory(PyObject* module, PyObject* unused) {
  size_t size;
  char* table = tracer->table(&size);
  if (!table) return PyErr_Format(PyExc_OSError, "this process has no table");
  return PyMemoryView_FromMemory(table, (Py_ssize_t)size, PyBUF_WRITE);
}

static PyObject* site_of_block(PyObject* module, PyObject* address) {
  return PyLong_FromLong(tracer->site_of((uintptr_t)PyLong_AsVoidPtr(address)));
}

// Up to four words of the collector's come before an object.
static uint32_t site_of_object(PyObject* object) {
  size_t most = PyObject_IS_GC(object) ? 4 : 0;
  for (size_t words = 0; words <= most; words += 2) {
    uint32_t site = tracer->site_of((uintptr_t)object - words * sizeof(void*));
    if (site) return site;
  }
  return 0;
}

static PyObject* with_site(PyObject* list, uint32_t site) { return site ? append(list, PyLong_FromLong(site)) : list; }

static PyObject* sites_of(PyObject* module, PyObject* object) {
  PyObject* list = append(PyList_New(0), PyLong_FromLong(site_of_object(object)));
  uintptr_t* words = (uintptr_t*)object;
  size_t count = (size_t)Py_TYPE(object)->tp_basicsize / sizeof *words;
  int has_buffers = !PyUnicode_Check(object) && !PyType_Check(object) && !Py_TYPE(object)->tp_itemsize;
  for (size_t i = 2; has_buffers && i < count && i < kBufferWords; i++)
    list = with_site(list, tracer->site_of(words[i]));
  // In CPython 3.11, an instance's attributes lie in a block of their own, behind a prefix of a few words.
  if (PY_MINOR_VERSION == 11 && PyObject_IS_GC(object) && tracer->site_of((uintptr_t)(words - 4))) {
    for (size_t prefix = 1; prefix <= 4; prefix++)
      list = with_site(list, tracer->site_of(words[-4] - prefix * sizeof *words));
  }
  return list;
}

PyMethodDef growth_methods[] = {
    {"start_tracing", start_tracing, METH_VARARGS,
     "Start tracing objects and lines. False if this process has no tracer."},
    {"stop_tracing", stop_tracing, METH_NOARGS, "Stop reading the interpreter's frames, before it shuts down."},
    {"call_paused", (PyCFunction)(void (*)(void))call_paused, METH_FASTCALL, "Call a function, and count nothing."},
    {"restart_timeline", restart_timeline, METH_NOARGS, "The program's own work starts here."},
    {"end_timeline", end_timeline, METH_NOARGS, "The program's own work ends here."},
    {"find_holders", find_holders, METH_NOARGS, "Search native code's global variables for holders."},
    {"table_memory", table_memory, METH_NOARGS, "A view of this process's table."},
    {"site_of_block", site_of_block, METH_O, "The site of the block at an address, or 0."},
    {"sites_of", sites_of, METH_O, "An object's site or 0, then those of its buffers, such as a list's items."},
    {NULL},
};
