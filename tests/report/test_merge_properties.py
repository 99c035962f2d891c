"""Merging, on made-up reports. HYPOTHESIS_PROFILE=fuzz tries many more."""

import json
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from sanrig.core import model
from sanrig.core.events import Share
from sanrig.core.model import Baseline, Status
from sanrig.core.validation import Malformed
from sanrig.report import baseline, folder, github, json_file, merging, terminal
from sanrig.report.reading import parse_report
from sanrig.report.summary import Summary, merge_findings
from support.reports import finding_in, summary_with

MACHINES = 3
DEALS = st.lists(st.tuples(st.integers(1, MACHINES), st.sampled_from(Status), st.sampled_from("ab")), max_size=8)


def report_of(deal, number=None):
    """A deal gives each test its machine, its status, and the bug that it hits if it has a finding."""
    mine = {n: (status, bug) for n, (machine, status, bug) in enumerate(deal) if number in (None, machine)}
    findings = (finding_in(f"t{n}", bug) for n, (status, bug) in mine.items() if status is Status.FINDING)
    share = Share("asan", "gcc", number, MACHINES, positions=tuple(mine)) if number else Share("asan", "gcc")
    tests = tuple(model.TestResult(f"t{n}", "asan", status) for n, (status, _) in mine.items())
    return parse_report(json_file.render(Summary(tests, merge_findings(findings), (share,))))


def merged(deal, numbers):
    return merging.merge([merging.MergeInput(str(number), report_of(deal, number)) for number in numbers])


@given(DEALS, st.permutations(range(1, MACHINES + 1)))
def test_all_partitions_in_any_order_are_the_single_run(deal, numbers):
    ours, single = merged(deal, numbers), report_of(deal)
    for name in ("tests", "findings", "exit_code", "unchecked", "problems"):
        assert getattr(ours, name) == getattr(single, name)


@given(DEALS, st.lists(st.integers(1, MACHINES), max_size=5).filter(lambda numbers: sorted(numbers) != [1, 2, 3]))
def test_any_other_choice_of_partitions_is_never_vouched_for(deal, numbers):
    summary = merged(deal, numbers)
    assert summary.exit_code == (3 if summary.findings else 4)


SOUND = json_file.render(baseline.apply(summary_with("text"), Baseline()))
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=5)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner))


def slots(value):
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        yield value, key
        yield from slots(value[key])


@given(st.text(st.characters()))
def test_a_report_reads_back_as_it_was_written(text):
    written = json_file.render(summary_with(text))
    assert json_file.render(parse_report(written)) == written


@given(st.lists(st.tuples(st.integers(0, 1000), st.booleans(), SCALARS | VALUES), min_size=1, max_size=3))
def test_any_damage_is_refused_or_can_be_reported(changes):
    document = json.loads(SOUND)
    for number, deletes, value in changes:
        places = list(slots(document))
        holder, key = places[number % len(places)]
        holder.pop(key) if deletes else holder.__setitem__(key, value)
    with suppress(Malformed):
        summary = merging.merge([merging.MergeInput("damaged", parse_report(json.dumps(document)))])
        summary = baseline.apply(summary, summary.baseline)
        texts = [render(summary) for render in (*folder.WRITERS.values(), github.job_summary)]
        assert sum(bool(text.encode()) for text in texts) >= 4  # the files of coverage may be empty
        assert list(terminal.details(summary)) or not summary.new_findings
