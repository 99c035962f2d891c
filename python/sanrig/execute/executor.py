"""Runs one job in a process, and reads what it left behind. It decides nothing."""

import errno
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from sanrig.checkers.log_folder import Logs, log_files
from sanrig.checkers.logs.crash_log import crash_stack
from sanrig.checkers.logs.hang_log import timeout_stacks
from sanrig.checkers.logs.processes import LeakCheckStatus, Process, read_processes
from sanrig.core.events import Detail
from sanrig.core.exits import Exit
from sanrig.core.model import Problem, Span, Status
from sanrig.engine.attempt import Attempt, Evidence
from sanrig.engine.job import Job, Watch
from sanrig.execute import evidence, state_watch, unclaimed
from sanrig.execute.context import RunContext
from sanrig.execute.launching import Launcher, StartedProcess
from sanrig.execute.monitor import Monitor
from sanrig.execute.runner_run import RunnerRun
from sanrig.execute.sweep import Ending, Receipt
from sanrig.execute.symptoms import with_remedies
from sanrig.execute.transcript import LOG_LIMIT, Transcript
from sanrig.frameworks.suite import Message, Suite, Topic


class Executor:
    def __init__(self, context: RunContext) -> None:
        self.context, self.launcher = context, Launcher(context)
        self.python_session: str | None = None  # the output of a pytest that ran tests itself, and not in a fork
        self.jobs: dict[Path, Job] = {}  # by log folder
        self._sessions: dict[str, Path] = {}  # the log folder of each session id

    def run(self, job: Job, worker: int = 0) -> Attempt:
        """Run a job.

        Every test and every command of the user's starts here, and its attempt must go into `Accounts`.
        """
        attempt = self._run(job, worker)
        for each in attempt.parts or [attempt]:
            if not each.start_error:
                self.jobs[each.folder] = each.job
                self.context.trail.endings[each.folder] = _ending(each)
        if job.suite.is_python and not attempt.was_forked and self.python_session is None:
            self.python_session = attempt.output
        return attempt

    def retire(self, suite: Suite) -> None:
        self.launcher.retire(suite)

    def late_evidence(self) -> Iterator[tuple[Path, Evidence]]:
        """Yield the evidence in logs that have grown since they were read.

        A background process can outlive its test.
        """
        context, receipts = self.context, self.context.trail.receipts
        for session in unclaimed.sessions(context.logs):
            if session not in self._sessions:
                self._sessions[session] = context.new_log_folder()
            unclaimed.claim(context.logs, session, self._sessions[session])
        for folder in sorted(path for path in context.logs.iterdir() if path.is_dir()):
            if context.env.traces_growth:
                _judge_growth(folder, 0, None)
            logs = log_files(folder)
            grown = [path for path in logs if path.stat().st_size != receipts.get(path, Receipt()).size]
            evidence.acknowledge_processes(context, folder)
            if grown:
                processes = read_processes(folder)
                known = {each for path in logs for each in receipts.get(path, Receipt()).successors}
                late = evidence.evidence_in(context, evidence.read_reports(context, grown, None, processes))
                new = (finding for finding in (*late.findings, *late.placed) if finding.id not in known)
                yield folder, replace(late, findings=tuple(new), placed=())

    def _run(self, job: Job, worker: int) -> Attempt:
        context, name = self.context, self.context.build.profile.name
        folder, began = context.new_log_folder(), time.monotonic()
        if context.request.verbose:
            context.emit(Detail(f"  {folder.name}: {_describe(job)}"))
        try:
            start = partial(RunnerRun, context, self.launcher) if job.suite.runner else self.launcher.start
            started = start(job, folder)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            return Attempt(job, Exit(127), start_error=f"cannot start: {error.strerror}: {error.filename}")
        if isinstance(started, RunnerRun):
            return self._with_parts(job, started)
        monitor = Monitor(context, job, folder / "output.txt")
        attempt = replace(monitor.follow(started.child), was_forked=started.is_fork)
        if job.options.watch is not Watch.OFF:
            attempt = replace(attempt, state=state_watch.read_record(folder))
        log = f"logs/{name}/{folder.name}"
        context.emit(
            Span(name, job.suite.name, len(job.tests), worker, began, time.monotonic(), log, reason=job.reason)
        )
        attempt = self._with_evidence(attempt, started, monitor.transcript, monitor.messages)
        if context.build.toolchain.platform.has_exception_codes and attempt.exit.code:
            from sanrig.execute.windows import with_exception

            attempt = with_exception(attempt, context, context.env.variables(started.launch))
        return attempt

    def _with_parts(self, job: Job, run: RunnerRun) -> Attempt:
        parts = run.parts()
        if job.options.adjust:  # a trial is about one test, and `late_evidence` reads the rest
            part = next((part for part in parts if part.attempt.tests[0].id == job.tests[0].id), parts[-1])
            return self._with_evidence(replace(part.attempt, job=job), part.started, part.transcript)
        for span in run.spans(parts):
            self.context.emit(span)
        attempts = tuple(self._with_evidence(part.attempt, part.started, part.transcript) for part in parts)
        return Attempt(job, run.exit, parts=attempts, has_skipped_programs=run.has_skipped_programs)

    def _with_evidence(
        self, attempt: Attempt, started: StartedProcess, transcript: Transcript, messages: Sequence[Message] = ()
    ) -> Attempt:
        context, folder, pid = self.context, attempt.folder, started.child.pid
        if started.server:
            started.server.hand_over_log(pid, folder)
        session = unclaimed.own_session() if attempt.job.options.on_terminal else pid
        self._sessions[str(session)] = folder
        unclaimed.claim(context.logs, session, folder)
        if context.env.traces_growth:
            _judge_growth(folder, pid, attempt.suite)
        processes = read_processes(folder)
        logs = evidence.read_reports(context, log_files(folder), transcript, processes)
        found = evidence.with_messages(evidence.evidence_in(context, logs, started.invocation), messages)
        found = self._with_origin(found, attempt, logs, processes, pid)
        attempt = replace(attempt, evidence=found)
        if attempt.exit.is_abnormal:
            symbolized = context.finding_builder.symbolized
            attempt = replace(
                attempt, crash_stack=timeout_stacks(folder, symbolized) or crash_stack(folder, symbolized)
            )
        if attempt.lacked_runtime:  # it runs again with the runtime
            return replace(attempt, evidence=evidence.without_preload_problem(found))
        missed, unchecked = self._leak_checks(attempt, started, messages, logs, processes)
        if attempt.ran_out_of_memory and not attempt.exit.code:
            message = f"The sanitizer ended a child of {attempt.suite.name} for lack of memory, and the test went on."
            missed.append(Problem(message, "Raise the limit on its memory, or run fewer workers."))
        if attempt.suite.reads_output and transcript.is_abridged:
            message = f"{attempt.suite.name} is judged by its output, and printed more than {LOG_LIMIT >> 20} MiB."
            missed.append(Problem(message, "Make it print less."))
        found = replace(found, problems=(*found.problems, *missed), unchecked=(*found.unchecked, *unchecked))
        return with_remedies(replace(attempt, evidence=found), context.build)

    def _with_origin(
        self, found: Evidence, attempt: Attempt, logs: Logs, processes: dict[int, Process], pid: int
    ) -> Evidence:
        """Work out whether the reports explain the exit. They do only for a process that they could have ended."""
        job, env = attempt.job, self.context.env
        is_childs = bool(logs.pids) and str(pid) not in logs.pids
        if job.framework and (is_childs or job.options.to_stderr) and not attempt.interrupted and job.tests:
            is_native = not job.suite.is_python
            sources = self.context.finding_builder.sources
            is_death_test = is_native and evidence.is_death_test(job.tests[0], found.findings, sources)
            return replace(found, set_exit_code=False, ended_process=False, is_death_test=is_death_test)
        # A case that has finished cannot have died in its own process.
        is_whole = attempt.cases and all(case.status is not Status.CRASHED for case in attempt.cases)
        if job.suite.runner and is_whole:
            fatal = [finding for finding in found.findings if env.ends_process(finding.kind)]
            if fatal and evidence.is_in_death_macro(fatal, self.context.finding_builder.sources):
                return replace(found, set_exit_code=False, ended_process=False, is_death_test=True)
        # The linked leak check leaves the exit code alone.
        if any(process.leak_check is LeakCheckStatus.LEAKED for process in processes.values()):
            return replace(found, set_exit_code=any(env.sets_exit_code(f.kind) for f in found.findings if not f.leak))
        return found

    def _leak_checks(
        self,
        attempt: Attempt,
        started: StartedProcess,
        messages: Sequence[Message],
        logs: Logs,
        processes: dict[int, Process],
    ) -> tuple[list[Problem], list[str]]:
        env, job, pid, name = self.context.env, attempt.job, started.child.pid, attempt.suite.name
        if (
            not (env.has_leak_sanitizer and env.checks_leaks)
            or env.turns_leaks_off(started.launch)
            or job.options.is_trial
        ):
            return [], []
        unchecked = []
        if job.options.preload_runtime:
            unchecked.append(f"Leaks in the program that hosts {name}, which is not instrumented.")
        has_gone_wrong = attempt.is_cut_short or attempt.evidence.ended_process or bool(logs.faults)
        children = (process for number, process in processes.items() if number != pid)
        if not has_gone_wrong and any(process.leak_check is LeakCheckStatus.MISSING for process in children):
            unchecked.append(f"Leaks in processes of {name} that were killed, or had not ended when it did.")
        is_accounted = pid in processes or (started.server is not None and started.server.is_accounted)
        had_to_check = is_accounted and not has_gone_wrong and not attempt.exit.is_abnormal
        missed = list(evidence.missed_leak_checks(name, logs, processes, pid if had_to_check else None))
        is_python = job.suite.is_python
        if is_python and attempt.outcomes and not has_gone_wrong and all(m.topic != Topic.DONE for m in messages):
            message = f"pytest {attempt.exit} before its check for leaks had finished."
            missed.append(Problem(message, f"Read {attempt.folder.resolve() / 'output.txt'}\n{evidence.WITHOUT_LEAKS}"))
        return missed, unchecked


def _judge_growth(folder: Path, pid: int, suite: Suite | None) -> None:
    """Judge the growth of a test's processes. pytest's worker judges each test by itself, and does not need this."""
    from sanrig.growth.tables import judge_tables, remove_tables, write_log

    if suite and not suite.is_python:
        write_log(folder, pid, judge_tables(folder, {}, pid))
    remove_tables(folder)


def _ending(attempt: Attempt) -> Ending:
    is_fine = attempt.exit.code in (0, attempt.suite.rules.skip_code) or attempt.was_stopped or attempt.lacked_runtime
    tests = tuple(test.id for test in attempt.tests)
    bad_exit = "" if is_fine else str(attempt.exit)
    return Ending(attempt.suite.name, tests, bad_exit, attempt.job.options.is_trial)


def _describe(job: Job) -> str:
    tests = job.tests[0].id if len(job.tests) == 1 else f"{len(job.tests):,} tests of {job.suite.name}"
    return f"{tests} again: {job.reason}" if job.reason else tests
