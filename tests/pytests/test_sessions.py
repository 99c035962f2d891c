"""What a pytest run shows only as a whole, in order, or when it is repeated."""

import signal

import pytest

from support import Project
from support.zoo import wait_until

MODULE = """
#include <Python.h>
static char* volatile kept;
static PyObject* keep(PyObject* self, PyObject* unused) { free(kept); kept = strdup("a name"); Py_RETURN_NONE; }
static PyObject* forget(PyObject* self, PyObject* unused) { kept = NULL; Py_RETURN_NONE; }
static PyObject* lose(PyObject* self, PyObject* unused) { PyList_New(50); Py_RETURN_NONE; }
static PyObject* close_once(PyObject* self, PyObject* unused) {
  static char* volatile buffer;
  if (!buffer) buffer = malloc(8);
  buffer[0] = 1;
  free(buffer);
  Py_RETURN_NONE;
}
static __thread void* per_thread[5];
static PyObject* thread_local_address(PyObject* self, PyObject* unused) { return PyLong_FromVoidPtr(per_thread); }
static PyObject* keep_for_thread(PyObject* self, PyObject* unused) { per_thread[0] = malloc(77); Py_RETURN_NONE; }
#define M(name) {#name, name, METH_NOARGS}
static PyMethodDef methods[] = {
    M(keep), M(forget), M(lose), M(close_once), M(thread_local_address), M(keep_for_thread), {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "ext", 0, -1, methods};
PyMODINIT_FUNC PyInit_ext(void) { return PyModule_Create(&module); }
"""
FILES = {
    "setup.py": "from setuptools import *\nsetup(name='ext', packages=[], ext_modules=[Extension('ext', ['ext.c'])])",
    "ext.c": MODULE,
    "leaks/test_pair.py": "import ext\ndef test_keeps(): ext.keep()\ndef test_forgets(): ext.forget()",
    "leaks/test_repeat.py": "import ext\ndef test_closes(): ext.close_once(), ext.lose()",
    "leaks/test_fixture.py": """
        import ext, pytest
        @pytest.fixture(scope="module")
        def shared():
            yield
            for _ in range(5): ext.lose()
        def test_uses(shared): pass
        def test_innocent(): pass
    """,
    "hooks/conftest.py": "OPEN = []\ndef pytest_sessionfinish(session):\n    if OPEN: session.exitstatus = 1",
    "hooks/test_handles.py": "import ext, conftest\ndef test_opens(): conftest.OPEN.append(1)\ndef test_other(): pass",
    "plain/test_plain.py": """
        import ext, pytest
        def test_empty(): pass
        def test_raises():
            with pytest.raises(TypeError): ext.keep(1)
        @pytest.mark.parametrize("flag", [True, None])
        def test_compares(flag): assert [flag] == [flag]
    """,
    "fickle/test_ids.py": """
        import ext, os, pytest
        @pytest.mark.parametrize("number", [os.getpid() * 10 + n for n in range(5)])
        def test_named_after_its_process(number):
            if number % 10 == 3: ext.lose()
    """,
    "resumed/conftest.py": """
        import atexit, os
        os.makedirs("resumed/scratch", exist_ok=True)
        atexit.register(os.rmdir, "resumed/scratch")
    """,
    "resumed/test_after.py": """
        import ext, os
        def test_leaks(): os.listdir("resumed/scratch"), ext.lose()
        def test_crashes(): ext.close_once(), ext.close_once()
        def test_last(): pass
    """,
    "added/__init__.py": """
        import doctest, os
        def load_tests(loader, tests, pattern):
            tests.addTests(loader.discover(os.path.dirname(__file__), pattern, "."))
            tests.addTest(doctest.DocFileSuite("usage.md"))
            return tests
    """,
    "namesakes/a/test_same.py": "import ext\ndef test_first(): pass",
    "namesakes/b/test_same.py": "def test_second(): pass",
    "added/usage.md": ">>> 1 + 1\n3",
    "added/test_cases.py": """
        import ext, unittest
        class Case(unittest.TestCase):
            leaks = False
            def test_it(self):
                if self.leaks: ext.lose()
        def load_tests(loader, tests, pattern):
            tests.addTest(case := Case("test_it"))
            case.leaks = True
            return tests
    """,
    "many/test_many.py": """
        import ext, os, pytest
        @pytest.fixture(autouse=True)
        def counted(n):
            with open(os.environ["RUNS"], "a") as file: print(n, file=file)
        @pytest.mark.parametrize("n", range(30))
        def test_leaks(n): ext.lose()
    """,
    "mixins/test_mixin.py": """
        import ext, unittest
        class TestShared:
            def test_it(self): self.assertTrue(self.value)
        class TestAlone:
            def test_it(self): assert True
        class Case(TestShared, unittest.TestCase):
            value = 1
        class Other(TestAlone, unittest.TestCase): pass
    """,
    "siblings/__init__.py": "",
    "siblings/helpers.py": "VALUE = 1",
    "siblings/test_it.py": """
        import ext, unittest
        from helpers import VALUE
        class Case(unittest.TestCase):
            def test_it(self): self.assertTrue(VALUE)
        def test_main(): unittest.main(verbosity=2)
    """,
    "checker/test_dies.py": """
        import ext, gc, os
        def test_spoils_the_check(): gc.get_objects = lambda: os._exit(0)
    """,
    "crash/test_during_check.py": """
        import ext, gc
        def test_spoils_the_check(): gc.get_objects = lambda: (ext.close_once(), ext.close_once())
    """,
    "threads/test_thread_local.py": """
        import ext, queue, threading, time
        def test_leaves_a_thread_whose_data_lies_16_bytes_into_a_page():
            offsets = queue.Queue()
            def work():
                offset = ext.thread_local_address() % 4096
                if offset == 16: ext.keep_for_thread()
                offsets.put(offset)
                if offset == 16: time.sleep(1000)
            for _ in range(5000):
                threading.Thread(target=work, daemon=True).start()
                if offsets.get() == 16: return
            assert False
    """,
    "referrers/test_holders.py": """
        import ext
        from gc import get_referrers
        HOLDER = [set()]
        def test_sees_what_was_imported():
            found = get_referrers(HOLDER[0])
            assert found == [HOLDER]
    """,
    "stopped/test_slow.py": """
        import ext, os, time
        runs, firsts = [], []
        def test_suspect_that_can_run_only_once():
            ext.lose()
            firsts.append(1)
            assert firsts == [1]
        def test_suspect():
            ext.lose()
            time.sleep(0.2)
            if runs: open(os.environ["REPEATING"], "w"), time.sleep(100)
            runs.append(1)
    """,
}


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("sessions")).write(FILES)


def test_leaks_that_need_other_tests_and_errors_that_need_a_repeat(package):
    assert package.test("--", "leaks").expect(3).blamed == {
        ("leak", "keep", "leaks/test_pair.py::test_keeps"),
        ("leak", "lose", "leaks/test_fixture.py::test_uses"),
        ("heap-use-after-free", "close_once", "leaks/test_repeat.py::test_closes"),
    }


def test_a_session_hook_sees_all_the_tests_and_can_fail_the_run(package):
    run = package.test("-j", "2", "--isolate", "shard", "--", "hooks").expect(1)
    assert run.statuses == {
        "pytest": "failed",
        "hooks/test_handles.py::test_opens": "passed",
        "hooks/test_handles.py::test_other": "passed",
    }


def test_a_leak_check_that_never_finishes_is_not_clean(package):
    output = package.test("--", "checker").expect(4).output
    assert "before its check for leaks had finished" in output
    assert "output.txt" in output


def test_a_memory_error_during_the_leak_check_is_a_finding(package):
    assert package.test("--", "crash").expect(3).blamed == {
        ("heap-use-after-free", "close_once", "crash/test_during_check.py::test_spoils_the_check")
    }


def test_thread_local_data_neither_crashes_the_leak_check_nor_looks_lost(package):
    assert not package.test("--", "threads").expect(0).report["set_aside"]


def test_the_garbage_collector_names_the_same_referrers_as_under_pytest(package):
    assert set(package.test("--", "referrers").expect(0).statuses.values()) == {"passed"}


def test_an_interrupted_suspect_has_neither_passed_nor_failed(package, tmp_path):
    process = package.start("test", "--", "stopped", env={"REPEATING": str(tmp_path / "repeating")})
    wait_until((tmp_path / "repeating").exists, 300)
    process.send_signal(signal.SIGTERM)
    assert {"passed", "failed"}.isdisjoint(package.finish(process).expect(130).statuses.values())


def test_a_test_whose_id_differs_in_each_process_can_be_rerun(package):
    run = package.test("--", "fickle").expect(3)
    assert list(run.statuses.values()) == ["passed", "passed", "passed", "finding", "passed"]
    assert "Leaks in" not in run.unchecked


def test_a_session_that_runs_no_test_is_not_started_again_for_each(package):
    run = package.test("--", "plain", "--collect-only").expect(4)
    assert list(run.statuses.values()) == ["not-run"] * 4
    assert "their process ended before them" not in {shard["reason"] for shard in run.report["shards"]}


def test_reruns_have_their_own_set_up_and_leave_the_reports_of_the_session_alone(package, tmp_path):
    run = package.test("-E", "crashes", "--", "resumed", f"--junitxml={tmp_path}/junit.xml").expect(3)
    assert run.blamed == {("leak", "lose", "resumed/test_after.py::test_leaks")}
    assert "Leaks in" not in run.unchecked
    assert 'tests="2"' in (tmp_path / "junit.xml").read_text()


def test_the_tests_around_a_crash_run_and_are_checked(package):
    run = package.test("--", "resumed").expect(3)
    assert list(run.statuses.values()) == ["finding", "finding", "passed"]


def test_what_load_tests_adds_runs_once(package):
    assert package.test("--", "added").statuses == {
        "added/__init__.py::load_tests::usage_md": "failed",
        "added/test_cases.py::Case::test_it": "passed",
        "added/test_cases.py::load_tests::Case.test_it[2]": "finding",
    }


def test_a_mixin_that_needs_unittest_runs_only_in_its_subclasses(package):
    assert {name.split("::")[1] for name in package.test("--", "mixins").expect(0).statuses} == {
        "TestAlone",
        "Case",
        "Other",
    }


def test_a_unittest_file_imports_the_module_beside_it_and_its_entry_point_is_no_test(package):
    assert package.test("--", "siblings").expect(0).statuses == {"siblings/test_it.py::Case::test_it": "passed"}


@pytest.mark.slow
def test_the_plain_build_gets_the_random_input_that_failed(project):
    test = """
        import ext, os, pathlib
        from hypothesis import Phase, given, settings, strategies
        @settings(phases=[Phase.reuse, Phase.generate])
        @given(strategies.uuids())
        def test_fails_for_one_input(value):
            unlucky = pathlib.Path(os.environ["UNLUCKY"])
            if not unlucky.exists() and os.urandom(1)[0] < 60: unlucky.write_text(str(value))
            assert not unlucky.exists() or unlucky.read_text() != str(value)
    """
    project.write({name: FILES[name] for name in ("setup.py", "ext.c")} | {"test_it.py": test})
    env = {"UNLUCKY": str(project.path.parent / "unlucky")}
    run = project.test("--plain-build", "--with", "hypothesis", env=env).expect(1)
    assert "fails without sanrig too" in run.test("test_it.py::test_fails_for_one_input")["note"]


@pytest.mark.slow
def test_a_stack_is_not_walked_past_the_start_of_a_greenlet(project):
    test = """
        import ext, greenlet
        def deep(n, then): return list(map(lambda _: deep(n - 1, then), [1])) if n else then()
        def resumed(work):
            main = greenlet.getcurrent()
            other = greenlet.greenlet(lambda: (main.switch(), work()))
            deep(12, other.switch)
            sorted([1], key=lambda _: bytes(4000))
            other.switch()
        def test_clean(): resumed(list)
        def test_leaks(): resumed(ext.lose)
    """
    project.write({name: FILES[name] for name in ("setup.py", "ext.c")} | {"test_it.py": test})
    assert project.test("--with", "greenlet").expect(3).blamed == {("leak", "lose", "test_it.py::test_leaks")}


def test_many_tests_with_one_leak_run_once_more_each(package, tmp_path):
    run = package.test("--", "many", env={"RUNS": str(tmp_path / "runs")}).expect(3)
    assert {(kind, function, len(tests)) for kind, function, *tests in run.blamed} == {("leak", "lose", 30)}
    assert (tmp_path / "runs").read_text().split().count("29") == 2


def test_a_test_file_that_another_of_its_name_hides_fails(package):
    assert package.test("--", "namesakes").expect(1).statuses == {
        "namesakes/a/test_same.py::test_first": "passed",
        "namesakes/b/test_same.py": "failed",
    }


def test_only_xdist_or_an_option_splits_the_session(project):
    files = {f"tests/test_{n}.py": "import ext\n" + "".join(f"def test_{m}(): pass\n" for m in range(60)) for n in "ab"}
    files |= {
        "requirements-test.txt": "pytest-xdist",
        "extern/lib/test_a.py": "def test_foreign(): assert False",
        "extern/lib/test_b.py": "raise SystemExit(7)",
    }
    project.write(files | {name: FILES[name] for name in ("setup.py", "ext.c")})

    def processes(*options):
        project.shell("rm .sanrig/build/sanrig-cache/history-*")  # tests that are known to be quick get one shard
        run = project.test("-p", "debug", "-j", "2", *options).expect(0)
        assert len(run.statuses) == 120
        assert "Tests under extern/" in run.unchecked
        return len(run.report["shards"])

    assert processes() == 1
    assert processes("--isolate", "shard") == processes("--", "-n", "auto") == 2


def test_tests_that_keep_nothing_are_not_repeated(package):
    run = package.test("--", "plain").expect(0)
    assert len(run.statuses) == 4
    assert "they may have leaked" not in {shard["reason"] for shard in run.report["shards"]}
