"""The code inside other processes spells out sanrig's enums, and the two must agree."""

from typing import get_args

import pytest

from sanrig.core.kinds import FindingKind, StackKind
from sanrig.core.model import Status
from sanrig.findings import reports
from sanrig.frameworks.suite import Repeat, Topic
from sanrig.inside import protocol
from sanrig.inside.leaks import evidence


@pytest.mark.parametrize(
    ("literal", "known"),
    [
        (protocol.ModeName, list(Repeat)),
        (protocol.StatusName, list(Status)),
        (protocol.TopicName, list(Topic)),
        (evidence.LeakKind, list(FindingKind)),
        (evidence.StackName, [kind.name for kind in StackKind]),
        (evidence.EvidenceName, [level.value for level in reports.EvidenceLevel]),
    ],
)
def test_sanrig_knows_every_name_that_a_test_process_can_send(literal, known):
    assert set(get_args(literal)) <= set(known)
