"""Runs a project's own runner, and describes each test that it started as an attempt of its own. It decides nothing."""

import math
import signal
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from sanrig.checkers.log_folder import log_files
from sanrig.checkers.logs.log_files import SANITIZER_LOG
from sanrig.checkers.logs.processes import read_processes
from sanrig.checkers.options import with_options
from sanrig.checkers.sanitizers import occasions
from sanrig.core import files
from sanrig.core.exits import Exit, Stop
from sanrig.core.model import Invocation, Span, Status
from sanrig.core.process import spawn
from sanrig.engine.attempt import Attempt, Outcome
from sanrig.engine.job import Job
from sanrig.execute import unclaimed
from sanrig.execute.context import RunContext
from sanrig.execute.launching import Launcher, StartedProcess
from sanrig.execute.runner_monitor import Followed, RunnerMonitor
from sanrig.execute.symptoms import with_limits
from sanrig.execute.transcript import TAIL_LIMIT, Transcript
from sanrig.frameworks.reported import reported_cases
from sanrig.frameworks.runner import OnError, RunnerCall, RunnerResult
from sanrig.frameworks.suite import Test
from sanrig.runners import programs


class Part(NamedTuple):
    """One test, or the runner itself, before its logs have been read."""

    attempt: Attempt
    started: StartedProcess
    transcript: Transcript
    began: float


class RunnerRun:
    def __init__(self, context: RunContext, launcher: Launcher, job: Job, folder: Path) -> None:
        """Start the runner and wait for it. Raises OSError if it cannot start."""
        runner = job.suite.runner
        assert runner
        self._context, self._job, self._runner, self._folder = context, job, runner, folder
        launch, variables = launcher.environment(job, folder)
        self._began = time.monotonic()
        self._listed = {test.id: test for test in job.suite.listed}
        with tempfile.TemporaryDirectory(dir=context.build.tree.path / "state") as scratch:
            call = self._call(variables, Path(scratch))
            command = with_limits(runner.command(call), job.options.remedies)
            child = spawn(command)
            self._started = StartedProcess(
                child, launch, Invocation(job.suite.argv[0], job.suite.argv[1:], str(command.cwd))
            )
            self._monitor = RunnerMonitor(context, job, runner, folder)
            self.exit = self._monitor.follow(child)
            consoles = {name: test.transcript.recent for name, test in self._monitor.tests.items()}
            self._results = list(runner.results(call, consoles))
        output = self._monitor.transcript.text() if self.exit.code else ""
        self._failed_goal = runner.failed_goal(call, output)
        self._ended = time.monotonic()
        self._started_programs = programs.programs_beside(folder)
        if self._started_programs and not self.exit.is_abnormal and call.on_error is not OnError.IGNORE:
            runner.keep_binaries([path for each in self._started_programs for path in each.targets], output)

    @property
    def has_skipped_programs(self) -> bool:
        return any(test.is_skipped for test in self._monitor.tests.values())

    def parts(self) -> list[Part]:
        """Return the tests in the order of their starts, and last the runner itself."""
        tests = sorted([*map(self._named, self._results), *self._programs()], key=lambda part: part.began)
        unclaimed.claim(self._context.logs, self._started.child.pid, self._folder)
        self._hand_over_logs(tests)
        name = self._job.suite.name
        goals = [test.id for test in self._job.tests if test.is_goal]
        name = self._failed_goal or (goals[0] if goals and name not in goals else name)
        own = self._attempt(Test(name, is_goal=True), self.exit, self._ended - self._began, self._monitor.transcript)
        return [*tests, Part(own, self._started, self._monitor.transcript, self._began)]

    def spans(self, parts: list[Part]) -> Iterator[Span]:
        """Yield the timeline. The runner has the first lane, and each test the first other one that is free."""
        job, profile, lanes = self._job, self._context.build.profile.name, list[float]()
        for part in parts:
            end = part.began + part.attempt.seconds
            lane = next((number for number, free in enumerate(lanes) if free <= part.began + 0.01), len(lanes))
            lanes[lane : lane + 1] = [end]
            name = part.attempt.tests[0].id
            log = f"logs/{profile}/{part.attempt.folder.name}"
            worker = 0 if part is parts[-1] else lane + 1
            yield Span(profile, name, 1, worker, part.began, end, log, reason=job.reason)

    def _call(self, variables: dict[str, str], scratch: Path) -> RunnerCall:
        context, options, settings = self._context, self._job.options, self._context.request.settings
        variables[programs.RUNNER] = str(self._folder)
        if options.adjust and self._job.tests[0].is_goal:  # a trial of a goal takes all its programs as one test
            variables[programs.RUNNER] = ""
        if not self._job.suite.listed:  # a race would stop the runner
            variables = with_options(variables, occasions.NO_RACE_EXIT_CODE)
        if options.may_start:
            variables[programs.SELECTS] = "1"
        if options.on_error is not OnError.STOP:
            variables[programs.KEEP_GOING] = "1"
        return RunnerCall(
            tests=frozenset(test.id for test in self._job.tests),
            logs=self._folder,
            scratch=scratch,
            env=variables,
            prefix=context.env.command_prefix(self._folder),
            on_error=options.on_error,
            jobs=settings.jobs,
            timeout=context.time_limit(self._job.suite) * options.timeout_factor,
            most_seconds=(settings.timeout or math.inf) * options.timeout_factor,
            timeout_factor=context.timeout_factor * options.timeout_factor,
        )

    def _named(self, result: RunnerResult) -> Part:
        logs = self._folder.with_name(result.logs) if result.logs else self._context.new_log_folder()
        followed = self._followed(logs)
        transcript = followed.transcript if result.output is None else _written(logs, result.output)
        seconds = _seconds(followed) if result.seconds is None else result.seconds
        code = int(result.status.is_failure) if result.code is None else result.code
        stop = Stop.TIMEOUT if result.status is Status.TIMEOUT else followed.stop
        if result.status is Status.NOT_RUN:
            stop = stop or self.exit.stop
        attempt = self._attempt(self._listed.get(result.id) or Test(result.id), Exit(code, stop), seconds, transcript)
        attempt = replace(attempt, verdict=Outcome(result.status, note=result.note))
        return Part(attempt, self._started_as(followed.pid), transcript, followed.began)

    def _programs(self) -> Iterator[Part]:
        failed_steps = {
            program.step for program in self._started_programs if self._followed(program.logs).precedes_error
        }
        for program in self._started_programs:
            followed = self._followed(program.logs)
            if followed.is_skipped:
                continue
            ending, verdict = Exit(1 if program.code is None else program.code), None
            if program.ended is None:
                ending = Exit(-signal.SIGKILL, followed.stop or self.exit.stop)
                verdict = Outcome(Status.CRASHED, note="it was killed by a signal, or left running")
            test = Test(self._monitor.id_of(program))
            attempt = self._attempt(test, ending, _seconds(followed), followed.transcript)
            attempt = replace(
                attempt,
                output=_redirected_output(program) + attempt.output,
                verdict=verdict,
                is_tolerated=not (program.has_died or ending.stop) and self._has_passed(program.step, failed_steps),
            )
            started = self._started_as(program.pid)._replace(invocation=program.invocation)
            yield Part(attempt, started, followed.transcript, followed.began)

    def _has_passed(self, step: int, failed_steps: set[int]) -> bool:
        """Whether this line of a recipe succeeded. Only a serial Make tells which lines failed."""
        if self._job.options.on_error is OnError.IGNORE or self.exit.stop:
            return False
        is_told = self._monitor.saw_make_error and (self._context.request.settings.jobs or 1) == 1
        return not self.exit.code or (is_told and step != 0 and step not in failed_steps)

    def _attempt(self, test: Test, ending: Exit, seconds: float, transcript: Transcript) -> Attempt:
        cases = () if test.is_goal else reported_cases(transcript.text(), self._job.suite.case_format)
        return Attempt(
            replace(self._job, tests=(test,)),
            ending,
            seconds,
            framework_was_silent=True,
            output=transcript.recent(),
            folder=transcript.log.parent,
            cases=tuple(cases),
        )

    def _followed(self, logs: Path) -> Followed:
        """Return the record of the test with these logs, and make one if its start marker was lost."""
        if logs.name not in self._monitor.tests:
            self._monitor.tests[logs.name] = Followed(logs, 0, _written(logs, b""), self._began, self._began)
        return self._monitor.tests[logs.name]

    def _started_as(self, pid: int) -> StartedProcess:
        return self._started._replace(child=replace(self._started.child, pid=pid))

    def _hand_over_logs(self, tests: list[Part]) -> None:
        """Move logs from the runner's folder to that of their test, which the pid or else the time identifies."""
        strays = log_files(self._folder)
        if not strays:
            return
        owners = {str(pid): part for part in tests for pid in read_processes(part.attempt.folder)}
        owners |= {str(part.started.child.pid): part for part in tests}
        for path in strays:
            written = path.stat().st_mtime - time.time() + time.monotonic()
            running = [part for part in tests if part.began <= written <= part.began + part.attempt.seconds]
            owner = owners.get(path.suffix[1:])
            if not owner and len(running) == 1 and path.name.startswith(SANITIZER_LOG):
                owner = running[0]
            if owner and not (owner.attempt.folder / path.name).exists():
                path.rename(owner.attempt.folder / path.name)


def _written(logs: Path, output: bytes) -> Transcript:
    transcript = Transcript(logs / "output.txt", None, lambda _: None)
    transcript.feed(output)
    transcript.close()
    return transcript


def _seconds(test: Followed) -> float:
    return (test.ended or test.began) - test.began


def _redirected_output(program: programs.Program) -> str:
    """Return the end of the files to which a failed program's output was redirected."""
    texts = []
    for path in map(Path, dict.fromkeys([program.stdout, program.stderr]) if program.code != 0 else ()):
        if path.is_absolute() and path.is_file():
            texts.append(files.tail(path, TAIL_LIMIT).decode("utf-8", "replace"))
    return "".join(texts)
