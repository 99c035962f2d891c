// Reference counts of objects that are not kept alive, and the pointers that account for them.
#include "../methods.h"
// Python.h has to come first.
#include <fcntl.h>

#include "../tags.h"
#include "freed_objects.h"

enum { kImmortal = 1 << 29, kMargin = 1 << 24, kLargestWatched = 1 << 16, kChunkPages = 256 };
enum { kMostGathered = 1 << 21 };

__attribute__((weak)) int __asan_address_is_poisoned(const volatile void* address);

// The addresses are inverted, so that neither LSan nor a search for holders takes them for references.
typedef struct {
  uintptr_t object, type;
  Py_ssize_t count;
} Watched;

static int is_freed(const volatile void* address) {
  return __asan_address_is_poisoned && __asan_address_is_poisoned(address);
}

// Zero once it is gone. Only a large block is unmapped when it is freed, and no such object is watched.
static Py_ssize_t count_now(const Watched* each) {
  PyObject* object = (PyObject*)~each->object;
  if (is_freed(object) || (uintptr_t)Py_TYPE(object) != ~each->type) return 0;
  return Py_REFCNT(object);
}

static int can_watch(PyObject* object) {
  PyTypeObject* type = Py_TYPE(object);
  Py_ssize_t size = type->tp_basicsize;
  if (PyUnicode_Check(object)) size += 4 * PyUnicode_GET_LENGTH(object);
  if (type->tp_itemsize && !PyType_Check(object)) {
    Py_ssize_t items = ((PyVarObject*)object)->ob_size;
    if (items > kLargestWatched || items < -kLargestWatched) return 0;
    size += type->tp_itemsize * (items < 0 ? -items : items);
  }
  return size < kLargestWatched && Py_REFCNT(object) < kImmortal;
}

static PyObject* watch(PyObject* module, PyObject* list) {
  if (!PyList_Check(list)) return PyErr_Format(PyExc_TypeError, "a list is needed");
  PyObject* buffer = PyByteArray_FromStringAndSize(NULL, PyList_GET_SIZE(list) * (Py_ssize_t)sizeof(Watched));
  if (!buffer) return NULL;
  Watched *first = (Watched*)PyByteArray_AS_STRING(buffer), *next = first;
  for (Py_ssize_t i = 0; i < PyList_GET_SIZE(list); i++) {
    PyObject* object = PyList_GET_ITEM(list, i);
    if (can_watch(object)) *next++ = (Watched){~(uintptr_t)object, ~(uintptr_t)Py_TYPE(object), Py_REFCNT(object)};
  }
  if (PyByteArray_Resize(buffer, (char*)next - (char*)first)) Py_CLEAR(buffer);
  return buffer;
}

typedef struct {
  PyObject* list;
  uintptr_t* seen;  // a hash set, which is never more than half full
  size_t count;
} Gathering;

static int gather(PyObject* object, void* data) {
  Gathering* all = data;
  if (PyObject_GC_IsTracked(object) || all->count == kMostGathered) return 0;
  size_t slot = ((uintptr_t)object >> 4) % (2 * kMostGathered);
  while (all->seen[slot] && all->seen[slot] != (uintptr_t)object) slot = (slot + 7919) % (2 * kMostGathered);
  if (all->seen[slot]) return 0;
  all->seen[slot] = (uintptr_t)object;
  all->count++;
  return PyList_Append(all->list, object);
}

static PyObject* add_untracked(PyObject* module, PyObject* list) {
  size_t bytes = 2 * kMostGathered * sizeof(uintptr_t);
  Gathering all = {list, map_hidden(bytes)};
  if (!all.seen) return PyErr_NoMemory();
  for (Py_ssize_t i = 0; i < PyList_Size(list) && !PyErr_Occurred(); i++) {
    PyObject* object = PyList_GET_ITEM(list, i);
    if (PyCode_Check(object)) gather(((PyCodeObject*)object)->co_consts, &all);
    if (PyObject_IS_GC(object) && Py_TYPE(object)->tp_traverse) Py_TYPE(object)->tp_traverse(object, gather, &all);
  }
  munmap(all.seen, bytes);
  return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject* skip_changes(PyObject* module, PyObject* buffer) {
  Watched* each = (Watched*)PyByteArray_AsString(buffer);
  for (Watched* end = each + (size_t)PyByteArray_Size(buffer) / sizeof(Watched); each < end; each++) {
    Py_ssize_t now = each->count ? count_now(each) : 0;
    each->count = now > 0 && now < kImmortal ? now : 0;
  }
  Py_RETURN_NONE;
}

// All the counts are read before an object is made, since that could change them.
static PyObject* changes(PyObject* module, PyObject* buffer) {
  Watched* all = (Watched*)PyByteArray_AsString(buffer);
  size_t count = (size_t)PyByteArray_Size(buffer) / sizeof(Watched);
  Py_ssize_t* now = PyMem_RawMalloc((count + 1) * sizeof *now);
  if (!now) return PyErr_NoMemory();
  for (size_t i = 0; i < count; i++) now[i] = all[i].count ? count_now(&all[i]) : 0;
  PyObject* list = PyList_New(0);
  for (size_t i = 0; i < count; i++) {
    if (now[i] >= kImmortal) all[i].count = now[i] = 0;  // as when a string is interned
    if (now[i] == all[i].count) continue;
    list = append(list, Py_BuildValue("kni", ~all[i].object, now[i] - all[i].count, now[i] > 0));
    all[i].count = now[i] > 0 ? now[i] : 0;
  }
  PyMem_RawFree(now);
  return list;
}

static PyObject* object_at(PyObject* module, PyObject* address) { return Py_NewRef(PyLong_AsVoidPtr(address)); }

static PyObject* add_count_margin(PyObject* module, PyObject* object) {
  if (Py_REFCNT(object) < kMargin / 2) Py_SET_REFCNT(object, Py_REFCNT(object) + kMargin);
  Py_RETURN_NONE;
}

typedef struct {
  uintptr_t* objects;  // inverted, and sorted by address
  Py_ssize_t *holders, count;
} Search;

static void search_words(Search* search, const volatile uintptr_t* words, size_t count, const uintptr_t* origin) {
  uintptr_t lowest = ~search->objects[0], highest = ~search->objects[search->count - 1];
  for (size_t i = 0; i < count; i++) {
    uintptr_t word = words[i];
    if (word < lowest || word > highest || (i && words[i - 1] == kFreedCount)) continue;
    Py_ssize_t low = 0, high = search->count - 1;
    while (low < high) {
      Py_ssize_t middle = (low + high) / 2;
      if (~search->objects[middle] < word) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    search->holders[low] += ~search->objects[low] == word && !is_freed(origin + i);
  }
}

static void search_block(const Entry* entry, void* search) {
  uintptr_t* words = (uintptr_t*)entry->address;
  search_words(search, words, entry->size / sizeof *words, words);
}

// Through /proc, because another thread may unmap the range meanwhile.
static void search_mapping(Search* search, int memory, uintptr_t start, uintptr_t end) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE), step = kChunkPages * page;
  unsigned char used[kChunkPages];
  uintptr_t* copy = map_hidden(step);
  for (; copy && start < end; start += step) {
    size_t size = end - start < step ? end - start : step;
    int is_used = 0;
    if (mincore((void*)start, size, used)) continue;
    for (size_t i = 0; i < size / page; i++) is_used |= used[i] & 1;
    ssize_t got = is_used ? pread(memory, copy, size, (off_t)start) : 0;
    if (got > 0) search_words(search, copy, (size_t)got / sizeof *copy, (uintptr_t*)start);
  }
  if (copy) munmap(copy, step);
}

static void search_mappings(Search* search, PyObject* mappings) {
  int memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
  for (Py_ssize_t i = 0; memory >= 0 && i < PyList_GET_SIZE(mappings); i++) {
    unsigned long start, end;
    if (PyArg_ParseTuple(PyList_GET_ITEM(mappings, i), "kk", &start, &end)) search_mapping(search, memory, start, end);
  }
  if (memory >= 0) close(memory);
}

static PyObject* holders(PyObject* module, PyObject* args) {
  PyObject *addresses, *where;
  if (!PyArg_ParseTuple(args, "O!O", &PyList_Type, &addresses, &where)) return NULL;
  Py_ssize_t count = PyList_GET_SIZE(addresses);
  uintptr_t* memory = PyMem_RawCalloc(2 * (size_t)count + 1, sizeof *memory);
  if (!memory) return PyErr_NoMemory();
  Search search = {memory, (Py_ssize_t*)memory + count, count};
  for (Py_ssize_t i = 0; i < count; i++) memory[i] = ~(uintptr_t)PyLong_AsVoidPtr(PyList_GET_ITEM(addresses, i));
  if (count && PyList_Check(where)) {
    search_mappings(&search, where);
  } else if (count) {
    tags_visit((uint32_t)PyLong_AsUnsignedLong(where), search_block, &search);
  }
  PyObject* list = PyErr_Occurred() ? NULL : PyList_New(0);
  for (Py_ssize_t i = 0; i < count; i++) list = append(list, PyLong_FromSsize_t(search.holders[i]));
  PyMem_RawFree(memory);
  return list;
}

static PyObject* freed_instances(PyObject* module, PyObject* type) {
  return PyLong_FromSize_t(freed_objects_count_of(PyLong_AsVoidPtr(type)));
}

static PyObject* over_released(PyObject* module, PyObject* unused) {
  OverReleased found[kOverReleasedLimit];
  int count = freed_objects_check(found);
  PyObject* list = PyList_New(0);
  for (OverReleased* each = found; each < found + count; each++) {
    Birth birth = each->birth;
    list = append(list, Py_BuildValue("(III)Iy", birth.place, birth.size, birth.ordinal, each->offset, each->type));
  }
  return list;
}

static PyObject* slots_of(PyObject* module, PyObject* object) {
  if (!PyType_Check(object)) return PyErr_Format(PyExc_TypeError, "a type is needed");
  PyTypeObject* type = (PyTypeObject*)object;
  return Py_BuildValue("kk", (uintptr_t)type->tp_dealloc, (uintptr_t)type->tp_new);
}

PyMethodDef count_methods[] = {
    {"watch", watch, METH_O, "A buffer with the counts of these objects, which it does not keep alive."},
    {"changes", changes, METH_O, "Update such a buffer. Each moved object's address and change, and if it lives."},
    {"skip_changes", skip_changes, METH_O, "Only update it."},
    {"add_untracked", add_untracked, METH_O, "Extend a list of tracked objects by the others that they lead to."},
    {"object_at", object_at, METH_O, "The object at an address."},
    {"add_count_margin", add_count_margin, METH_O, "Raise a count so far that no bug brings it down to zero."},
    {"holders", holders, METH_VARARGS, "Pointers to each sorted address, in the blocks after a serial or in mappings."},
    {"freed_instances", freed_instances, METH_O, "Those of the type at an address, since the first call."},
    {"over_released", over_released, METH_NOARGS,
     "The birth, offset and type of objects released after they were freed."},
    {"slots_of", slots_of, METH_O, "The addresses of a type's tp_dealloc and tp_new."},
    {NULL},
};
