"""Runs whole commands, and owns their folders, reporters and error handling."""

import errno
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from sanrig.build.project import Project
from sanrig.build.result import Build
from sanrig.build.search.identify import identify
from sanrig.build.tree import MADE_BY_COMMANDS, StepFailed, profile_of
from sanrig.core import files, owned
from sanrig.core.errors import CannotVouch, FoundBugs, UsageError
from sanrig.core.events import Emit, Event, Remark, StageStarted, broadcast
from sanrig.core.masking import Secrets
from sanrig.core.model import Baseline, Problem
from sanrig.core.process import orphans
from sanrig.report import baseline, folder, github
from sanrig.report.summary import Collector, Summary
from sanrig.report.terminal import Terminal, details
from sanrig.settings import Request
from sanrig.settings.profiles import refuse_unchecked_by_accident
from sanrig.stages import build_findings, preparation
from sanrig.stages.last_options import remember_options
from sanrig.stages.partitioning import folder_in_repository
from sanrig.stages.reproduce import next_command

MOST_NAMED = 5

Prepare = Callable[[], preparation.Prepared]
Run = Callable[[threading.Event, Baseline], None]


def test(request: Request, *, compile: bool = True) -> Summary:
    """Build what is stale, run the tests, print and write the reports. Only a `UsageError` is raised."""
    from sanrig.stages import testing

    project = identify(request.directory, request.settings)
    for profile in () if request.archive else request.profiles:
        refuse_unchecked_by_accident(profile, request.settings.profile)

    if not compile:
        request = replace(request, settings=replace(request.settings, plain_build=False))

    def run(prepare: Prepare, emit: Emit, cancelled: threading.Event, known: Baseline) -> None:
        try:
            prepared = prepare()
        except CannotVouch as error:
            emit(_build_problem(request, error))
        else:
            testing.test(prepared, cancelled, known)

    return reported(
        request, lambda emit: [partial(run, each, emit) for each in preparations(request, project, emit, compile)]
    )


def _build_problem(request: Request, error: CannotVouch) -> Problem:
    """Add whose fault the error is, and the command that gets past it."""
    from sanrig.stages.plain_build import judge_build

    fault = judge_build(request, error) if isinstance(error, StepFailed) else ""
    return Problem(
        error.message, f"{fault} {error.hint}".strip(), next_command(request, error.run_first, error.add_options)
    )


def reported(request: Request, plan: Callable[[Emit], Sequence[Run]]) -> Summary:
    """Carry out the planned runs, one for each profile, then print and write the reports."""
    known = _known_findings(request)
    terminal = Terminal(request.verbose, known)
    collector = Collector(known)
    cancelled = threading.Event()
    secrets = Secrets.around(request.directory)
    emit, interrupted = secrets.guarding(broadcast([collector, terminal])), False

    def summarize() -> Summary:
        summary = replace(collector.summary(interrupted), folder=folder_in_repository(request.directory))
        return summary if known is None else baseline.apply(summary, known, request.directory)

    folder.open_folder(request.report_dir)
    with ExitStack() as stack:
        stack.callback(terminal.close)
        stack.enter_context(_locked(request.report_dir, emit))
        try:
            for path in folder.clear(request.report_dir):
                emit(Remark(owned.kept_text(path)))
            with session(request, emit, lock=request.build_dir != request.report_dir):
                remember_options(request)
                for run in plan(emit):
                    with _as_problem(emit, request.report_dir):
                        run(cancelled, known or Baseline())
                    if cancelled.is_set():
                        break
        except KeyboardInterrupt:
            interrupted = True
        except OSError as error:
            emit(_problem(error))
        with _as_problem(emit, request.report_dir):
            folder.write_reports(summarize(), request.report_dir, secrets)
        summary = summarize()
        terminal.conclude(summary, request.report_dir)
    if not request.partition:  # for partitions, the merge publishes once
        github.publish(summary)
    return summary


def preparations(
    request: Request, project: Project, emit: Emit, compile: bool
) -> list[Callable[[], preparation.Prepared]]:
    """Return a function that prepares each profile's build, or the archive's."""
    if request.archive:
        from sanrig.stages import archiving

        return [partial(archiving.prepare, request, request.archive, emit)]
    return [
        partial(preparation.prepare, request, project, profile, emit, compile, needs_tests=True)
        for profile in request.profiles
    ]


def _known_findings(request: Request) -> Baseline | None:
    if request.no_baseline or not request.has_baseline:
        return None
    if not request.baseline_file.exists():
        hint = "Check the path. To make it, run with --no-baseline and then 'sanrig record baseline'."
        raise UsageError(f"The baseline {request.baseline_file} does not exist.", hint)
    return baseline.read_baseline(request.baseline_file)


def build(request: Request, *, compile: bool = True) -> list[Build]:
    """Build each profile, or with `compile` off only configure it. Raises a `SanrigError` if that fails."""
    if request.archive and (len(request.profiles) > 1 or not compile):
        raise UsageError("--archive needs exactly one profile, fully built.", "Give -p once, without --configure-only.")
    project = identify(request.directory, request.settings)
    has_baseline = request.has_baseline and request.baseline_file.exists()
    known = _known_findings(request) if has_baseline else None
    terminal, collector = Terminal(baseline=known), Collector(known)
    emit = Secrets.around(request.directory).guarding(broadcast([collector, terminal]))
    builds = []
    try:
        with session(request, emit):
            for profile in request.profiles:
                if compile:
                    prepared = preparation.prepare(request, project, profile, emit)
                    build_findings.report(request, profile, prepared.build.tree, prepared.finding_builder)
                    _deliver(request, prepared.build)
                    builds.append(prepared.build)
                else:
                    preparation.configure(request, project, profile, emit)
    finally:
        terminal.close()
    summary = collector.summary()
    terminal.show(details(summary))
    if summary.new_findings:
        raise FoundBugs("The build ran a program that has a bug.", "See the findings above.")
    if summary.problems:
        raise CannotVouch("Tests of this build could not be trusted.", "See the reasons above.")
    return builds


def _deliver(request: Request, build: Build) -> None:
    archive, emit = request.archive, build.tree.emit
    emit(Remark(f"[{build.profile.name}] Built in {build.tree.path.resolve()}"))
    if archive:
        from sanrig.stages.archiving import pack

        pack(request, build, archive)
        emit(Remark(f"[{build.profile.name}] Wrote {archive} ({archive.stat().st_size / 2**20:,.1f} MiB)"))


def clean(request: Request) -> Iterator[str]:
    """Delete the build trees of the request's profiles, or all of them if it names none. Yields what it has done."""
    if not request.build_dir.is_dir():
        return
    names = {profile.name for profile in request.profiles} if "profiles" in request.options else None
    made = owned.folders_in(request.build_dir)
    trees = [path for path in made if owned.is_build_tree(path) or path.name in ("sanrig-cache", "bisect")]
    if not trees and not owned.is_ours(request.build_dir):
        raise UsageError(f"sanrig built nothing in {request.build_dir}, so it deletes nothing.", "Check --build-dir.")
    with _locked(request.build_dir, aside):
        for tree in (tree for tree in trees if names is None or profile_of(tree) in names):
            if tree.name == "bisect":
                from sanrig.fixing.checkout import forget_worktree

                forget_worktree(tree / "checkout")
            kept = owned.remove(tree)
            yield f"Deleted the build in {tree}" if kept else f"Deleted {tree}"
            yield from map(owned.kept_text, kept)
    if names is None:
        others = [path for path in sorted(request.build_dir.glob("[!.]*")) if path not in trees]
        yield from (f"Kept {path}, which is no build of sanrig's." for path in others[:MOST_NAMED])
        if others[MOST_NAMED:]:
            yield f"Kept {len(others) - MOST_NAMED:,} more."


def aside(event: Event) -> None:
    """Print progress on stderr, for commands whose stdout is their result."""
    if isinstance(event, StageStarted | Remark):
        print(event.text, file=sys.stderr)
    elif isinstance(event, Problem):
        print(f"{event.message}\n{event.hint}", file=sys.stderr)


def run_in_foreground(argv: Sequence[str], cwd: str | None = None, env: Mapping[str, str] | None = None) -> int:
    with interrupts_ignored():
        return subprocess.call(argv, cwd=cwd, env=env)


@contextmanager
def interrupts_ignored() -> Iterator[None]:
    """Ignore Ctrl-C, so that it goes only to the command in the foreground, which may be a debugger."""
    previous = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


@contextmanager
def session(request: Request, emit: Emit, lock: bool = True) -> Iterator[None]:
    """Lock the build folder, and end every child process on the way out."""
    with ExitStack() as stack:
        owned.adopt(request.build_dir)
        if lock:
            stack.enter_context(_locked(request.build_dir, emit))
        owned.give_back(request.build_dir, folder.WRITERS)
        stack.enter_context(owned.filling(request.build_dir, later=MADE_BY_COMMANDS))
        stack.enter_context(orphans.swept())
        stack.enter_context(_termination_as_interrupt())
        yield


def _locked(path: Path, emit: Emit) -> AbstractContextManager[None]:
    return files.locked(path, lambda: emit(Remark(f"Waiting for another sanrig that is using {path}")))


@contextmanager
def _termination_as_interrupt() -> Iterator[None]:
    names = ("SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    handled = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in handled:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def _as_problem(emit: Emit, report_dir: Path) -> Iterator[None]:
    """Report an error as a problem, so that the next profile still runs."""
    try:
        yield
    except UsageError:
        raise
    except (CannotVouch, OSError) as error:
        emit(_problem(error))
    except Exception as error:
        emit(_internal_error(error, report_dir / "logs" / folder.INTERNAL_ERROR))


def _internal_error(error: Exception, log: Path) -> Problem:
    import traceback

    with suppress(OSError):
        files.write_text(log, "".join(traceback.format_exception(error)))
    return Problem(f"Internal error in sanrig: {error!r:.300}", f"Please report it, with {log}")


def _problem(error: CannotVouch | OSError) -> Problem:
    if isinstance(error, CannotVouch):
        return Problem(error.message, error.hint)
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    hint = "Free some space, or name another --build-dir and --report-dir." if is_full else "Check that path."
    return Problem(": ".join(map(str, filter(None, [error.filename, error.strerror or error]))), hint)
