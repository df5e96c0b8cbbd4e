"""Evidence is sorted by time, and two pieces can come in one millisecond."""

from types import SimpleNamespace

from mqhost.observe.findings.consumers import OffsetLookup, no_commits
from mqhost.observe.reports import Evidence


def test_two_members_may_look_up_their_offsets_at_once():
    lookups = [OffsetLookup(1, "rdkafka", "billing", "orders", [], {partition: 5}) for partition in (0, 1)]
    facts = SimpleNamespace(groups={})
    assert list(no_commits(facts, Evidence(offset_lookups=lookups))) == []
