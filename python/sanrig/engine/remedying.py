"""Tries the remedies that a process's symptoms suggest, and keeps those that work."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from sanrig.core.events import Remark
from sanrig.core.kinds import SetAsideKind
from sanrig.core.model import SetAside
from sanrig.engine.accounting import Accounts, Symptom, failures_of, symptoms_of
from sanrig.engine.attempt import Attempt
from sanrig.engine.job import Job, Step, Watch
from sanrig.engine.results import Doubt, Results
from sanrig.frameworks.suite import Test
from sanrig.remedies.table import REMEDIES, Remedy

ALTERNATIONS = 4  # a bug that comes and goes by chance follows that many in one run of 500 at most
Key = tuple[tuple[Test, ...], int]  # a runner may start the same program twice


class Remedying:
    """Tries and keeps the remedies for one suite."""

    def __init__(self, results: Results, accounts: Accounts) -> None:
        self.cured: set[str] = set()  # the ids of findings that a remedy has shown to be false
        self._results, self._accounts = results, accounts
        self._useless: set[tuple[Remedy, Key]] = set()
        self._said: set[str] = set()

    def remedied(self, attempt: Attempt) -> Step[Attempt]:
        """Return the attempt that counts: this one, or a rerun with the remedies that it needs."""
        is_shard = len(attempt.tests) > 1 and not (attempt.suite.together or attempt.suite.runner)
        for remedy in REMEDIES if any(part.remedies for part in _parts(attempt).values()) else ():
            parts = _parts(attempt).items()
            affected = [key for key, part in parts if remedy in part.remedies and (remedy, key) not in self._useless]
            if affected and not (is_shard and (remedy.is_for_one_test or remedy.reveals)):
                attempt = yield from self._try(remedy, attempt, affected)
        return attempt

    def _try(self, remedy: Remedy, first: Attempt, affected: Sequence[Key]) -> Step[Attempt]:
        before, job = _parts(first), first.job
        options = replace(job.options, remedies=(*job.options.remedies, remedy), watch=Watch.OFF)
        whole = replace(job, options=options, reason=f"to try {remedy.change}")
        second: Attempt = yield _narrowed(whole, affected)
        helped = [key for key in affected if _has_helped(remedy, before[key], _parts(second).get(key))]
        if remedy.must_recur:
            helped = yield from self._alternate(remedy, first, whole, helped)
        if helped and not remedy.reveals and second.tests != job.tests:  # the runner's own verdict needs them all
            self._discard(remedy, _parts(second).values())
            second = yield whole
            helped = [key for key in helped if _has_helped(remedy, before[key], _parts(second).get(key))]
        self._useless.update((remedy, key) for key in affected if key not in helped)

        after = _parts(second)
        if helped and not remedy.reveals:
            # The other tests of a runner may have needed these, so they count as they ran now, unless they have a bug.
            own = list(before)[-1]
            stays = (key for key, part in before.items() if key in affected or (part.findings and key != own))
            counted = after | {key: before[key] for key in stays if key not in helped}
        else:
            counted = before | {key: after[key] for key in helped}
        self._discard(remedy, (part for key, part in after.items() if counted.get(key) is not part))
        for key, part in before.items():
            if key in helped:
                self._accept(remedy, part, after[key])
            elif counted.get(key) is not part and part.tests[0] not in part.suite.listed:
                self._excuse_other_run(remedy, part, failures_of(part))
        if not first.parts:
            return next(iter(counted.values()))
        base = second if helped and not remedy.reveals else first
        parts = sorted(counted.values(), key=lambda part: part.tests[0].is_goal)
        return replace(base, parts=tuple(parts))

    def _alternate(self, remedy: Remedy, first: Attempt, cured: Job, keys: list[Key]) -> Step[list[Key]]:
        """Run without the remedy and with it, in turns. Return the parts whose symptom follows it every time."""
        before, plain = _parts(first), replace(first.job, reason="to see whether it goes wrong again")
        for job in (plain, cured) * ALTERNATIONS:
            if not keys:
                break
            parts = _parts((yield _narrowed(job, keys)))
            if job is plain:
                keys = [key for key in keys if key in parts and remedy in parts[key].remedies]
            else:
                keys = [key for key in keys if _has_helped(remedy, before[key], parts.get(key))]
            self._discard(remedy, parts.values())
        return keys

    def _accept(self, remedy: Remedy, before: Attempt, after: Attempt) -> None:
        """Set aside what the remedy has cured, and tell the user."""
        test = before.culprit or (before.tests[0] if len(before.tests) == 1 else None)
        name = test.id if test else before.suite.name
        reason = f"{name} {remedy.cause}, so it ran again with {remedy.change}."
        if reason not in self._said:
            self._said.add(reason)
            self._results.events.append(Remark(reason))
        if remedy.unchecked:
            scope = name if len(before.tests) == 1 else before.suite.name
            self._results.unchecked(f"{remedy.unchecked}, in {scope}. It ran with {remedy.change}.")
        false = [each for each in before.findings if remedy.explains(each) and each.id not in symptoms_of(after)]
        entry = SetAside(SetAsideKind.REMEDIED, reason, (test.id,) if test else ())
        self.cured.update(finding.id for finding in false)
        self._accounts.excuse_problems(before, entry)
        self._accounts.excuse(before, failures_of(before), entry)
        for symptom in (*(finding.id for finding in false), *(failures_of(before) - failures_of(after))):
            self._accounts.excuse_alike(before, symptom, entry)
        if remedy.must_pass_plainly:
            tests = (test,) if test else before.tests
            self._results.doubts += [Doubt(finding, tests) for finding in false]

    def _discard(self, remedy: Remedy, parts: Iterable[Attempt]) -> None:
        """Set aside the symptoms of processes that only served as a trial. Any other finding in them still counts."""
        for part in parts:
            findings = {finding.id for finding in part.findings if remedy.explains(finding)}
            self._excuse_other_run(remedy, part, failures_of(part) | findings)

    def _excuse_other_run(self, remedy: Remedy, part: Attempt, symptoms: Iterable[Symptom]) -> None:
        entry = SetAside(SetAsideKind.OTHER_RUN, f"It went wrong in another run, as sanrig tried {remedy.change}.")
        self._accounts.excuse_problems(part, entry)
        if symptoms := list(symptoms):
            self._accounts.excuse(part, symptoms, entry)


def _parts(attempt: Attempt) -> dict[Key, Attempt]:
    """Split an attempt into a runner's tests and then the runner itself, or else return the one process."""
    seen, parts = Counter[tuple[Test, ...]](), {}
    for part in attempt.parts or [attempt]:
        is_runner = bool(attempt.parts) and part is attempt.parts[-1]
        tests = () if is_runner else part.tests  # a runner is named after the goal that failed
        parts[tests, seen[tests]] = part
        seen[tests] += 1
    return parts


def _narrowed(job: Job, keys: Sequence[Key]) -> Job:
    """Return the job for only these parts, if its runner can start them by name."""
    tests = {test for part, _ in keys for test in part}
    if not job.suite.runner or any(not part for part, _ in keys) or not tests <= set(job.suite.listed):
        return job
    return replace(job, tests=tuple(test for test in job.tests if test in tests))


def _has_helped(remedy: Remedy, before: Attempt, after: Attempt | None) -> bool:
    if after is None or after.start_error or after.exit.stop or after.ran_out_of_memory:
        return False
    if remedy.reveals:
        return any(map(remedy.reveals, after.findings))
    if remedy in after.remedies or (after.exit.is_abnormal and not after.findings):
        return False
    # Only a failure or a fatal report can have hidden other reports. Any other new one comes from the remedy.
    has_run_to_its_end = bool(before.findings) and not (before.evidence.ended_process or failures_of(before))
    return not has_run_to_its_end or {finding.id for finding in after.findings} <= symptoms_of(before)
