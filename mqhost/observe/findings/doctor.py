"""Runs every rule."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator

from mqhost.observe.findings import consumers, producers, refusals
from mqhost.observe.findings.facts import Facts, LagSample, lag_sample
from mqhost.observe.reports import OWN_CLIENT_PREFIX, Evidence
from mqhost.observe.snapshot import Finding, GroupInfo, Snapshot

RULES: tuple[Callable[[Facts, Evidence], Iterator[Finding]], ...] = (
    *refusals.RULES,
    *consumers.RULES,
    *producers.RULES,
)


class Doctor:
    def __init__(self) -> None:
        self._lag_samples: dict[str, deque[LagSample]] = {}

    def sample_lag(self, time_ms: int, groups: Iterable[GroupInfo]) -> None:
        """Call about once a second while records flow."""
        earlier, self._lag_samples = self._lag_samples, {}
        for group in groups:
            if group.members and not group.stale and (sample := lag_sample(time_ms, group)):
                samples = self._lag_samples[group.name] = earlier.get(group.name) or deque(maxlen=60)
                samples.append(sample)

    def examine(
        self, snapshot: Snapshot, evidence: Iterable[Evidence], max_message_bytes: Callable[[str], int]
    ) -> tuple[Finding, ...]:
        merged = Evidence()
        for part in evidence:
            for name, entries in vars(part).items():
                getattr(merged, name).extend(entries)
        topics = {topic.name: topic for topic in snapshot.topics if not topic.internal}
        groups = {group.name: group for group in snapshot.groups if not _is_our_own(group)}
        facts = Facts(snapshot, topics, groups, self._lag_samples, max_message_bytes)
        return tuple(finding for rule in RULES for finding in rule(facts, merged))


def _is_our_own(group: GroupInfo) -> bool:
    return bool(group.members) and all(m.client_id.startswith(OWN_CLIENT_PREFIX) for m in group.members)
