"""Times whole commands against each other in one run, so that the ratios do not depend on the machine's mood."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

SANRIG = str(Path(sys.executable).with_name("sanrig"))
Benchmark = Callable[[Path], Iterator[str]]  # gets the work folder, and yields its results


@dataclass(frozen=True)
class Job:
    argv: Sequence[str | Path]
    cwd: Path
    codes: tuple[int, ...] = (0,)  # any other exit code means that it did not do the work
    env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mib: float  # of the largest process


def run(job: Job) -> Cost:
    log = job.cwd / ".benchmark.log"
    env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", **job.env}  # an installed package has its bytecode
    with log.open("wb") as output:
        started = time.perf_counter()
        process = subprocess.Popen(job.argv, cwd=job.cwd, env=env, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in job.codes:
        sys.exit(f"{job.argv} exited with {process.returncode}:\n{log.read_text(errors='replace')[-3000:]}")
    return Cost(seconds, usage.ru_maxrss / 1024)


def compare(*jobs: Job, rounds: int = 3) -> list[Cost]:
    """The median of each job, run in turns, after one run of the first to build and to learn durations."""
    run(jobs[0])
    costs = zip(*([run(job) for job in jobs] for _ in range(rounds)), strict=True)
    return [Cost(median(c.seconds for c in runs), median(c.peak_mib for c in runs)) for runs in costs]


def write(folder: Path, files: Mapping[str, str]) -> Path:
    """Unchanged files keep their times, so a kept work folder stays built."""
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists() or path.read_text() != text:
            path.write_text(text)
    return folder


def main(description: str | None, *benchmarks: Benchmark) -> None:
    """Runs those that the command line names, or else all."""
    by_name = {function.__name__: function for function in benchmarks}
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--work", type=Path, help="keep the projects here, built, for the next time")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(by_name))
    options = parser.parse_args()
    if unknown := set(options.names) - set(by_name):
        parser.error(f"there is no benchmark {unknown.pop()}")
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.names or by_name:
            for line in by_name[name]((options.work or Path(scratch)).resolve()):
                print(f"{name:<11}{line}", flush=True)
