"""`sanrig bisect`: finds the commit that introduced a finding."""

from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Any

import click

from sanrig.commands import lookup, options
from sanrig.commands.help import FOLDERS, SectionedCommand
from sanrig.commands.replay import request_for
from sanrig.core import files, owned
from sanrig.core.errors import CannotVouch, ExitCode, UsageError
from sanrig.core.frozen import frozen
from sanrig.core.model import Finding, Status
from sanrig.findings.roles import is_test_code
from sanrig.fixing.checkout import Checkout, commit_of, git, private_checkout, repository_root, try_git
from sanrig.fixing.following import is_same_bug
from sanrig.report.summary import Summary
from sanrig.report.text import count, headline, printable
from sanrig.settings import Request
from sanrig.stages import runs

MOST_SUSPECTS = 20
_DIFF = ("diff", "--relative", "--find-renames", "--unified=0", "--no-color", "--no-ext-diff")
_PREFIXES = ("--src-prefix=a/", "--dst-prefix=b/")  # whatever the user's settings say
EXAMPLES = """\b
Examples:
  sanrig bisect 3fa9c1 --good v1.4
  sanrig bisect 3fa9c1 --good HEAD~200 --carry tests/parse_test.c    use the current test in every commit
"""
CARRIED = click.Path(exists=True, resolve_path=True, path_type=Path)


@click.command("bisect", cls=SectionedCommand, epilog=EXAMPLES)
@click.argument("name", metavar="FINDING")
@click.option("--good", metavar="REV", required=True, help="A commit without the bug.")
@click.option("--bad", metavar="REV", default="HEAD", help="A commit with it. Default: HEAD.")
@click.option("--carry", type=CARRIED, multiple=True, help="Copy this file or folder into each commit. Repeatable.")
@options.building
@FOLDERS.option("--report-dir", type=options.FOLDER, help="The report with the finding. Default: DIR/.sanrig/report.")
@click.option("--repeat", type=click.IntRange(1), metavar="N", help="Runs of each commit, for an intermittent bug.")
@options.trust
def command(
    name: str, directory: str, good: str, bad: str, carry: tuple[Path, ...], trust_report: bool, **given: Any
) -> int:
    """Find the commit that brought a finding, with 'git bisect' in a separate checkout.

    Only the finding's tests run, and commits that do not build are skipped. Exits 0 if it finds one commit, and 4 if
    skipped ones leave several.
    """
    finding = lookup.require(Request.create(directory, **given), name)
    return bisect(request_for(finding, directory, given, trust_report), finding, good, bad, carry)


class BisectVerdict(StrEnum):
    """The verdict on one commit, as `git bisect` names it."""

    GOOD = "good"
    BAD = "bad"
    SKIP = "skip"


@frozen
class CommitResult:
    verdict: BisectVerdict
    reason: str = ""
    finding: Finding | None = None  # as that commit shows it
    others: frozenset[str] = frozenset()  # the ids of its other findings
    lacks_test: bool = False


def bisect(request: Request, finding: Finding, good: str, bad: str, carry: Sequence[Path]) -> ExitCode:
    root = repository_root(request.directory)
    if outside := [path for path in carry if not path.is_relative_to(root)]:
        raise UsageError(f"{outside[0]} is outside the repository.", "--carry takes files of the checkout.")
    good_commit, bad_commit = commit_of(root, good), commit_of(root, bad)
    if try_git(root, "merge-base", "--is-ancestor", bad_commit, good_commit).returncode == 0:
        raise UsageError(f"{good} is not older than {bad}.", "--good takes a commit from before the bug.")
    folder = owned.claim(owned.adopt(request.build_dir) / "bisect")
    checkout = Checkout(root, folder / "checkout", [path.relative_to(root) for path in carry])
    lock = files.locked(folder, lambda: _say("Waiting for another bisection"))
    with lock, private_checkout(root, checkout.path, bad_commit):
        owned.remove(folder / "logs")
        _say(f"Bisecting {headline(finding)}")
        search = _Bisection(request, finding, checkout, owned.claim(folder / "logs"))
        search.confirm_bad(bad)
        search.confirm_good(good, good_commit)
        return search.run(bad_commit, good_commit)


class _Bisection:
    def __init__(self, request: Request, finding: Finding, checkout: Checkout, logs: Path) -> None:
        self._checkout, self._logs = checkout, logs
        self._request = _moved(request, checkout, logs.parent)
        self._test_files = _test_files(finding)
        # The finding is followed from the user's files to the bad commit, and from there to the others.
        self._wanted, self._other_ids = finding, frozenset[str]()
        self._folder, self._reference = request.directory, list[str]()
        self._trials: dict[str, CommitResult] = {}

    def confirm_bad(self, name: str) -> None:
        trial = self._try()
        if not trial.finding:
            hint = f"If it needs a test that is not committed, name that with --carry. The logs are in {self._logs}"
            raise CannotVouch(f"{name} does not show the finding.", hint)
        self._wanted, self._other_ids, self._reference = trial.finding, trial.others, [self._checkout.head]

    def confirm_good(self, name: str, commit: str) -> None:
        """Check that the good commit lacks the finding.

        If it cannot be tested, the search goes on: a later commit may prove to be good.
        """
        if self._try_at(commit).finding:
            raise CannotVouch(f"{name} has the finding too.", "Name an older commit with --good.")
        for base in git(self._checkout.path, "merge-base", "--all", commit, *self._reference).split():
            if self._try_at(base).finding:
                message = f"{name} is on another branch, which left this one at {base:.12}. That has the finding too."
                raise CannotVouch(message, "Name an older commit with --good.")

    def run(self, bad: str, good: str) -> ExitCode:
        checkout = self._checkout
        checkout.start_bisection(bad, good)
        while any(commit not in self._trials for commit in checkout.suspects()):
            checkout.mark(self._try().verdict)
        first, *skipped = checkout.suspects()
        # git takes all that is before the good commit to be good. Only tested parents prove that this one is the first.
        for parent in [] if skipped else checkout.parents(first):
            verdict = self._try_at(parent).verdict
            if verdict is BisectVerdict.BAD:
                raise CannotVouch(f"{parent:.12} has the finding too.", "Name an older commit with --good.")
            if verdict is BisectVerdict.SKIP:
                skipped.append(parent)
        if skipped:
            self._report_range([first, *skipped])
            return ExitCode.CANNOT_VOUCH
        self._report_commit(first)
        return ExitCode.CLEAN

    def _try_at(self, commit: str) -> CommitResult:
        if commit not in self._trials:
            self._checkout.switch(commit)
            self._try()
        return self._trials[commit]

    def _try(self) -> CommitResult:
        commit = self._checkout.head
        if commit not in self._trials:
            trial = self._trials[commit] = self._test(commit)
            reason = f"  ({trial.reason})" if trial.reason else ""
            _say(f"  {trial.verdict:<4}  {self._checkout.title(commit)[:80]}{reason}")
        return self._trials[commit]

    def _test(self, commit: str) -> CommitResult:
        log = self._logs / f"{commit[:12]}.txt"
        with (
            self._checkout.prepared(),
            log.open("w", encoding="utf-8", errors="replace") as file,
            redirect_stdout(file),
        ):
            try:
                summary = runs.test(self._request)
            except UsageError as error:  # such as a commit from before the project had its build files
                print(error.message)
                return CommitResult(BisectVerdict.SKIP, error.message)
        if summary.interrupted:
            raise KeyboardInterrupt
        return self._judge(summary, commit)

    def _judge(self, summary: Summary, commit: str) -> CommitResult:
        if not summary.findings:
            return _without_the_bug(summary, self._wanted)
        diff = git(self._folder, *_DIFF, *_PREFIXES, commit, *self._reference, "--")
        same = [found for found in summary.findings if is_same_bug(found, self._wanted, diff, self._other_ids)]
        if same:
            best = next((found for found in same if found.id == self._wanted.id), same[0])
            return CommitResult(
                BisectVerdict.BAD, "", best, frozenset(found.id for found in summary.findings) - {best.id}
            )
        return _without_the_bug(summary, self._wanted)

    def _report_commit(self, commit: str) -> None:
        details = git(self._checkout.path, "log", "-1", "--no-show-signature", "--format=%an, %as%n%s", commit)
        _say(f"\nThe first commit with the finding is {commit}")
        _say("\n".join(f"  {line}" for line in details.splitlines()))
        if finding := self._trials[commit].finding:
            _say(f"  There it is a {headline(finding)}.")
        changed = git(self._folder, "diff", "--relative", "--name-only", f"{commit}^", commit, "--").splitlines()
        if not self._checkout.carried and set(self._test_files) & set(changed):
            _say(f"It also changed the test, so the bug may be older. To see, add {self._carry_options()}")

    def _report_range(self, commits: Sequence[str]) -> None:
        _say(f"\nSkipped commits leave {count(len(commits), 'candidate')} for the first with the finding:")
        for commit in commits[:MOST_SUSPECTS]:
            _say(f"  {self._checkout.title(commit)}")
        _say(f"The bug may be older if the oldest of them was skipped. The logs in {self._logs} say why each was.")
        if not self._checkout.carried and any(trial.lacks_test for trial in self._trials.values()):
            _say(f"To run the current test on them, add {self._carry_options()}, and the build file that registers it.")

    def _carry_options(self) -> str:
        return " ".join(f"--carry {file}" for file in self._test_files) or "--carry TEST_FILE"


def _without_the_bug(summary: Summary, wanted: Finding) -> CommitResult:
    """Judge a commit that did not show the bug. It is good only if the test ran far enough to show it."""
    if not summary.shares:
        return CommitResult(BisectVerdict.SKIP, "it does not build")
    if not summary.tests:
        return CommitResult(BisectVerdict.SKIP, "it lacks the test", lacks_test=True)
    if summary.problems:
        return CommitResult(BisectVerdict.SKIP, summary.problems[0].message.partition("\n")[0])
    fatal = [finding for finding in summary.findings if finding.kind.is_fatal and not finding.is_from_trial]
    if fatal:
        return CommitResult(BisectVerdict.SKIP, f"the test ends at another bug: {headline(fatal[0])}")
    for test in summary.tests:
        if test.status in (Status.CRASHED, Status.TIMEOUT) or (test.id in wanted.tests and not test.status.ran):
            return CommitResult(BisectVerdict.SKIP, f"{test.id}: {test.status}")
    fails = any((test.own_status or test.status).is_failure for test in summary.tests)
    return CommitResult(BisectVerdict.GOOD, "the test fails, without the finding" if fails else "")


def _moved(request: Request, checkout: Checkout, folder: Path) -> Request:
    """Return the request for the bisection's checkout. Every commit uses the current settings."""

    def inside(path: Path) -> Path:
        if not path.is_relative_to(checkout.root):
            return path
        return checkout.path / path.relative_to(checkout.root)

    settings = request.settings
    settings = replace(
        settings,
        build_dir=folder / "build",
        report_dir=folder / "report",
        tests=tuple(map(inside, settings.tests)),
        root=settings.root and inside(settings.root),
    )
    return replace(request, directory=inside(request.directory), settings=settings)


def _test_files(finding: Finding) -> list[str]:
    frames = (frame for stack in finding.stacks for frame in stack.frames if frame.in_project)
    return sorted({frame.file for frame in frames if is_test_code(frame)})


def _say(text: str) -> None:
    print(printable(text), flush=True)
