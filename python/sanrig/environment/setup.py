"""Gathers what a `RunEnv` is made of, and writes the few files that it refers to."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sanrig.build.injection import inside_install
from sanrig.build.injection.linked import coverage_preloads
from sanrig.build.inventory import AVX512, BUILT_IN_OPTION, OWN_DELETE, OWN_SUPPRESSIONS
from sanrig.build.result import Build, Installed
from sanrig.build.sources.places import redirected
from sanrig.build.workspace import host_settings
from sanrig.checkers import Built, Needs, checkers_of, options
from sanrig.checkers.sanitizers.cuda_driver import DRIVER_RULES
from sanrig.core import files
from sanrig.core.profile import Profile
from sanrig.environment.dsyms import link_dsyms
from sanrig.environment.libraries import library_path
from sanrig.environment.run_env import EnvVariable, Launch, RunEnv
from sanrig.environment.valgrind_stand_in import stand_in_entries
from sanrig.findings import suppressions
from sanrig.findings.symbols.symbolizer import find_symbolizer
from sanrig.inside.bootstrap import UNCLAIMED_LOGS
from sanrig.settings import Settings
from sanrig.toolchain import Toolchain


def bare_environment(profile: Profile, toolchain: Toolchain, settings: Settings) -> RunEnv:
    """Return an environment for a program that needs nothing of a build."""
    env = RunEnv(profile, toolchain, dict(os.environ), has_cuda=settings.cuda or profile.cuda)
    env = replace(env, traces_growth=settings.leaks == "growth")
    return replace(env, checks_leaks=settings.leaks != "off" and not env.turns_leaks_off(Launch()))


def suppression_rules(env: RunEnv, settings: Settings) -> tuple[suppressions.Rule, ...]:
    named = (env.user_options(variable, Launch()).get("suppressions") for variable in options.VARIABLES.values())
    return suppressions.read_rules(dict.fromkeys([*settings.suppressions, *(Path(name) for name in named if name)]))


def environment_for(build: Build, bare: RunEnv, rules: Sequence[suppressions.Rule]) -> RunEnv:
    is_clang = build.toolchain.family == "clang" and not build.toolchain.platform.uses_dlls
    symbolizer = find_symbolizer() if is_clang else None
    has_cuda = bare.has_cuda or any(artifact.uses_cuda for artifact in build.all_artifacts)
    env = replace(
        bare,
        base=_inherited(build, bare),
        has_cuda=has_cuda,
        traces_growth=bare.traces_growth and bare.has_leak_sanitizer and bare.checks_leaks,
        suppression_files=_suppression_files(
            build, [*rules, *(DRIVER_RULES if has_cuda and bare.has_leak_sanitizer else ())]
        ),
        symbolizer=symbolizer and os.path.realpath(symbolizer),
        needs_names=any(OWN_SUPPRESSIONS in artifact.markers for artifact in build.all_artifacts),
        replaces_new=any(OWN_DELETE in artifact.markers for artifact in build.all_artifacts),
        built_in_options=_built_in_options(build),
        leak_switches=_leak_switches(build),
        native=_native_entries(build),
        watched=tuple(stand_in_entries(build, bare.base)),
        python=_python_entries(build, build.installed) if build.installed else (),
    )
    binaries = tuple(artifact.binary for artifact in build.all_artifacts)
    has_avx512 = any(AVX512 in artifact.markers for artifact in build.all_artifacts)
    is_free_threaded = bool(build.interpreter and build.interpreter.is_free_threaded)
    env = env.fitted_to(Built(binaries, bool(build.installed), build.tree.inside, has_avx512, is_free_threaded))
    if env.traces_growth:
        env = replace(env, needs=(*env.needs, _tracer_needs(build)))
    _prepare_python(build, env)
    if build.toolchain.platform.uses_dlls:
        from sanrig.environment.dlls import stage_runtime

        stage_runtime(build)
    elif build.toolchain.platform.uses_dsyms and build.installed:
        link_dsyms(build.installed.artifacts, build.artifacts)
    return env


def _tracer_needs(build: Build) -> Needs:
    tracer = inside_install.tracer_library(build.tree, build.toolchain, has_sanitizer=True)
    return Needs(
        variables=(options.Option("LD_PRELOAD", str(tracer), "counts what each process holds, for --leaks growth"),),
        options=(options.Option("verify_asan_link_order", "0", "the tracer is loaded first, and leaves malloc alone"),),
    )


def _inherited(build: Build, bare: RunEnv) -> Mapping[str, str]:
    if not build.project.is_built_in_a_copy:
        return bare.base
    tree = build.tree.path
    real = tree.resolve()
    copies = {tree / copy.relative_to(real): path for copy, path in build.copies.items() if copy.is_relative_to(real)}
    return redirected(bare.base, copies, tree)


def _built_in_options(build: Build) -> tuple[str, ...]:
    markers = {marker for artifact in build.all_artifacts for marker in artifact.markers}
    return tuple(sorted(each.removeprefix(BUILT_IN_OPTION) for each in markers if each.startswith(BUILT_IN_OPTION)))


def _suppression_files(build: Build, rules: Sequence[suppressions.Rule]) -> dict[str, str]:
    paths = {}
    for variable, text in suppressions.for_runtimes(rules).items():
        paths[variable] = str(build.tree.inside / f"{variable}.supp")
        files.update_text(Path(paths[variable]), text)
    return paths


def _leak_switches(build: Build) -> Path:
    folder = build.tree.inside / "programs"
    for artifact in build.all_artifacts:
        if artifact.binary.kind == "program" and not (folder / artifact.path.name).exists():
            files.write_text(folder / artifact.path.name, "leak_check_at_exit=1\n")
    return folder


def hosts_python(build: Build) -> bool:
    """Whether a Python that a CTest test starts may load the build's code."""
    has_library = any(artifact.binary.kind == "library" for artifact in build.artifacts)
    needs_help = build.toolchain.platform.uses_dlls or build.toolchain.runtime(build.profile.sanitizers)
    return has_library and bool(needs_help)


def _native_entries(build: Build) -> tuple[EnvVariable, ...]:
    entries = [EnvVariable("PYTHONPYCACHEPREFIX", str(build.tree.bytecode), ("keeps bytecode out of the sources",))]
    if hosts_python(build):
        reason = "lets any Python load this build's libraries, without affecting other programs"
        entries.append(EnvVariable("PYTHONPATH", str(build.tree.inside), (reason,)))
    return tuple(entries)


def _python_entries(build: Build, installed: Installed) -> tuple[EnvVariable, ...]:
    tree = build.tree.path
    is_free_threaded = installed.site.parent.name.endswith("t")  # lib/python3.14t; it refuses PYTHONMALLOC=malloc
    needs_malloc = any(checker.tracks_heap for checker in checkers_of(build.profile)) and not is_free_threaded
    wanted = (
        ("PATH", installed.python.parent, "the environment with the package; its Python loads the runtime by itself"),
        ("VIRTUAL_ENV", installed.python.parents[1], "as above"),
        ("PYTHONPYCACHEPREFIX", build.tree.bytecode, "keeps bytecode out of the sources"),
        ("PYTHONMALLOC", needs_malloc and "malloc", "lets the sanitizer see each Python object"),
        ("PYTHONHASHSEED", os.environ.get("PYTHONHASHSEED", "0"), "every process collects the same tests"),
        ("PY_IGNORE_IMPORTMISMATCH", "1", "tests inside the package are imported from the installed copy"),
        ("HYPOTHESIS_STORAGE_DIRECTORY", build.tree.hypothesis, "keeps its database out of the sources"),
        ("COVERAGE_FILE", os.environ.get("COVERAGE_FILE", tree / "coverage"), "the same for pytest-cov's data"),
    )
    return tuple(EnvVariable(name, str(value), (reason,)) for name, value, reason in wanted if value)


def _variables(env: RunEnv, launch: Launch) -> dict[str, str]:
    return {entry.name: entry.value for entry in env.entries(launch) if entry.name != "PATH"}


def _prepare_python(build: Build, env: RunEnv) -> None:
    host = host_settings(build.profile, build.toolchain)
    if build.installed or hosts_python(build):
        first = inside_install.python_preloads(build.tree, build.toolchain, build.profile.sanitizers)
        host = host._replace(
            preload=[*first, *host.preload],
            checks_leaks=env.has_leak_sanitizer and env.checks_leaks,
            traces_growth=env.traces_growth,
            compiler=build.toolchain.c_command,
            binaries=[str(artifact.path) for artifact in build.artifacts],
        )
    if host.checks_leaks and not build.installed:
        inside_install.prepare_found_pythons(build.tree, build.toolchain)
    if build.toolchain.platform.uses_dlls:
        host = host._replace(dll_folders=library_path(build, None, is_python=True))
    if installed := build.installed:
        from sanrig.build.systems.package.install import source_parent

        launch = Launch(is_python=True, library_path=library_path(build, None, is_python=True))
        sources = {name: source_parent(build.project, name) for name in installed.packages}
        host = host._replace(
            fallback=_variables(env, launch),
            logged_fallback=_variables(env, replace(launch, logs=Path(UNCLAIMED_LOGS))),
            preload=[*host.preload, *coverage_preloads(build.tree, build.profile, build.toolchain)],
            prefix=str(installed.python.parents[1]),
            site=str(installed.site),
            packages={name: str(folder) if folder else None for name, folder in sources.items()},
            binaries=[str(artifact.path) for artifact in installed.artifacts],
        )
        inside_install.hook_into(installed.site, build.tree)
    inside_install.write_host(build.tree, host)
