"""The launcher as a shell script, for the plain compiles and the probes that are most of a build's calls.

It starts far sooner than Python, but can only add flags. A call that may need more, or that fails, goes on to
`inside/launcher/main.py`, which defines the behaviour.
"""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from sanrig.build.steps import KEPT_DEPFILES, StepKind
from sanrig.inside.launcher.main import OWN_WARNINGS
from sanrig.inside.launcher.policy import LauncherPolicy
from sanrig.inside.launcher.reuse import REUSE
from sanrig.inside.launcher.rewriting import STOPS_EARLY

_CMAKE_TARGET = "cmTC_" + "[0-9a-f]" * 5
_COMPILER_IDS = ("CMakeCCompilerId.c", "CMakeCXXCompilerId.cpp")
_QUESTIONS = ("--version", "-version", "--help", "-help", "-print-*", "--print-*", "-dumpmachine", "-Wl,--version")
_PROBES = (_CMAKE_TARGET, f"CMakeFiles/{_CMAKE_TARGET}.dir/*", "/*/meson-private/*", *_COMPILER_IDS, *_QUESTIONS)
_MAYBE_PROBES = ("*cmTC_*", "*CompilerId.*", "*meson-private*", "conftest.*", "-dump*", "--dump*")
_UNUSUAL = ("@*", "--", "-Xlinker", "-Wl,*", "-Wp,*", "-o?*", "-MF?*", *sorted(STOPS_EARLY - {"-c"}))
_SCRIPT = """\
#!/bin/sh
slow() {{ exec {launch} "$@"; }}
PATH=${{PATH#{folder}:}}
case :$PATH: in *:{folder}:*) slow "$@" ;; esac
case ${{1##*/}} in [Nn][Vv][Cc][Cc]*) slow "$@" ;; esac
{unwrap}
_probes= _unusual=${{{reuse}+yes}}${{{own_warnings}+yes}}
_compiles= _sources= _lists= _output= _depfile= _previous=
for _word; do
  case $_previous in
    -o) _output=$_word ;;
    -MF) _depfile=$_word ;;
  esac
  case $_word in
    {probes}) _probes=yes ;;
    conftest.c | conftest.cpp) if [ -e confdefs.h ]; then _probes=yes; else _unusual=yes; fi ;;
    {needs_python}) _unusual=yes ;;
    -c) _compiles=yes ;;
    -MD | -MMD) _lists=yes ;;
    -*) ;;
    *.c | *.cc | *.cpp | *.cxx) _sources=x$_sources ;;
  esac
  _previous=$_word
done
if [ "$_probes" ]; then
  {{ _errors=$("$@" {target} 2>&1 >&9); }} 9>&1
  _code=$?
  case $_code:$_errors in [!0]*undefined*san_*) slow "$@" ;; esac
  [ -z "$_errors" ] || printf '%s\\n' "$_errors" >&2
  exit $_code
fi
[ -z "$_unusual" ] && [ "$_compiles" ] && [ "$_sources" = x ] && [ "$_output" ] || slow "$@"
[ "$_lists" = "${{_depfile:+yes}}" ] || slow "$@"
compile() {{
  _compiler=$1
  shift
  [ "$_lists" ] && exec {cache} "$_compiler" {before} "$@" {after}
  exec {cache} "$_compiler" {before} "$@" {after} -MD -MF "$_depfile"
}}
[ "$_lists" ] || _depfile={journal}/$$.d
{{ _errors=$(compile "$@" 2>&1 >&9 9>&-); }} 9>&1 || slow "$@"
[ -z "$_errors" ] || printf '%s\\n' "$_errors" >&2
if [ "$_lists" ] && [ . -ef "${{{kept}-}}" ]; then
  printf '%s\\0' {compiled_by_ninja} "$PWD" "$_output" "$_depfile" >>{journal}/$$
  exit 0
fi
{{ printf '%s\\0' {compiled} "$PWD" "$_output"; /bin/cat "$_depfile"; printf '\\0'; }} >>{journal}/$$ 2>/dev/null
exit 0
"""


def script(launch: Sequence[str], policy: LauncherPolicy, folder: Path, wrappers: Mapping[Path, Sequence[str]]) -> str:
    """Return the script.

    `launch` starts the Python launcher. `wrappers` lie in `folder`, each with its real command.
    """
    if policy["dialect"] != ["gnu"] or policy["guard"] or not Path("/bin/cat").exists():
        return f'#!/bin/sh\nexec {shlex.join(launch)} "$@"\n'
    unwrap = (
        f'if [ "$1" -ef {shlex.quote(str(path))} ]; then shift; set -- {shlex.join(command)} "$@"; fi'
        for path, command in wrappers.items()
    )
    return _SCRIPT.format(
        launch=shlex.join(launch),
        reuse=REUSE,
        own_warnings=OWN_WARNINGS,
        unwrap="\n".join(unwrap),
        probes=" | ".join(_PROBES),
        target=shlex.join(policy["target"]),
        needs_python=" | ".join([*_MAYBE_PROBES, *_UNUSUAL, *map(covering_glob, policy["drop"])]),
        folder=shlex.quote(str(folder)),
        before=shlex.join(policy["default"]),
        after=shlex.join([*policy["target"], *policy["compile"]]),
        cache=shlex.join(policy["cache"]),
        compiled=StepKind.COMPILED,
        compiled_by_ninja=StepKind.COMPILED_BY_NINJA,
        kept=KEPT_DEPFILES,
        journal=shlex.quote(policy["journal"][0]),
    )


def covering_glob(pattern: str) -> str:
    """Return a shell pattern that matches at least what a regular expression does, by its longest required text."""
    if re.fullmatch(r"[\w,=-]+", pattern):
        return pattern
    outside_groups, changes = re.sub(r"\\.|\[[^]]*\]|\{[^}]*\}", "*", pattern), 1
    while changes:
        outside_groups, changes = re.subn(r"\([^()]*\)", ".", outside_groups)
    required = re.findall(r"[\w,=-]+", re.sub(r".[?*]", ".", outside_groups))
    if not required or "|" in outside_groups or "(?i" in pattern:
        return "*"
    return f"*{max(required, key=len)}*"
