// The functions that `free_threading.c` wraps. `build/injection/linked.py` reads their names from here.
// clang-format off

// Locks
LOCKS(PyMutex_Lock) UNLOCKS(PyMutex_Unlock) BEGINS(PyCriticalSection_Begin) BEGINS(PyCriticalSection_BeginMutex)
ENDS(PyCriticalSection_End) BEGINS_TWO(PyCriticalSection2_Begin) BEGINS_TWO(PyCriticalSection2_BeginMutex)
ENDS_TWO(PyCriticalSection2_End) ORDERS(PyThread_acquire_lock) ORDERS(PyThread_acquire_lock_timed)
ORDERS(PyThread_release_lock)

// A thread that leaves the interpreter gives up its critical sections.
ORDERS(PyEval_SaveThread) ORDERS(PyEval_AcquireThread) ORDERS(PyEval_ReleaseThread) ORDERS(PyGILState_Ensure)
ORDERS(PyGILState_Release) ORDERS(PyErr_CheckSignals)

// Whoever drops the last reference frees the object.
ORDERS(_Py_DecRefShared) ORDERS(_Py_DecRefSharedDebug) ORDERS(_Py_MergeZeroLocalRefcount) ORDERS(_Py_Dealloc)
ORDERS(_Py_DecRef) ORDERS(Py_DecRef) ORDERS(PyGC_Collect) ORDERS(PyObject_ClearWeakRefs) ORDERS(PyWeakref_GetRef)
ORDERS(PyWeakref_NewRef)

// Containers and attributes
ORDERS(PyDict_SetItem) ORDERS(PyDict_SetItemString) ORDERS(PyDict_SetDefault) ORDERS(PyDict_SetDefaultRef)
ORDERS(PyDict_GetItem) ORDERS(PyDict_GetItemString) ORDERS(PyDict_GetItemRef) ORDERS(PyDict_GetItemStringRef)
ORDERS(PyDict_GetItemWithError) ORDERS(_PyDict_GetItem_KnownHash) ORDERS(_PyDict_SetItem_KnownHash)
ORDERS(PyDict_Contains) ORDERS(PyDict_DelItem) ORDERS(PyDict_DelItemString) ORDERS(PyDict_Pop) ORDERS(PyDict_PopString)
ORDERS(PyDict_Clear) ORDERS(PyDict_Copy) ORDERS(PyDict_Update) ORDERS(PyDict_Merge) ORDERS(PyDict_Keys)
ORDERS(PyDict_Values) ORDERS(PyDict_Items) ORDERS(PyDict_Next) ORDERS(PyList_Append) ORDERS(PyList_Insert)
ORDERS(PyList_SetItem) ORDERS(PyList_GetItem) ORDERS(PyList_GetItemRef) ORDERS(PyList_GetSlice) ORDERS(PyList_SetSlice)
ORDERS(PyList_Extend) ORDERS(PyList_Clear) ORDERS(PyList_AsTuple) ORDERS(PyList_Sort) ORDERS(PySet_Add)
ORDERS(PySet_Pop) ORDERS(PySet_Discard) ORDERS(PySet_Contains) ORDERS(PySequence_GetItem) ORDERS(PySequence_SetItem)
ORDERS(PySequence_DelItem) ORDERS(PySequence_Contains) ORDERS(PySequence_Fast) ORDERS(PySequence_List)
ORDERS(PySequence_Tuple) ORDERS(PyMapping_GetItemString) ORDERS(PyMapping_SetItemString)
ORDERS(PyMapping_GetOptionalItem) ORDERS(PyMapping_Keys) ORDERS(PyMapping_Values) ORDERS(PyMapping_Items)
ORDERS(PyObject_GetItem) ORDERS(PyObject_SetItem) ORDERS(PyObject_DelItem) ORDERS(PyObject_GetAttr)
ORDERS(PyObject_GetAttrString) ORDERS(PyObject_GetOptionalAttr) ORDERS(PyObject_GetOptionalAttrString)
ORDERS(PyObject_SetAttr) ORDERS(PyObject_SetAttrString) ORDERS(PyObject_HasAttr) ORDERS(PyObject_HasAttrString)
ORDERS(_PyType_Lookup) ORDERS(_PyType_LookupRef) ORDERS(PyType_Ready) ORDERS(PyModule_AddObject)
ORDERS(PyModule_AddObjectRef) ORDERS(PyContextVar_Get) ORDERS(PyUnicode_InternFromString)
ORDERS(PyUnicode_InternInPlace) ORDERS(PyUnicode_AsUTF8) ORDERS(PyUnicode_AsUTF8AndSize)

// Python code may do any of the above.
ORDERS(PyObject_Call) ORDERS(PyObject_CallObject) ORDERS(PyObject_CallNoArgs) ORDERS(PyObject_CallOneArg)
ORDERS(PyObject_Vectorcall) ORDERS(PyObject_VectorcallDict) ORDERS(PyObject_VectorcallMethod)
VARIADIC(PyObject_CallFunction) VARIADIC(PyObject_CallFunctionObjArgs) VARIADIC(PyObject_CallMethod)
VARIADIC(PyObject_CallMethodObjArgs) VARIADIC(_PyObject_CallFunction_SizeT) VARIADIC(_PyObject_CallMethod_SizeT)
ORDERS(PyObject_GetIter) ORDERS(PyIter_Next) ORDERS(PyIter_NextItem) ORDERS(PyIter_Send) ORDERS(PyObject_RichCompare)
ORDERS(PyObject_RichCompareBool) ORDERS(PyObject_Hash) ORDERS(PyObject_IsTrue) ORDERS(PyObject_IsInstance)
ORDERS(PyObject_Repr) ORDERS(PyObject_Str) ORDERS(PyObject_GetBuffer) ORDERS(PyBuffer_Release) ORDERS(PyImport_Import)
ORDERS(PyImport_ImportModule) ORDERS(PyImport_ImportModuleLevelObject) ORDERS(PyImport_GetModule) ORDERS(PyErr_WarnEx)
ORDERS(PyEval_EvalCode)

// Not CPython's, but the C and C++ libraries'. clang calls the __tsan_ forms.
COPIES(memcpy) COPIES(memmove) COPIES(__tsan_memcpy) COPIES(__tsan_memmove) FILLS(memset) FILLS(__tsan_memset)
FREES(free) FREES(realloc) FREES(_ZdlPv) FREES(_ZdlPvm) FREES(_ZdaPv) FREES(_ZdaPvm)
