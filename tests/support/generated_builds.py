"""Random Make, Automake and Meson projects. Each is one folder, and all share a program that does as it is told."""

import random

ACTOR = """
    #include <signal.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #include <unistd.h>
    void* volatile sink;
    static int is(const char* word, const char* wanted) { return !strcmp(word, wanted); }
    // actor NAME DEED LINE...
    int main(int argc, char** argv) {
      const char *deed = argv[2], *list = getenv("LIST");
      FILE* starts = getenv("STARTS") ? fopen(getenv("STARTS"), "a") : NULL;
      if (starts) fprintf(starts, "%s\\n", argv[1]), fclose(starts);
      for (int i = 3; i < argc; i++) puts(argv[i]);
      fflush(stdout);
      if (is(deed, "signal")) raise(SIGTERM);
      if (is(deed, "_exit")) _exit(3);
      if (is(deed, "leak")) sink = malloc(7), sink = NULL;
      if (is(deed, "overflow")) sink = malloc(3), ((volatile char*)sink)[argc > 0 ? 3 : 0] = 1;
      if (is(deed, "env")) return !is(list ? list : "", "a:outer:b");
      if (is(deed, "unset")) return list != NULL;
      if (is(deed, "write")) return fclose(fopen("written", "w"));
      if (is(deed, "read")) return access("written", F_OK) ? 77 : 0;
      return atoi(deed);
    }
"""
BUGS = ("leak", "overflow")
DEEDS = ["0"] * 8 + ["1", "77", "99", "signal", "_exit", "env", "unset", "write", "read", *BUGS]
TAP_LINES = ["ok", "ok", "ok", "not ok", "ok # SKIP", "not ok # TODO", "ok # todo", "# remark", "ok 2 - x", "noise"]


def tap_lines(rng):
    lines = rng.choices(TAP_LINES, k=rng.randrange(4))
    count = sum("ok" in line for line in lines) + rng.choice([0, 0, 0, 1])
    lines.insert(rng.choice([0, len(lines)]), rng.choice([f"1..{count}"] * 4 + ["", "Bail out!"]))
    return lines


def name_of(seed, number, deed):
    """A test's name says whether it has a bug."""
    return f"s{seed}t{number}" + "bug" * (deed in BUGS)


def make_project(seed):
    rng, numbers, rules = random.Random(seed), iter(range(100)), []

    def call():
        deed = rng.choice(["0"] * 12 + DEEDS)
        return f"../actor {name_of(seed, next(numbers), deed)} {deed}"

    def recipe():
        forms = ["{}", "{}", "@{}", "-{}", "{} || true", "{} >/dev/null 2>&1", "{} | cat", "LIST=a:$$LIST:b {}"]
        forms += ["for i in 1 2; do {} || exit 1; done", "sh -c '{}'", 'test -n "$$({} hi)"', "{}; test $$? -lt 2"]
        return "".join(f"\t{rng.choice(forms).format(call())}\n" for _ in range(rng.randrange(1, 4)))

    goals = rng.sample(["check", "test", "tests"], rng.choice([1, 1, 2]))
    for goal in goals:
        needs = [f"{goal}{number}{rng.choice(['', '.ok'])}" for number in range(rng.randrange(3))]
        own = rng.choice([recipe(), recipe(), f"\t$(MAKE) {goal}-inner\n"])
        rules += [f"{goal}: {' '.join(needs)}\n{own}", f"{goal}-inner:\n{recipe()}"]
        rules += [f"{name}:\n{recipe()}" + "\ttouch $@\n" * name.endswith(".ok") for name in needs]
    return {"Makefile": "".join(["all:\n", *rules])}, sorted(goals)


def automake_project(seed):
    rng, files = random.Random(seed), {}
    is_serial = rng.random() < 0.25
    for number in range(rng.randrange(1, 5)):
        is_tap = not is_serial and rng.random() < 0.25
        deed = rng.choice(["0", "0", "0", "1", "leak"] if is_tap else DEEDS)
        lines = " ".join(f"'{line}'" for line in tap_lines(rng)) if is_tap else ""
        name = name_of(seed, number, deed)
        files[f"{name}.{'tap' if is_tap else 'sh'}"] = f"../actor {name} {deed} {lines}\n"
    lines = [f"TESTS = {' '.join(files)}", f"XFAIL_TESTS = {' '.join(n for n in files if rng.random() < 0.15)}"]
    environment = rng.choice(["", "", "LIST=a:$$LIST:b", "LIST=a:$$LIST:b; export LIST;", "unset LIST;"])
    if is_serial:
        lines += ["AUTOMAKE_OPTIONS = serial-tests", f"TESTS_ENVIRONMENT = {environment} $(SHELL)"]
    else:
        lines += ["TEST_EXTENSIONS = .sh .tap", "SH_LOG_COMPILER = $(SHELL)", "TAP_LOG_COMPILER = $(SHELL)"]
        lines += ["TAP_LOG_DRIVER = env AM_TAP_AWK=awk $(SHELL) $(top_srcdir)/tap-driver.sh"]
        lines += [f"{rng.choice(['AM_', ''])}TESTS_ENVIRONMENT = {environment}"]
        lines += ["DISABLE_HARD_ERRORS = yes"] * (rng.random() < 0.2)
        logs = [f"{name.partition('.')[0]}.log" for name in files]
        lines += [f"{logs[0]}: {logs[-1]}"] * (len(logs) > 1 and rng.random() < 0.3)
    if rng.random() < 0.2:
        deed = rng.choice(["0", "leak"])
        lines.append(f"check-local:\n\t../actor {name_of(seed, 9, deed)} {deed}")
    return files | {"Makefile.am": "\n".join(lines) + "\n"}


MESON_PREAMBLE = """
project('generated', 'c')
actor = executable('actor', 'actor.c')
added = environment()
added.prepend('LIST', 'a')
added.append('LIST', 'b')
removed = environment()
removed.unset('LIST')
add_test_setup('usual', is_default: true, exclude_suites: [':manual'], exe_wrapper: ['env', 'WRAPPED=1'])
"""


def meson_project(seed):
    rng, text = random.Random(seed), ""
    for number in range(rng.randrange(1, 5)):
        arguments, options = [rng.choice([deed for deed in DEEDS if deed not in ("write", "read")])], []
        if rng.random() < 0.4:
            arguments = [rng.choice(["0", "0", "0", "1", "leak"]), *tap_lines(rng)]
            options.append("protocol: 'tap'")
        choices = ["should_fail: true", "is_parallel: false", "workdir: meson.current_source_dir()", "priority: 1"]
        options += [option for option in choices if rng.random() < 0.2]
        options += rng.choice([[], ["env: added"], ["env: removed"]])
        options += ["suite: 'manual'"] * (rng.random() < 0.1)
        name = name_of(seed, number, arguments[0])
        text += f"test('{name}', actor, {', '.join([f'args: {[name, *arguments]}', *options])})\n"
    return {"meson.build": text}
