"""A Kafka Streams app that its streams group refuses, or gives no tasks."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from mqhost.observe.findings.facts import REMEMBERED_MS, Facts
from mqhost.observe.snapshot import Finding

REFUSED = -1
_WRONGLY_PARTITIONED = 2
# By the status of a heartbeat's reply. A missing source topic has a finding of its own.
FIXES = {
    REFUSED: "Correct the app. To change its topology, stop it and run `mqhost group delete`.",
    _WRONGLY_PARTITIONED: "Give joined topics equal partition counts. Delete internal topics that differ.",
    3: "Let the app CREATE its internal topics, with no more replicas than there are brokers.",
}
_TOPICS_APPEAR_WITHIN_MS = 2000  # Every new app waits for its internal topics.


class Obstacle(NamedTuple):
    """What the latest heartbeats of a group's members, in a row, were told."""

    last_ms: int
    first_ms: int
    group: str
    client_id: str
    status: int
    detail: str


@dataclass(kw_only=True)
class StreamsEvidence:
    obstacles: list[Obstacle] = field(default_factory=list)


def streams_app_cannot_start(facts: Facts, evidence: StreamsEvidence) -> Iterator[Finding]:
    for each in {each.group: each for each in sorted(evidence.obstacles)}.values():
        group = facts.groups.get(each.group)
        if facts.age_ms(each.last_ms) >= REMEMBERED_MS:
            continue
        if each.status != REFUSED and (group is None or group.state not in ("NotReady", "Empty")):
            continue  # It was deleted, or has got going under another coordinator.
        # A member that waits for its topics is heard only every few seconds.
        until_ms = facts.snapshot.time_ms if group and group.members else each.last_ms
        if each.status not in (REFUSED, _WRONGLY_PARTITIONED) and (
            until_ms - each.first_ms < _TOPICS_APPEAR_WITHIN_MS
            or facts.troubles.between(each.first_ms, until_ms, group=each.group)
        ):
            continue
        outcome = "is refused by its group" if each.status == REFUSED else "gets no tasks"
        yield Finding(
            "streams_app_cannot_start",
            f"The Streams app {each.group!r} {outcome}.",
            f'The broker told client {each.client_id!r}: "{each.detail}"',
            FIXES[each.status],
            group=each.group,
            client_id=each.client_id,
        )


RULES = (streams_app_cannot_start,)
