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
from mqhost.observe.findings.fault_spans import Harm
from mqhost.observe.snapshot import Finding, GroupInfo
from mqhost.text import counted, shell_command

_REPEATS = 3  # After the first delivery.
_RESTARTS = 2  # One more if the group has no commit, since a test may start a few readers that never commit.
_MAX_SUSPECTS = 100  # The latest. Each costs a pass over the joins and lookups.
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
    suspects = 0
    groups_of: dict[tuple[str, str], set[str]] = {}
    for asked in evidence.offset_lookups:
        groups_of.setdefault((asked.client_id, asked.topic), set()).add(asked.group)
    for place, deliveries in sorted(merged.items(), key=lambda entry: max(entry[1]), reverse=True):
        deliveries.sort()
        if len(deliveries) <= _RESTARTS or facts.age_ms(deliveries[-1].time_ms) > REMEMBERED_MS:
            continue
        topic_info = facts.topics.get(place.topic)
        if topic_info is None or place.partition >= len(topic_info.partitions):
            continue
        clients: dict[str, set[str]] = {}
        for client_id in {each.client_id for each in deliveries}:
            for name in groups_of.get((client_id, place.topic), ()):
                clients.setdefault(name, set()).add(client_id)
        is_looping = facts.age_ms(deliveries[-1].time_ms) < _STILL_LOOPING_MS
        # With no group, no commit will show that it got past. And reading from the start anew is ordinary.
        if not clients and is_looping and place.offset > topic_info.partitions[place.partition].start_offset:
            yield from _loop(facts, evidence, place, deliveries, None)
        for name in _suspects(facts, place, list(clients), deliveries, is_looping):
            own = [each for each in deliveries if each.client_id in clients[name]]
            if (suspects := suspects + 1) > _MAX_SUSPECTS:
                return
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
    rebalances = facts.troubles.rebalances_ms.get(group, [])
    lookups = [a.time_ms for a in evidence.offset_lookups if (a.group, a.topic) == (group, place.topic)]
    rewinds = restarts = 0
    for earlier, later in pairwise(deliveries):
        is_replaced, has_rebalanced, has_looked_up = (
            any(earlier.time_ms <= time_ms <= later.time_ms for time_ms in times)
            for times in (replacements, rebalances, lookups)
        )
        troubles = set(facts.troubles.between(earlier.time_ms, later.time_ms, place.topic, group))
        if troubles - {Harm.SMALL_FETCHES, Harm.FETCH_HIT}:
            continue
        if is_replaced or (has_looked_up and not joins and not later.is_rewind):  # The latter uses assign().
            # A failed fetch may end an app, but gives it no reason to go back to a record that it has had.
            restarts += Harm.FETCH_HIT not in troubles
        elif later.is_rewind and not has_rebalanced:
            rewinds += 1
    return rewinds, restarts


def _standstills(facts: Facts, evidence: StuckEvidence) -> Iterator[tuple[Place, Finding]]:
    # Partitions that one member began to wait for in the same sample are judged together.
    waiting: dict[tuple[str, str, str, int], dict[int, Standstill]] = {}
    for (name, topic, partition), still in facts.standstills.items():
        if still.waiting_since_ms is not None and facts.age_ms(still.waiting_since_ms) >= _STANDSTILL_MS:
            waiting.setdefault((name, topic, still.member_id, still.waiting_since_ms), {})[partition] = still
    for (name, topic, _, since_ms), stills in waiting.items():
        first = next(iter(stills.values()))
        how, excused = _how_they_stand(facts, evidence, facts.groups[name], topic, first, since_ms)
        for partition, still in stills.items():
            place = Place(topic, partition, still.offset)
            verdict = still.verdict or ("" if partition in excused else how)
            if not verdict or (record := facts.record_at(place)) is None:
                continue
            # Markers and aborted records take offsets too, so the first real record may have come later.
            if record.offset >= still.end_offsets[partition]:
                still.waiting_since_ms = None
                continue
            still.verdict = verdict
            yield place, _finding(place, record, name, still.client_id, "has stopped at one record", verdict)


def _how_they_stand(
    facts: Facts, evidence: StuckEvidence, group: GroupInfo, topic: str, still: Standstill, since_ms: int
) -> tuple[str, set[int]]:
    """The evidence that a member has left partitions behind, and the partitions that it does not cover.

    There is none if the member may only be slow.
    """
    waited = f"Records have waited there for {facts.age_ms(since_ms) // 1000} s"
    commits = max((each for each in evidence.commits if each.group == group.name), default=None)
    trouble_ms = facts.troubles.last_ms(topic, group.name, ignoring=[Harm.SMALL_FETCHES])
    since_ms = max(since_ms, trouble_ms + _RECOVERY_MS)
    if commits is None or group.stale or facts.age_ms(since_ms) < _STANDSTILL_MS:
        return "", set()
    partitions = facts.topics[topic].partitions
    committed = {
        each.partition: each.committed_offset
        for each in group.offsets
        if (each.topic, each.member_id) == (topic, still.member_id) and each.committed_offset
        if each.partition < len(still.end_offsets)
    }
    ahead = next((index for index, offset in committed.items() if offset > still.end_offsets[index]), None)
    if ahead is not None and commits.last_ms - since_ms >= _STANDSTILL_MS:
        return f"{waited}, while the same member committed newer ones in {topic}-{ahead}.", set()
    fetched = {
        index
        for each in evidence.fetching
        if (each.client_id, each.topic) == (still.client_id, topic)
        for index in each.partitions
    }
    # A last offset that holds a transaction's marker is never committed past, so a lag of 1 is none.
    finished = {
        index for index, offset in committed.items() if offset >= partitions[index].last_stable_offset - 1
    }
    if finished & fetched and facts.age_ms(since_ms) >= commits.patience_ms:
        return f"{waited}. The member no longer fetches that partition, and has caught up in others.", fetched
    return "", set()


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
