"""Small CTest and pytest projects, made from a seed out of the properties and habits that decide a verdict."""

import random
import re

PLACES = ("global", "local", "block", "environment", "folder")
OUTPUTS = ("crlf", "nul", "print:42", "print:ERROR here", "print:skipping", "print-at-exit")
PATTERNS = ("total: 3\nerrors", "errors: [1-9]\n", "^42\n$", "ERR.R", "skip", "one\ntwo", "still open", "a{2}|42$")
ODD_NAMES = ("with space", "comma, too", "[brackets]", "star*", "UPPER", "upper", 'quote"s', "<tag>&", "é", "dash-ed")
DISCOVERED = {"SKIP_REGULAR_EXPRESSION": r"\[  SKIPPED \]"}


def quoted(text):
    return f"[==[{text}]==]"


class CTestProject:
    """Its tests' names and files start with its seed, so that many can share one CMake project."""

    def __init__(self, seed, frameworks):
        self.chance, self.prefix = random.Random(seed), f"p{seed}_"
        self.lines, self.files, self.names = [], {}, []
        self.place = self.chance.choice(PLACES)
        for _ in range(self.chance.randint(1, 3)):
            kind = self.chance.choice(["plain", *frameworks])
            getattr(self, f"_{kind}")()

    def _maybe(self, chance):
        return self.chance.random() < chance

    def _add(self, command, properties):
        name = f"{self.prefix}{len(self.names)}{self.chance.choice(['', '', '', ' x', '.(a)+', '-é'])}"
        self.names.append(name)
        self.lines.append(f"add_test(NAME {quoted(name)} COMMAND {' '.join(map(quoted, command))})")
        pairs = " ".join(f"{key} {quoted(value)}" for key, value in properties.items())
        self.lines += [f"set_tests_properties({quoted(name)} PROPERTIES {pairs})"] if pairs else []
        return name

    def _properties(self, chance):
        choices = {
            "WILL_FAIL": "ON",
            "PASS_REGULAR_EXPRESSION": self.chance.choice(PATTERNS),
            "FAIL_REGULAR_EXPRESSION": self.chance.choice(PATTERNS),
            "SKIP_REGULAR_EXPRESSION": self.chance.choice(PATTERNS),
            "SKIP_RETURN_CODE": "77",
            "RESOURCE_LOCK": "disk",
            "TIMEOUT": "0",
        }
        rare = {
            "DISABLED": "ON",
            "REQUIRED_FILES": "absent.txt",
            "TIMEOUT_SIGNAL_NAME": "SIGTERM",
            "RESOURCE_GROUPS": "gpus:1",
            "OUR_OWN": "1",
        }
        if self.names:
            choices["DEPENDS"] = self.chance.choice(self.names)
        chosen = {key: value for key, value in choices.items() if self._maybe(chance)}
        return chosen | {key: value for key, value in rare.items() if self._maybe(chance / 5)}

    def _plain_test(self, **fixed):
        habits = [self.chance.choice(OUTPUTS) for _ in range(self.chance.randint(0, 2))]
        habits.append(self.chance.choice(["pass", "pass", "pass", "fail", "abort", "exit:77", "spoil-exit"]))
        wrapper = self.chance.choice([[], [], ["cmake", "-E", "env", "A=1"], ["env", "A=1"]])
        program = "no-such-program" if not wrapper and self._maybe(0.05) else "$<TARGET_FILE:plain>"
        skips_failures = {"SKIP_RETURN_CODE": "1"} if self._maybe(0.1) else {}
        self._add([*wrapper, program, *habits], self._properties(0.2) | skips_failures | fixed)

    def _plain(self):
        fixture = f"{self.prefix}{len(self.names)}"
        roles = ["FIXTURES_SETUP", "FIXTURES_REQUIRED", "FIXTURES_CLEANUP"] if self._maybe(0.4) else [None, None]
        for role in roles:
            self._plain_test(**{role: fixture} if role else {})

    def _habit(self):
        stateful = [f"{verb}:{self.place}" for verb in ("set", "set", "need", "shun", "shun")]
        rare = ["fail", "skip", "abort", "exit:77", "spoil-exit", "print:no newline", "print-at-exit"]
        return self.chance.choice(stateful + rare)

    def _cases(self, groups, odd_names):
        """A long program is mostly quiet, so that sanrig splits it."""
        count = self.chance.choice([2, 3, 4, 6, 70])
        habits = ["pass"] * count
        for _ in range(self.chance.randint(0, 3)):
            habits[self.chance.randrange(count)] = self._habit()
        names = [f"c{n}" for n in range(count)]
        for name in self.chance.sample(odd_names, self.chance.choice([0, 0, 1, 2])):
            names[self.chance.randrange(count)] = name
        return [(groups[n * len(groups) // count], names[n], habits[n]) for n in range(count)]

    def _register(self, program, cases, singles, discovered):
        """`singles` holds the arguments that select each case, as the framework's discovery writes them."""
        path = f"cases/{self.prefix}{len(self.files)}"
        self.files[path] = "".join("\t".join(case) + "\n" for case in cases)
        program = f"$<TARGET_FILE:{program}>"
        own = {"ENVIRONMENT": f"CASES=$<TARGET_PROPERTY:plain,SOURCE_DIR>/{path}"}
        if len(singles) > 10 or self._maybe(0.5):
            self._add([program], self._properties(0.05) | own)
            return
        properties = discovered | self._properties(0.04) | own
        for name, arguments in singles:
            self._add_single(name, [program, *arguments], properties)

    def _add_single(self, case, command, properties):
        """Discovery names a test after its case."""
        name = self._add(command, properties)
        self.names[-1] = f"{name} {case}"
        self.lines[-2:] = [line.replace(quoted(name), quoted(self.names[-1]), 1) for line in self.lines[-2:]]

    def _gtest(self):
        cases = self._cases(["A", self.chance.choice(["B", "B/long long", "DISABLED_B"])], ("a b", "x/0", "DISABLED_c"))
        singles = [(f"{g}.{n}", [f"--gtest_filter={g}.{n}", "--gtest_also_run_disabled_tests"]) for g, n, _ in cases]
        set_ups = ["fail", "skip", f"set:{self.place}", "print:chatter"]
        cases += [(group, "", self.chance.choice(set_ups)) for group in ("", "A", "B") if self._maybe(0.15)]
        self._register("gtest", cases, singles, DISCOVERED if self._maybe(0.8) else {})

    def _doctest(self):
        cases = self._cases(
            ["a", self.chance.choice(["b", "b", "may_fail", "should_fail", "skip"])], (*ODD_NAMES, "c0")
        )
        singles = [(name, ["--test-case=" + name.replace(",", "\\,")]) for _, name, _ in cases]
        self._register("doctest", cases, singles, {})

    def _catch2(self):
        cases = self._cases(
            ["[a]", self.chance.choice(["[b]", "[b]", "[!mayfail]", "[!shouldfail]", "[.]"])], ODD_NAMES
        )
        singles = [(name, [re.sub(r"[\\,\[\]]", r"\\\g<0>", name)]) for _, name, _ in cases]
        self._register("catch2", cases, singles, {"SKIP_RETURN_CODE": "4"} if self._maybe(0.5) else {})


_BODIES = (
    *["pass"] * 4,
    "assert False",
    "pytest.skip()",
    "pytest.xfail()",
    "state.append(1)",
    "assert state",
    "assert not state",
    "print('no newline', end='')",
)
_MARKS = (
    *[""] * 6,
    "@pytest.mark.xfail",
    "@pytest.mark.xfail(strict=True)",
    "@pytest.mark.xfail(run=False)",
    "@pytest.mark.skipif(True, reason='no')",
    "@pytest.mark.parametrize('x', ['a b', 'é::[', 1, 1])",
    "@pytest.mark.parametrize('x', [])",
)
_FIXTURES = ("yield", "yield", "raise OSError", "pytest.skip()", "yield; raise OSError", "state.append(1); yield")


def pytest_module(seed):
    chance = random.Random(seed)
    scope = chance.choice(["function", "module", "session"])
    parts = [f"import pytest\nstate = []\n@pytest.fixture(scope={scope!r})\ndef f(): {chance.choice(_FIXTURES)}"]
    for number in range(chance.randint(1, 5)):
        mark = chance.choice(_MARKS)
        arguments = ", ".join(["x"] * ("parametrize" in mark) + ["f"] * (chance.random() < 0.3))
        parts.append(f"{mark}\ndef test_{number}({arguments}): {chance.choice(_BODIES)}")
    return "\n".join(parts) + "\n"


_SHARED_STATE = (
    ("shared.OPEN.append(1)", "assert shared.OPEN", "assert not shared.OPEN"),
    ("os.environ['MODE'] = '1'", "assert 'MODE' in os.environ", "assert 'MODE' not in os.environ"),
    ("os.chdir('tests')", "assert os.path.exists('__init__.py')", "assert os.path.exists('setup.py')"),
)
_SESSION_BODIES = (
    "assert random.random() == random.Random(7).random()",  # a fork would have seeded it anew
    "assert os.getpid() == shared.PID",
    "warnings.warn('old', DeprecationWarning)",
    "request.config.add_cleanup([shared.Noisy()].clear)",
    "request.session.shouldfail = 'enough'",
    "request.session.shouldstop = 'enough'",
    "pytest.exit('enough', 3)",
)
_SHARED = """import os, random
OPEN, PID = [], os.getpid()
random.seed(7)
class Noisy:
    def __del__(self): raise OSError
"""
_STATS = "session.config.pluginmanager.get_plugin('terminalreporter').stats"
_HOOKS = (
    "def pytest_sessionfinish(session):\n    if shared.OPEN: session.exitstatus = 1",
    f"def pytest_sessionfinish(session):\n    if {_STATS}.get('skipped'): session.exitstatus = 1",
    f"def pytest_sessionfinish(session):\n    if not {_STATS}.get('passed'): session.exitstatus = 7",
    "def pytest_terminal_summary(terminalreporter):\n    assert 'xfailed' not in terminalreporter.stats",
    "def pytest_unconfigure():\n    assert not shared.OPEN",
    "lock = open(__file__)\ndef pytest_sessionstart():\n    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)",
    "def pytest_collection_modifyitems(items):\n    items.reverse()",
    "def pytest_collection_modifyitems(items):\n    items[:] = [i for i in items if i.name != 'test_0']",
    "@pytest.hookimpl(wrapper=True)\ndef pytest_runtestloop(session):\n"
    "    yield\n    session.testsfailed += len(shared.OPEN)\n    return True",
    "def pytest_runtestloop(session):\n    for item in session.items[::-1]:\n"
    "        item.ihook.pytest_runtest_protocol(item=item, nextitem=None)\n    return True",
    "@pytest.hookimpl(wrapper=True)\ndef pytest_runtest_makereport():\n    report = yield\n"
    "    if report.skipped and not hasattr(report, 'wasxfail'): report.outcome = 'failed'\n    return report",
    "collect_ignore_glob = ['*_1.py']",
)
_OPTIONS = (
    *("-x", "--doctest-modules --ignore=setup.py", "--doctest-glob=*.rst", "-p no:cacheprovider --strict-config"),
    *("-k 'not test_1'", "-W error", "-s", "--runxfail", "--import-mode=importlib", "-o xfail_strict=true"),
)
_DOCTEST = ">>> 1 + 1\n{}\n"
_LOAD_TESTS = """import unittest
class Usual(unittest.TestCase):
    def test_usual(self): pass
def added(): assert {}
def load_tests(loader, tests, pattern):
    tests.addTest(unittest.FunctionTestCase(added))
    return tests
"""


def pytest_project(seed):
    """The files of a project whose verdict depends on the whole session. Its tests import the module `e`."""
    chance = random.Random(seed)
    files = {"tests/__init__.py": "", "plugins/shared.py": _SHARED}
    bodies = [*chance.choice(_SHARED_STATE), "pass", "pass", "pass", "pytest.skip()", "pytest.xfail()"]
    for number, folder in enumerate(["tests", *chance.choices(["tests", "tests", "examples", "vendor"], k=2)]):
        lines = ["import e, os, pytest, random, shared, warnings"]
        for index in range(chance.randint(1, 3)):
            body = chance.choice(_SESSION_BODIES if chance.random() < 0.12 else bodies)
            lines.append(f"def test_{index}(request): {body}")
        files[f"{folder}/test_{number}.py"] = "\n".join(lines) + "\n"
    extras = {
        "tests/test_marks.py": pytest_module(seed),
        "tests/test_broken.py": chance.choice(["import absent", "import pytest; pytest.importorskip('absent')"]),
        "tests/test_unittest.py": _LOAD_TESTS.format(chance.random() < 0.6),
        "tests/documented.py": f'"""\n{_DOCTEST.format(chance.choice([2, 2, 3]))}"""',
        "docs/usage.rst": _DOCTEST.format(chance.choice([2, 3])),
        "docs/test_guide.txt": _DOCTEST.format(chance.choice([2, 2, 3])),
    }
    files |= {name: text for name, text in extras.items() if chance.random() < 0.25}
    options = [option for option in _OPTIONS if chance.random() < 0.18]
    for name in ("conftest.py", "plugins/judge.py"):
        if chance.random() < 0.6:
            files[name] = f"import fcntl, pytest, shared\n{chance.choice(_HOOKS)}\n"
    options += ["-p judge"] if "plugins/judge.py" in files else []
    paths = chance.choice(["", "", "", "testpaths = tests", "testpaths = tests docs"])
    files["pytest.ini"] = f"[pytest]\npythonpath = plugins\naddopts = {' '.join(options)}\n{paths}\n"
    return files
