"""TSan on a package that releases the GIL, and tests that live inside the installed package."""

import pytest

SETUP = """
    from setuptools import Extension, setup
    setup(name="pkg", version="1", packages=["pkg", "pkg.tests"], ext_modules=[Extension("pkg.ext", ["ext.c"])])
"""
EXTENSION = """
    #include <Python.h>
    static long racy_total, guarded_total, total_under_gil, total_of_callers;
    static PyThread_type_lock lock;
    #define FUNCTION(name) static PyObject* name(PyObject* module, PyObject* unused)
    FUNCTION(racy) {
      Py_BEGIN_ALLOW_THREADS racy_total++; Py_END_ALLOW_THREADS
      return PyLong_FromLong(0);
    }
    FUNCTION(guarded) {
      Py_BEGIN_ALLOW_THREADS
      PyThread_acquire_lock(lock, WAIT_LOCK); guarded_total++; PyThread_release_lock(lock);
      Py_END_ALLOW_THREADS
      return PyLong_FromLong(++total_under_gil);
    }
    FUNCTION(trusting) {
      Py_BEGIN_ALLOW_THREADS total_of_callers++; Py_END_ALLOW_THREADS
      return PyBytes_FromStringAndSize(NULL, 4096);
    }
    #define METHOD(name) {#name, name, METH_NOARGS}
    static PyMethodDef methods[] = {METHOD(racy), METHOD(guarded), METHOD(trusting), {0}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "ext", 0, -1, methods};
    PyMODINIT_FUNC PyInit_ext(void) { lock = PyThread_allocate_lock(); return PyModule_Create(&module); }
"""
TESTS = """
    import threading
    from pkg import ext

    def in_threads(work):
        barrier = threading.Barrier(3)
        def run():
            for _ in range(4):
                barrier.wait()
                work()
        threads = [threading.Thread(target=run) for _ in range(3)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]

    def test_racy(): in_threads(ext.racy)
    def test_guarded(): in_threads(ext.guarded)
    def test_locked_by_the_caller(lock=threading.Lock()):
        def work():
            with lock: ext.trusting()
        in_threads(work)
"""
FILES = {
    "setup.py": SETUP,
    "ext.c": EXTENSION,
    "pkg/__init__.py": "",
    "pkg/tests/__init__.py": "",
    "pkg/tests/test_threads.py": TESTS,
    "testlib/conftest.py": "import a_module_that_only_the_vendor_has",
    "zlib-copy/conftest.py": "import a_module_that_only_the_vendor_has",
    "zlib-copy/test_it.py": "raise SystemExit(7)",
}


@pytest.mark.slow
def test_a_short_race_is_found_and_ids_name_no_build_folder(project):
    run = project.write(FILES).test("-p", "tsan", "--", "--pyargs", "pkg.tests").expect(3)
    name = "pkg/tests/test_threads.py::test_{}".format
    assert run.blamed == {("data-race", "racy", name("racy"))}
    assert run.statuses == {name("racy"): "finding", name("guarded"): "passed", name("locked_by_the_caller"): "passed"}
