"""What it costs to confirm leaks. docs/benchmarks.md gives the figures.

.venv/bin/python benchmarks/leaks.py [--work FOLDER] [NAME...]
"""

from collections.abc import Iterator
from pathlib import Path

from harness import SANRIG, Job, compare, main, write

PACKAGE = {
    "setup.py": """from setuptools import Extension, setup
setup(name="bench", version="1", py_modules=[], ext_modules=[Extension("native", ["native.c"])])
""",
    "native.c": """#include <Python.h>
static PyObject* text(PyObject* self, PyObject* value) { return PyObject_Str(value); }
static PyObject* lose(PyObject* self, PyObject* value) {
  return PyUnicode_FromString("never released") ? PyObject_Str(value) : NULL;
}
static PyMethodDef methods[] = {{"text", text, METH_O}, {"lose", lose, METH_O}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "native", 0, -1, methods};
PyMODINIT_FUNC PyInit_native(void) { return PyModule_Create(&module); }
""",
    "test_busy.py": """import native
def test_a_million_allocations():
    for n in range(500_000):  # an int and a str each time
        native.text(n)
    native.lose(0)
""",
}
MANY = """import native, pytest
@pytest.mark.parametrize("n", range(500))
def test_text(n):
    assert native.{}(n) == str(n)
"""


def sanrig(work: Path, *options: str, code: int) -> Job:
    files = PACKAGE | {"test_clean.py": MANY.format("text"), "test_leaking.py": MANY.format("lose")}
    return Job([SANRIG, "test", "-j", "2", *options], write(work / "confirming", files), (code,))


def busy(work: Path) -> Iterator[str]:
    on, off = compare(
        sanrig(work, "--", "test_busy.py", code=3), sanrig(work, "--leaks", "off", "--", "test_busy.py", code=0)
    )
    yield f"{on.seconds:.2f} s: {on.seconds / off.seconds:.1f} times --leaks off ({off.seconds:.2f} s); at most 6"


def many(work: Path) -> Iterator[str]:
    leaking, clean = compare(sanrig(work, "--", "test_leaking.py", code=3), sanrig(work, "--", "test_clean.py", code=0))
    ratio = leaking.seconds / clean.seconds
    yield f"{leaking.seconds:.2f} s: {ratio:.1f} times 500 clean tests ({clean.seconds:.2f} s); at most 2"


if __name__ == "__main__":
    main(__doc__, busy, many)
