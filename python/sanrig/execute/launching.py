"""Starts the process for a job: as a fork of a server where that is allowed, and otherwise afresh."""

import threading
from collections import Counter
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from sanrig.build.injection.inside_install import preload_library
from sanrig.core.model import Invocation
from sanrig.core.process import Child, Command, spawn, spawn_on_terminal
from sanrig.engine.job import Job, Watch
from sanrig.environment import Launch
from sanrig.environment.libraries import library_path
from sanrig.execute import state_watch
from sanrig.execute.context import RunContext
from sanrig.execute.servers import Server
from sanrig.execute.symptoms import with_limits
from sanrig.execute.transcript import Transcript
from sanrig.frameworks.suite import Suite
from sanrig.proof.host import needs_preload
from sanrig.proof.instrumentation import LOADER_LOG, program_of
from sanrig.remedies.table import remedied_variables

WORTH_A_SERVER = 4  # processes of one program
READY_SECONDS = 60
RERUN = {"SANRIG_RERUN": "1"}  # such a pytest leaves the session's reports alone


class StartedProcess(NamedTuple):
    child: Child
    launch: Launch
    invocation: Invocation
    server: Server | None = None  # that it is a fork of, or that runs the job itself

    @property
    def is_fork(self) -> bool:
        return self.server is not None and not self.server.has_run_job


class Launcher:
    def __init__(self, context: RunContext) -> None:
        self.python: Server | None = None  # the process that collected pytest's tests
        self.watches_loader = False  # nothing else will show that instrumented code ran
        self.listings: dict[Path, Suite] = {}  # the log folders of the processes that listed cases
        self._servers: dict[Suite, Server | None] = {}
        self._context = context
        self._library_paths: dict[tuple[str, ...], tuple[str, ...]] = {}
        self._small_jobs = Counter[Suite]()
        self._lock = threading.Lock()

    @cached_property
    def can_preload(self) -> bool:
        """Whether sanrig's helper can be put into a test program."""
        context = self._context
        is_plain = not (self._needs_preload or context.env.command_prefix(context.logs))
        return is_plain and context.build.toolchain.platform.runs_own_code and self._helper is not None

    def launch(self, suite: Suite, logs: Path, in_package: bool = False) -> Launch:
        build, is_python = self._context.build, in_package or suite.is_python
        key = (str(is_python), str(suite.cwd), *suite.argv[: len(build.toolchain.emulator) + 1])
        if key not in self._library_paths:
            program = None if is_python else program_of(suite, build)
            self._library_paths[key] = library_path(build, program, is_python)
        preloads = self._needs_preload and not is_python
        return Launch(logs, suite.rules.environment, self._library_paths[key], is_python, preloads)

    def start(self, job: Job, folder: Path) -> StartedProcess:
        """Start a job's process. Raises OSError if the program cannot start."""
        suite, env, adjust = job.suite, self._context.env, job.options.adjust
        arguments = _selection(job, folder)
        invocation = Invocation(suite.argv[0], (*suite.argv[1:], *arguments), str(suite.cwd))
        launch, watching = self._launch_for(job, folder), state_watch.variables(job)
        server = None if adjust or job.options.remedies else self._server_for(job, launch)
        if server:
            # Only what names the log folder differs from the server's own environment.
            changes = {entry.name: entry.value for entry in env.entries(launch) if str(folder) in entry.value}
            if child := server.start(folder, changes | watching, arguments, job.options.may_fork):
                return StartedProcess(child, launch, invocation, server)
        variables = self._variables(job, launch, folder, watching if launch.preload else {})
        command = Command((*env.command_prefix(folder), *suite.argv, *arguments), suite.cwd, variables)
        command = with_limits(command, job.options.remedies)
        child = spawn_on_terminal(command) if job.options.on_terminal else spawn(command)
        return StartedProcess(child, launch, invocation)

    def environment(self, job: Job, folder: Path) -> tuple[Launch, dict[str, str]]:
        """Return the launch and the variables for a job that a runner starts."""
        launch = self._launch_for(job, folder)
        return launch, self._variables(job, launch, folder, {})

    def _variables(self, job: Job, launch: Launch, folder: Path, more: dict[str, str]) -> dict[str, str]:
        variables = remedied_variables(self._context.env.variables(launch) | more, job.options.remedies)
        if launch.is_python and _is_partial_rerun(job):
            variables |= RERUN
        if self.watches_loader and not launch.announce:
            variables |= {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(folder / LOADER_LOG)}
        return job.options.adjust(variables) if job.options.adjust else variables

    def retire(self, suite: Suite) -> None:
        self._small_jobs.pop(suite, None)
        if server := self._servers.pop(suite, None):
            server.close()

    def close(self) -> None:
        for suite in list(self._servers):
            self.retire(suite)

    def _launch_for(self, job: Job, folder: Path) -> Launch:
        suite, options, build = job.suite, job.options, self._context.build
        in_package = options.on_terminal and build.installed is not None
        launch = replace(self.launch(suite, folder, in_package), explain=options.explain, to_stderr=options.to_stderr)
        if options.variables:
            given = dict(launch.given)
            joined = {name: f"{given.get(name) or ''}:{value}" for name, value in options.variables}
            launch = replace(launch, given=tuple((given | joined).items()))
        if self.watches_loader and not build.toolchain.platform.runs_own_code:
            launch = replace(launch, announce=True)
        if not launch.is_python and (options.explain or options.watch is not Watch.OFF):
            launch = replace(launch, preload=self._helper_preload(suite))
        # The helper reaches every child of a script, and the runtime has to come before it.
        is_script = options.explain and not launch.is_python and not program_of(suite, build)
        if is_script or options.preload_runtime:
            return replace(launch, preload_everywhere=True)
        return launch

    def _helper_preload(self, suite: Suite) -> tuple[str, ...]:
        """Return the libraries to preload: sanrig's helper, after the runtime if the program links that."""
        build = self._context.build
        with self._lock:
            helper = self._helper
        program = program_of(suite, build)
        if not helper or (program and not program.binary.needed):
            return ()
        runtime = build.toolchain.runtime(build.profile.sanitizers)
        stem = Path(runtime or "?").name.partition(".so")[0]
        is_linked = program and any(name.startswith(stem) for name in program.binary.needed)
        return (runtime, str(helper)) if runtime and is_linked else (str(helper),)

    def _server_for(self, job: Job, launch: Launch) -> Server | None:
        suite, context = job.suite, self._context
        if launch.preload_everywhere or context.env.command_prefix(context.logs):
            return None
        if launch.is_python:
            return self._python_server(job)
        if not job.options.may_fork or context.env.traces_growth:  # a fork would count in its server's folder
            return None
        is_isolated = context.request.settings.isolate == "test" and len(suite.tests) >= WORTH_A_SERVER
        with self._lock:
            self._small_jobs[suite] += len(job.tests) < WORTH_A_SERVER
            if suite in self._servers or not (is_isolated or self._small_jobs[suite] > WORTH_A_SERVER):
                return self._servers.get(suite)
            self._servers[suite] = None  # other workers start their own processes meanwhile
        preload = self._helper_preload(suite) if self.can_preload else ()
        if preload:
            seconds = min(READY_SECONDS, context.time_limit(suite))
            self._servers[suite] = self._start_server(suite, preload, state_watch.program_variables(suite), seconds)
        return self._servers[suite]

    def _python_server(self, job: Job) -> Server | None:
        """Return the pytest server for a job.

        Once the first has run the session, reruns need one that collects again.
        """
        if not (self.python and self.python.has_run_job):
            return self.python
        if not job.options.may_fork:
            return None
        with self._lock:
            if job.suite not in self._servers:
                seconds = max(self._context.time_limit(job.suite), READY_SECONDS)
                self._servers[job.suite] = self._start_server(job.suite, (), RERUN, seconds)
            return self._servers[job.suite]

    def _start_server(self, suite: Suite, preload: tuple[str, ...], more: dict[str, str], seconds: float) -> Server:
        folder = self._context.new_log_folder()
        variables = self._context.env.variables(replace(self.launch(suite, folder), preload=preload))
        command = Command(suite.argv, suite.cwd, variables | more)
        server = Server(command, Transcript(folder / "output.txt", None, lambda _: None), suite.is_python)
        server.await_ready(seconds, self._context.cancelled)
        return server

    @cached_property
    def _helper(self) -> Path | None:
        return preload_library(self._context.build.tree, self._context.build.toolchain)

    @cached_property
    def _needs_preload(self) -> bool:
        return needs_preload(self._context.env)


def _is_partial_rerun(job: Job) -> bool:
    is_whole = len(job.tests) == len(job.suite.whole or job.suite.tests) and not job.options.repeats_tests
    return job.is_rerun and not is_whole


def _selection(job: Job, folder: Path) -> list[str]:
    if not job.framework:
        return []
    if not job.options.runs_all:
        return job.framework.select(job.tests, folder)
    return job.framework.select_all(job.tests, folder)
