"""Stands between the build system and the compiler, so that sanrig has the last word on flags.

    launch.py POLICY.json COMPILER ARGUMENT...

It also records what each call read. It may run for every compiled file, so it imports little.
"""

from __future__ import annotations

import json
import os
import re
import sys
import time

from . import journal, reuse, versions
from .rewriting import SOURCE, STOPS_EARLY, rewrite, rewritten_for

TYPE_CHECKING = False  # without importing typing
if TYPE_CHECKING:
    from .policy import LauncherPolicy

__all__ = ["main", "rewrite", "rewritten_for"]

OWN_WARNINGS = "SANRIG_OWN_WARNINGS"  # set for tests, which may expect a warning to stop a compile
COMMAND_LIMIT = 30_000  # Windows allows 32,767 characters
POSIX_COMMAND_LIMIT = 800_000  # macOS allows 1 MiB, with the environment
# The files of CMake's, Meson's and autoconf's checks. Sanitizer runtimes define functions that the C library lacks,
# so an instrumented check would find what is not there.
_PROBE = r"(.*[/\\:]|/F[eo])?(cmTC_[0-9a-f]{5}\b.*|CMake\w+CompilerId\.\w+)|([^-].*[/\\]|/)?meson-private[/\\].*"
_AUTOCONF_PROBE = r"conftest\.\w+"
_QUESTION = r"--?(version|help|print-.*|dump(machine|version|fullversion|specs))|-Wl,(--version|-v)"
_SANITIZER_SYMBOL = rb"undefined.*__(a|m|ub|t)san_"
_STRICT = r"-Werror(=.*)?|-pedantic-errors|[/-]WX"


def main() -> int:
    with open(sys.argv[1], encoding="utf-8") as file:
        policy: LauncherPolicy = json.load(file)
    # A compiler that is itself a script must not find the wrappers again.
    folders = {os.path.dirname(wrapper) for wrapper in policy["wrappers"]}
    path = os.environ.get("PATH", os.defpath).split(os.pathsep)
    os.environ["PATH"] = os.pathsep.join(folder for folder in path if folder not in folders)
    compiler, *arguments = _real_command(sys.argv[2:], policy)
    if os.name == "posix" and _is_gnu(compiler, policy):
        arguments = _expanded(arguments)
    if is_probe(arguments):
        return _probe(compiler, arguments, policy)
    refusal = _refusal(arguments, policy) if policy["guard"] else None
    if refusal:
        sys.stderr.write(refusal)
        return 1
    code = _try_own_warnings(compiler, arguments, policy) if OWN_WARNINGS in os.environ else 0
    if code:
        return code
    if _is_gnu(compiler, policy) and _compiles_one_file(arguments):
        return _compile(compiler, arguments, policy)
    return _run_other(compiler, arguments, policy)


def _real_command(command: list[str], policy: LauncherPolicy) -> list[str]:
    """Replace one of sanrig's own compiler wrappers, which CMake may hand over, with the compiler behind it."""
    for wrapper, compiler in zip(policy["wrappers"], policy["compilers"]):  # noqa: B905
        if os.path.realpath(command[0]) == os.path.realpath(wrapper):
            return [*json.loads(compiler), *command[1:]]
    return command


def _expanded(arguments: list[str]) -> list[str]:
    """Expand response files. Meson puts a whole long command into one, -shared and the flags to drop included."""
    if not any(word.startswith("@") for word in arguments):
        return arguments
    import shlex

    words: list[str] = []
    try:
        for word in arguments:
            words += shlex.split(_text_of(word[1:])) if word.startswith("@") and os.path.isfile(word[1:]) else [word]
    except ValueError:  # an open quote, which the compiler may accept
        return arguments
    return words if sum(map(len, words)) < POSIX_COMMAND_LIMIT else arguments


def is_probe(arguments: list[str]) -> bool:
    """Whether this is a build system's own check of the compiler, or a question to it."""
    if set(arguments) <= {"-v"} or any(re.fullmatch(f"{_PROBE}|{_QUESTION}", word) for word in arguments):
        return True
    return os.path.exists("confdefs.h") and any(re.fullmatch(_AUTOCONF_PROBE, word) for word in arguments)


def _probe(compiler: str, arguments: list[str], policy: LauncherPolicy) -> int:
    """Run a check without sanitizers, unless it links a library that was built with them."""
    import subprocess

    done = subprocess.run([compiler, *arguments, *policy["target"]], stderr=subprocess.PIPE, close_fds=False)
    if done.returncode and re.search(_SANITIZER_SYMBOL, done.stderr):
        return subprocess.call([compiler, *rewritten_for(compiler, arguments, policy)])
    sys.stderr.buffer.write(done.stderr)
    return done.returncode


def _try_own_warnings(compiler: str, arguments: list[str], policy: LauncherPolicy) -> int:
    """Compile with the project's own flags, to see whether -Werror stops it. sanrig's flags change the warnings."""
    only_compiles = not {"-c", "/c", "-fsyntax-only"}.isdisjoint(arguments)
    if not any(re.fullmatch(_STRICT, word) for word in arguments) or "-" in arguments:  # stdin can be read only once
        return 0
    import subprocess

    done = subprocess.run([compiler, *arguments, *policy["target"]], capture_output=True)
    # Without the runtime, a link with instrumented code fails for another reason.
    if not done.returncode or not (only_compiles or re.search(rb"\[-W(error|pedantic)", done.stderr)):
        return 0
    sys.stdout.buffer.write(done.stdout)
    sys.stderr.buffer.write(done.stderr)
    return done.returncode


def _is_gnu(compiler: str, policy: LauncherPolicy) -> bool:
    return policy["dialect"] == ["gnu"] and not os.path.basename(compiler).lower().startswith("nvcc")


def _compiles_one_file(arguments: list[str]) -> bool:
    has_one_source = sum(1 for word in arguments if SOURCE.fullmatch(word)) == 1
    return has_one_source and STOPS_EARLY.intersection(arguments) == {"-c"} and "--" not in arguments


def _compile(compiler: str, arguments: list[str], policy: LauncherPolicy) -> int:
    folder = policy["journal"][0]
    source = next(word for word in arguments if SOURCE.fullmatch(word))
    output = _value_of("-o", arguments) or os.path.splitext(os.path.basename(source))[0] + ".o"
    rewritten = rewrite(arguments, policy)
    wanted = _depfile_of(arguments, output)
    depfile = wanted or os.path.join(folder, f"{os.getpid()}.d")
    if not wanted:
        rewritten += ["-MD", "-MF", depfile]
    started = time.time_ns()
    code, errors, remedies = _call_with_remedies([*policy["cache"], compiler], rewritten, arguments, policy)
    if code:
        journal.append(folder, "failed", source, errors)
        passes = _compiles_plainly(compiler, arguments, policy)
        journal.append(folder, "tried-plain", source, "passed" if passes else "")
        return code
    rule = _text_of(depfile)
    journal.append(folder, "compiled", output, rule)
    if remedies:
        journal.append(folder, "remedied", output, "\n".join(remedies))
    else:
        reuse.keep(folder, output, wanted, rule, started)
    return 0


def _call_with_remedies(
    tool: list[str], rewritten: list[str], arguments: list[str], policy: LauncherPolicy
) -> tuple[int, str, list[str]]:
    """Run a call, and again with each remedy that fits. Return the last exit code and stderr, and the remedies."""
    code, errors = _call([*tool, *rewritten], len(tool), policy)
    applied = []
    if code and _is_gnu(tool[-1], policy) and "-" not in arguments:  # stdin can be read only once
        from .remedies import BUILD_REMEDIES

        for remedy in BUILD_REMEDIES:
            text = errors.decode(errors="replace")
            if not code or not re.search(remedy.symptom, text) or remedy.change(rewritten, text) == rewritten:
                continue
            if remedy.needs_plain_success and not _compiles_plainly(tool[-1], arguments, policy):
                break
            rewritten = remedy.change(rewritten, text)
            applied.append(remedy.name)
            code, errors = _call([*tool, *rewritten], len(tool), policy)
    sys.stderr.buffer.write(errors)
    return code, errors.decode(errors="replace"), applied


def _compiles_plainly(compiler: str, arguments: list[str], policy: LauncherPolicy) -> bool:
    """Whether the call works with the project's own flags. It leaves no uninstrumented output behind."""
    import subprocess
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        command = [compiler, *_without_outputs(arguments), *policy["target"], "-o", os.path.join(folder, "plain")]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    return not done.returncode or bool(re.search(_SANITIZER_SYMBOL, done.stderr))


def _depfile_of(arguments: list[str], output: str) -> str:
    """Return the depfile that the project asks for, if it does."""
    for word in arguments:
        if word.startswith(("-Wp,-MD,", "-Wp,-MMD,")):
            return word.split(",")[2]
    if {"-MD", "-MMD"}.isdisjoint(arguments):
        return ""
    return _value_of("-MF", arguments) or os.path.splitext(output)[0] + ".d"


def _run_other(compiler: str, arguments: list[str], policy: LauncherPolicy) -> int:
    """Run a link, or a compile that has no depfile to record."""
    tool = [*(policy["cache"] if "-c" in arguments else []), compiler]
    words = _with_response_files(arguments)
    rewritten = rewritten_for(compiler, arguments, policy)
    if any("-wrap" in word for word in arguments):
        from .mocks import past_mocks

        folder = os.path.join(os.path.dirname(policy["journal"][0]), "past-mocks")
        rewritten = past_mocks(rewritten, arguments, [*policy["objects"], *policy["library-objects"]], folder)
    code, errors, remedies = _call_with_remedies(tool, rewritten, arguments, policy)
    output = _linked_output(words)
    if not output:
        return code
    if code:
        journal.append(policy["journal"][0], "failed", output, errors)
        return code
    journal.append(policy["journal"][0], "linked", output, "\n".join(words))
    if os.name == "posix" and os.path.isfile(output):
        versions.keep(os.path.dirname(policy["journal"][0]), output)
    if _is_gnu(compiler, policy) and any(map(SOURCE.fullmatch, words)):
        journal.append(policy["journal"][0], "compiled", output, _list_headers(compiler, words, policy))
    if remedies:
        journal.append(policy["journal"][0], "remedied", output, "\n".join(remedies))
    if policy["after-link"]:
        code, messages = _call([*policy["after-link"], output], 1, policy)
        sys.stderr.buffer.write(messages)
    return code


def _list_headers(compiler: str, words: list[str], policy: LauncherPolicy) -> str:
    """List the headers of a call that compiles and links, whose sources would overwrite each other's depfile."""
    import subprocess

    command = [compiler, *rewrite([*_without_outputs(words), "-M"], policy)]
    return os.fsdecode(subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).stdout)


def _without_outputs(arguments: list[str]) -> list[str]:
    """Remove the options that name the output or ask for a depfile."""
    kept, rest = [], iter(arguments)
    for word in rest:
        if word in ("-o", "-MF", "-MT", "-MQ"):
            next(rest, "")
        elif not word.startswith(("-o", "-MD", "-MMD", "-MF", "-MT", "-MQ", "-MP")):
            kept.append(word)
    return kept


def _linked_output(words: list[str]) -> str:
    if not STOPS_EARLY.isdisjoint(words) or "/c" in words:
        return ""
    for word in words:
        if word.lower().startswith(("/out:", "-out:")):
            return word[len("/out:") :]
    return _value_of("-o", words)


def _value_of(option: str, arguments: list[str]) -> str:
    """Return the last value of an option. It may be joined to the option."""
    for index in reversed(range(len(arguments))):
        if arguments[index].startswith(option):
            return arguments[index][len(option) :] or "".join(arguments[index + 1 : index + 2])
    return ""


def _with_response_files(arguments: list[str]) -> list[str]:
    words = []
    for argument in arguments:
        if argument.startswith("@") and os.path.isfile(argument[1:]):
            text = _text_of(argument[1:]).replace("\0", "")  # UTF-8 or UTF-16
            words += [re.sub("[\"']", "", word) for word in re.findall(r"""(?:"[^"]*"|'[^']*'|\S)+""", text)]
        else:
            words.append(argument)
    return words


def _text_of(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="surrogateescape") as file:
            return file.read()
    except OSError:
        return ""


def _call(command: list[str], tool_words: int, policy: LauncherPolicy) -> tuple[int, bytes]:
    """Return a command's exit code and stderr. Its first `tool_words` cannot go into a response file."""
    if os.name == "posix":
        return _spawn(command)
    import subprocess

    if len(subprocess.list2cmdline(command)) > COMMAND_LIMIT:
        return _call_with_response_file(command[:tool_words], command[tool_words:], policy)
    done = subprocess.run(command, stderr=subprocess.PIPE)
    return done.returncode, done.stderr


def _spawn(command: list[str]) -> tuple[int, bytes]:
    """Run a command without subprocess, which is slow to import."""
    reading, writing = os.pipe()
    pid = os.posix_spawnp(command[0], command, os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, writing, 2)])
    os.close(writing)
    with open(reading, "rb") as pipe:
        errors = pipe.read()
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), errors


def _call_with_response_file(tool: list[str], arguments: list[str], policy: LauncherPolicy) -> tuple[int, bytes]:
    import subprocess
    import tempfile

    is_gnu = policy["dialect"] == ["gnu"]
    quoted = ('"' + re.sub(r'[\\"]', r"\\\g<0>", word) + '"' for word in arguments)
    with tempfile.TemporaryDirectory(dir=".") as folder:
        path = os.path.join(folder, "arguments.rsp")
        with open(path, "w", encoding="utf-8" if is_gnu else "utf-16") as file:
            file.write(" ".join(quoted) if is_gnu else subprocess.list2cmdline(arguments))
        return _call([*tool, f"@{path}"], len(tool), policy)


def _refusal(arguments: list[str], policy: LauncherPolicy) -> str:
    """Return why the guard refuses this link. It is started only for delay loading, which is rare."""
    text = " ".join(word for word in _with_response_files(arguments) if word != "-Xlinker")
    if "delayload" not in text.lower():
        return ""
    import subprocess

    done = subprocess.run(policy["guard"], input=text.encode(errors="replace"), capture_output=True)
    return done.stderr.decode(errors="replace") if done.returncode else ""
