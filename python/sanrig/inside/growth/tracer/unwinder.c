#define _GNU_SOURCE
#include "unwinder.h"

#include <dlfcn.h>
#include <setjmp.h>
#include <unwind.h>

#include "../../leaks/helper/greenlets.h"
#include "table.h"

typedef struct {
  uintptr_t* addresses;
  int count, limit;
  uintptr_t caller;
  jmp_buf way_out;
} Walk;

static THREAD_LOCAL Walk* current;

// The unwinder looks up each return address here. Where no module has it, it would read the code at that address.
EXPORT const void* _Unwind_Find_FDE(void* address, void* bases) {
  static const void* (*find)(void*, void*);
  if (!find) find = dlsym(RTLD_NEXT, "_Unwind_Find_FDE");
  const void* entry = find ? find(address, bases) : NULL;
  if (!entry && current) _longjmp(current->way_out, 1);
  return entry;
}

static _Unwind_Reason_Code add_frame(struct _Unwind_Context* context, void* data) {
  Walk* walk = data;
  uintptr_t address = _Unwind_GetIP(context);
  if (address && address == walk->caller) walk->count = 0;  // the frames so far are this library's
  if (address) walk->addresses[walk->count++] = address;
  return walk->count < walk->limit && !is_greenlet_code(address) ? _URC_NO_REASON : _URC_END_OF_STACK;
}

int walk_stack(uintptr_t* addresses, int limit, void* caller) {
  Walk walk = {addresses, 0, limit, (uintptr_t)caller};
  current = &walk;
  if (!_setjmp(walk.way_out)) _Unwind_Backtrace(add_frame, &walk);
  current = NULL;
  return walk.count;
}
