#define _GNU_SOURCE
#include "traces.h"

#include <pthread.h>
#include <unwind.h>

#include "greenlets.h"
#include "interpreter.h"

enum { kNameSlots = 1 << 16, kNameBytes = 1 << 24 };

THREAD_LOCAL int is_unwinding;

typedef struct {
  uint64_t hash;
  const char* text;
} Name;

static Name* names;
static char* pool;
static size_t name_count, pool_used;
static char busy;

static uint32_t code_point(Text text, size_t at) {
  if (text.width == 1) return ((const uint8_t*)text.data)[at];
  return text.width == 2 ? ((const uint16_t*)text.data)[at] : ((const uint32_t*)text.data)[at];
}

char* encode_character(char* out, Text text, size_t at) {
  uint32_t point = code_point(text, at);
  int is_escaped_byte = point >= 0xDC80 && point <= 0xDCFF;  // from a file name that is not UTF-8
  if (point < 0x80 || is_escaped_byte) {
    *out++ = (char)point;
    return out;
  }
  int more = 1 + (point >= 0x800) + (point >= 0x10000);
  *out++ = (char)(0xFF80 >> more | point >> 6 * more);
  while (more--) *out++ = (char)(0x80 | (point >> 6 * more & 0x3F));
  return out;
}

static const char* intern(Text text) {
  uint64_t hash = 0xCBF29CE484222325ull;
  for (size_t i = 0; i < text.length; i++) hash = (hash ^ code_point(text, i)) * 0x100000001B3ull;
  if (!names || !pool) return "?";
  spin_lock(&busy);
  size_t slot = hash % kNameSlots;
  while (names[slot].text && names[slot].hash != hash) slot = (slot + 1) % kNameSlots;
  if (!names[slot].text && name_count < kNameSlots / 2 && pool_used + 4 * text.length < kNameBytes) {
    char* end = pool + pool_used;
    names[slot] = (Name){hash, end};
    for (size_t i = 0; i < text.length; i++) end = encode_character(end, text, i);
    pool_used = (size_t)(end - pool) + 1;
    name_count++;
  }
  const char* found = names[slot].text;
  spin_unlock(&busy);
  return found ? found : "?";
}

void take_python_trace(Trace* trace) {
  PythonFrame frames[kPythonFrames];
  trace->native_count = 0;
  trace->python_count = python_frames(frames, kPythonFrames);
  for (int i = 0; i < trace->python_count; i++) {
    trace->python[i].file = intern(frames[i].file);
    trace->python[i].function = intern(frames[i].function);
    trace->python[i].line = frames[i].line;
  }
}

typedef struct {
  Trace* trace;
  uintptr_t awaited;
} Walk;

static _Unwind_Reason_Code add_frame(struct _Unwind_Context* context, void* data) {
  Walk* walk = data;
  uintptr_t address = _Unwind_GetIP(context);
  if (address == walk->awaited) walk->awaited = 0;
  if (address && !walk->awaited) walk->trace->native[walk->trace->native_count++] = address;
  return walk->trace->native_count < kNativeFrames && !is_greenlet_code(address) ? _URC_NO_REASON : _URC_END_OF_STACK;
}

// The sanitizer's own unwinder follows frame pointers, which a stock interpreter does not keep.
void take_trace(Trace* trace, uintptr_t first) {
  Walk walk = {trace, first};
  is_unwinding = 1;
  take_python_trace(trace);
  _Unwind_Backtrace(add_frame, &walk);
  is_unwinding = 0;
}

static void after_fork(void) { spin_unlock(&busy); }

void traces_start(void) {
  Trace trace;
  names = map_hidden(kNameSlots * sizeof(Name));
  pool = map_hidden(kNameBytes);
  take_trace(&trace, 0);  // the unwinder sets itself up on first use
  pthread_atfork(NULL, NULL, after_fork);
}
