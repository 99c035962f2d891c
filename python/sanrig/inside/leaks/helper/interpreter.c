#include <patchlevel.h>

#if PY_VERSION_HEX < 0x03100000 && !defined(SANRIG_PUBLIC_API_ONLY)
#define VERSION PY_MINOR_VERSION
#define Py_BUILD_CORE_MODULE
#else
#define VERSION 0
#endif

#include <Python.h>
#if VERSION >= 14
#include <internal/pycore_freelist.h>
#include <internal/pycore_interpframe.h>
#elif VERSION >= 11
#include <internal/pycore_frame.h>
#else
#include <frameobject.h>
#endif

#include "interpreter.h"

#if VERSION >= 11
typedef _PyInterpreterFrame Frame;
#else
typedef PyFrameObject Frame;
#endif

static inline Frame* complete(Frame* frame) {
#if VERSION >= 11
  while (frame && _PyFrame_IsIncomplete(frame)) frame = frame->previous;
#endif
  return frame;
}

static inline Frame* innermost(PyThreadState* thread) {
  if (!thread) return NULL;
#if VERSION >= 13
  return complete(thread->current_frame);
#elif VERSION >= 11
  return complete(thread->cframe->current_frame);
#elif VERSION
  return thread->frame;
#else
  return NULL;
#endif
}

static Frame* caller_of(Frame* frame) {
#if VERSION >= 11
  return complete(frame->previous);
#elif VERSION
  return frame->f_back;
#else
  return NULL;
#endif
}

static inline PyCodeObject* code_of(Frame* frame) {
#if VERSION >= 13
  return _PyFrame_GetCode(frame);
#elif VERSION
  return frame->f_code;
#else
  return NULL;
#endif
}

static inline int offset_of(Frame* frame) {
#if VERSION >= 11
  return _PyInterpreterFrame_LASTI(frame) * (int)sizeof(_Py_CODEUNIT);
#elif VERSION
  return frame->f_lasti * (int)sizeof(_Py_CODEUNIT);
#else
  return 0;
#endif
}

static Text text_of(PyObject* string) {
  return (Text){PyUnicode_DATA(string), (int)PyUnicode_KIND(string), (size_t)PyUnicode_GET_LENGTH(string)};
}

int knows_interpreter(void) { return VERSION != 0; }

int python_frames(PythonFrame* frames, int limit) {
  int count = 0;
  for (Frame* frame = innermost(PyGILState_GetThisThreadState()); frame && count < limit; frame = caller_of(frame)) {
    PyCodeObject* code = code_of(frame);
    int line = PyCode_Addr2Line(code, offset_of(frame));
    frames[count++] = (PythonFrame){text_of(code->co_filename), text_of(code->co_name), line};
  }
  return count;
}

static inline uint64_t instruction_in(Frame* frame) {
  if (!frame) return 0;
  PyCodeObject* code = code_of(frame);
  uint64_t key = (uintptr_t)code ^ (uint64_t)offset_of(frame) << 47 ^ (uint64_t)code->co_firstlineno;
  key *= 0x9E3779B97F4A7C15ull;
  return key ^ key >> 29;
}

uint64_t python_instruction(void) { return instruction_in(innermost(PyGILState_GetThisThreadState())); }

uint64_t running_instruction(void) { return instruction_in(innermost(_PyThreadState_UncheckedGet())); }

// By line, because the instruction that makes a call changes as the interpreter specializes it.
uint32_t python_place(void) {
  static uint64_t cache[1 << 12];  // the upper half checks the key, and the lower half is the place
  Frame* frame = innermost(PyGILState_GetThisThreadState());
  if (!frame) return 0;
  PyCodeObject* code = code_of(frame);
  uint64_t key = instruction_in(frame), *slot = &cache[key >> 52];
  uint64_t cached = __atomic_load_n(slot, __ATOMIC_RELAXED);
  if (cached >> 32 == (uint32_t)key && (uint32_t)cached) return (uint32_t)cached;
  uint32_t place = (uint32_t)PyCode_Addr2Line(code, offset_of(frame));
  place = place * 7919 + (uint32_t)code->co_firstlineno;
  place = place * 7919 + (uint32_t)PyUnicode_GET_LENGTH(code->co_filename);
  place = (place * 7919 + (uint32_t)PyUnicode_GET_LENGTH(code->co_name)) | 1u << 31;
  __atomic_store_n(slot, key << 32 | place, __ATOMIC_RELAXED);
  return place;
}

void for_frame_stacks(void (*visit)(const void*, size_t)) {
#if PY_VERSION_HEX >= 0x030B0000
  PyThreadState* thread = PyInterpreterState_ThreadHead(PyInterpreterState_Main());
  for (; thread; thread = PyThreadState_Next(thread)) {
    for (_PyStackChunk* chunk = thread->datastack_chunk; chunk; chunk = chunk->previous) {
      PyObject** top = chunk == thread->datastack_chunk ? thread->datastack_top : chunk->data + chunk->top;
      if (top > chunk->data) visit(chunk->data, (size_t)(top - chunk->data) * sizeof(PyObject*));
    }
  }
#endif
}

// A size of -1 is how the interpreter closes a list as it shuts down.
int close_free_lists(void) {
#if VERSION >= 14 && !defined(Py_GIL_DISABLED)
  if (Py_Version != PY_VERSION_HEX) return 0;  // the lists may lie elsewhere in another patch release
  int was_enabled = PyGC_Enable();
  PyGC_Collect();  // empties them
  if (!was_enabled) PyGC_Disable();
  struct _Py_freelist* lists = (struct _Py_freelist*)&PyInterpreterState_Get()->object_state.freelists;
  for (size_t i = 0; i < sizeof(struct _Py_freelists) / sizeof *lists; i++) lists[i].size = -1;
  return 1;
#else
  return 0;
#endif
}
