"""A consumer that cannot get past one record, the *poison record*. A broker sees it in three ways:

    a seek-back loop    one connection fetches offset 7, and then offset 7 again and again
    a crash loop        each new member of the group fetches the committed offset, 7, and is replaced
    a paused partition  the committed offset stays at 7, while the member's other partitions move on

A Fetch does not name its group, and many apps share a client id such as "rdkafka". So a fetch counts for the
groups whose offsets that client id has looked up, and only for one that has not committed past the record.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from mqhost.observe.findings.consumers import ConsumerEvidence
from mqhost.observe.findings.facts import REMEMBERED_MS, Facts, Place, RecordAt, Standstill
from mqhost.observe.snapshot import Finding, GroupInfo
from mqhost.text import counted, shell_command

_REPEATS = 3  # After the first delivery.
_RESTARTS = 2  # One more if the group has no commit, since a test may start a few readers that never commit.
_STILL_LOOPING_MS = 2000
_STANDSTILL_MS = 2000
_RECOVERY_MS = 12_000  # After trouble, librdkafka may back off from a broker for 10 s.


class Delivery(NamedTuple):
    time_ms: int
    client_id: str
    is_rewind: bool  # The connection had been sent this before. Otherwise it is the connection's first.


class Deliveries(NamedTuple):
    """The latest times that a fetch at this offset got records, other than by reading on."""

    topic: str
    partition: int
    offset: int
    latest: list[Delivery]


class Fetching(NamedTuple):
    """The partitions of a topic that the clients with one id are asking a broker for right now."""

    client_id: str
    topic: str
    partitions: list[int]


@dataclass(kw_only=True)
class StuckEvidence(ConsumerEvidence):
    deliveries: list[Deliveries] = field(default_factory=list)
    fetching: list[Fetching] = field(default_factory=list)


def stuck_partition(facts: Facts, evidence: StuckEvidence) -> Iterator[Finding]:
    named: set[tuple[str | None, str, int]] = set()
    for place, finding in (*_loops(facts, evidence), *_standstills(facts, evidence)):
        if (key := (finding.group, place.topic, place.partition)) not in named:
            named.add(key)
            yield finding


def _loops(facts: Facts, evidence: StuckEvidence) -> Iterator[tuple[Place, Finding]]:
    merged: dict[Place, list[Delivery]] = {}
    for topic, partition, offset, latest in evidence.deliveries:
        merged.setdefault(Place(topic, partition, offset), []).extend(latest)
    for place, deliveries in sorted(merged.items(), key=lambda entry: max(entry[1]), reverse=True):
        deliveries.sort()
        partition_info = facts.snapshot.partition(place.topic, place.partition)
        if len(deliveries) <= _RESTARTS or facts.age_ms(deliveries[-1].time_ms) > REMEMBERED_MS:
            continue
        if partition_info is None or place.topic not in facts.topics:
            continue
        clients: dict[str, set[str]] = {}
        for asked in evidence.offset_lookups:
            if asked.topic == place.topic and any(each.client_id == asked.client_id for each in deliveries):
                clients.setdefault(asked.group, set()).add(asked.client_id)
        is_looping = facts.age_ms(deliveries[-1].time_ms) < _STILL_LOOPING_MS
        # With no group, no commit will show that it got past. And reading from the start anew is ordinary.
        if not clients and is_looping and place.offset > partition_info.start_offset:
            yield from _loop(facts, evidence, place, deliveries, None)
        for name in _suspects(facts, place, list(clients), deliveries, is_looping):
            own = [each for each in deliveries if each.client_id in clients[name]]
            yield from _loop(facts, evidence, place, own, name)


def _suspects(
    facts: Facts, place: Place, groups: list[str], deliveries: list[Delivery], is_looping: bool
) -> list[str]:
    committed = {name: facts.committed(name, place.topic, place.partition) for name in sorted(groups)}
    if exact := [name for name, offset in committed.items() if offset == place.offset]:
        return exact
    behind = [name for name, offset in committed.items() if offset is None or offset < place.offset]
    if behind:
        return behind if is_looping or len(behind) == len(groups) else []
    # Auto-commit can store the next offset between a poll and the seek back. The loop then outlasts it.
    return [
        name
        for name, offset in committed.items()
        if offset == place.offset + 1
        and (still := facts.standstills.get((name, place.topic, place.partition)))
        and all(each.is_rewind and each.time_ms > still.since_ms for each in deliveries[-2:])
    ]


def _loop(
    facts: Facts, evidence: StuckEvidence, place: Place, deliveries: list[Delivery], group: str | None
) -> Iterator[tuple[Place, Finding]]:
    rewinds, restarts = _count_repeats(facts, evidence, place, deliveries, group)
    committed = facts.committed(group, place.topic, place.partition) if group else None
    if rewinds + restarts < _REPEATS and not (restarts >= _RESTARTS and committed == place.offset):
        return
    if (record := facts.record_at(place)) is None:
        return
    last = deliveries[-1]
    if restarts > rewinds:
        how = (
            f"{restarts + 1} consumers in turn started there, and none committed past it. "
            "The bad record is this one, or a later one that is reached before the next commit."
        )
    else:
        how = f"Client {last.client_id!r} went back to it at least {counted(rewinds + restarts, 'time')}."
    yield place, _finding(place, record, group, last.client_id, "gets the same record again and again", how)


def _count_repeats(
    facts: Facts, evidence: StuckEvidence, place: Place, deliveries: list[Delivery], group: str | None
) -> tuple[int, int]:
    """How many deliveries followed a seek back, and how many a restart, with nothing else to explain them."""
    joins = sorted(join for join in evidence.joins if join.group == group)
    # A member that joins without the group growing takes the place of another.
    replacements = [later.time_ms for earlier, later in pairwise(joins) if later.members <= earlier.members]
    rebalances = [
        e.time_ms for e in facts.troubles.events if e.kind == "group_rebalanced" and e.group == group
    ]
    lookups = [a.time_ms for a in evidence.offset_lookups if (a.group, a.topic) == (group, place.topic)]
    rewinds = restarts = 0
    for earlier, later in pairwise(deliveries):
        is_replaced, has_rebalanced, has_looked_up = (
            any(earlier.time_ms <= time_ms <= later.time_ms for time_ms in times)
            for times in (replacements, rebalances, lookups)
        )
        if facts.troubles.between(earlier.time_ms, later.time_ms, place.topic, group):
            continue
        if is_replaced or (has_looked_up and not joins and not later.is_rewind):  # The latter uses assign().
            restarts += 1
        elif later.is_rewind and not has_rebalanced:
            rewinds += 1
    return rewinds, restarts


def _standstills(facts: Facts, evidence: StuckEvidence) -> Iterator[tuple[Place, Finding]]:
    for (name, topic, partition), still in facts.standstills.items():
        if still.waiting_since_ms is None or (group := facts.groups.get(name)) is None:
            continue
        place = Place(topic, partition, still.offset)
        how = still.verdict or _how_it_stands(facts, evidence, group, place, still)
        if not how or (record := facts.record_at(place)) is None:
            continue
        # Markers and aborted records take offsets too, so the first real record may have come later.
        if record.offset >= still.end_offsets[partition]:
            still.waiting_since_ms = None
            continue
        still.verdict = how
        yield place, _finding(place, record, name, still.client_id, "has stopped at one record", how)


def _how_it_stands(
    facts: Facts, evidence: StuckEvidence, group: GroupInfo, place: Place, still: Standstill
) -> str | None:
    """The evidence that a member has left one partition behind. None if it may only be slow."""
    since_ms = still.waiting_since_ms or 0
    if facts.age_ms(since_ms) < _STANDSTILL_MS or group.stale:
        return None
    commits = max((each for each in evidence.commits if each.group == group.name), default=None)
    since_ms = max(since_ms, facts.troubles.last_ms(place.topic, group.name) + _RECOVERY_MS)
    if commits is None or facts.age_ms(since_ms) < _STANDSTILL_MS:
        return None
    others = [
        each
        for each in group.offsets
        if (each.topic, each.member_id) == (place.topic, still.member_id) and each.committed_offset
        if each.partition != place.partition
    ]
    waited = f"Records have waited there for {facts.age_ms(still.waiting_since_ms or 0) // 1000} s"
    overtaking = [each for each in others if (each.committed_offset or 0) > still.end_offsets[each.partition]]
    if overtaking and commits.last_ms - since_ms >= _STANDSTILL_MS:
        other = f"{place.topic}-{overtaking[0].partition}"
        return f"{waited}, while the same member committed newer ones in {other}."
    fetched = {
        partition
        for each in evidence.fetching
        if (each.client_id, each.topic) == (still.client_id, place.topic)
        for partition in each.partitions
    }
    finished = [each for each in others if not _lags(facts, each.topic, each.partition, group.name)]
    is_left_out = place.partition not in fetched and any(each.partition in fetched for each in finished)
    if is_left_out and facts.age_ms(since_ms) >= commits.patience_ms:
        return f"{waited}. The member no longer fetches that partition, and has caught up in others."
    return None


def _lags(facts: Facts, topic: str, partition: int, group: str) -> bool:
    """A last offset that holds a transaction's marker is never committed past, so a lag of 1 is none."""
    found = facts.snapshot.partition(topic, partition)
    return found is None or (facts.committed(group, topic, partition) or 0) < found.last_stable_offset - 1


def _finding(
    place: Place, record: RecordAt, group: str | None, client_id: str, what: str, how: str
) -> Finding:
    who = f"Group {group!r}" if group else f"Client {client_id!r}"
    where = {"--partition": str(place.partition), "--offset": str(record.offset), "--max-messages": "1"}
    return Finding(
        "stuck_partition",
        f"{who} {what}: {place.topic}-{place.partition} at offset {record.offset}, {record.key_words}.",
        how,
        f"See the record with `{shell_command('mqhost consume', place.topic, options=where)}`. "
        "Limit the retries of a record that fails, then set it aside, as in a dead-letter topic, and commit "
        "past it. Resume a partition that was paused.",
        place.topic,
        group,
        client_id,
    )


RULES = (stuck_partition,)
