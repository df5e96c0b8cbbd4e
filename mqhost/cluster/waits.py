"""Conditions to wait for. Each looks once, and returns its result or raises `NotYet` with what it saw."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Generic, TypeVar

from mqhost.bus.messages.observer import GetSnapshot
from mqhost.client.records import Record
from mqhost.cluster.arguments import expect, group_name, topic_name
from mqhost.cluster.session import Session
from mqhost.errors import MqhostError, NotRunningError, WaitTimeoutError
from mqhost.metadata.nodes import GROUP_CONFIGS, NO_LEADER, TopicPartition
from mqhost.observe.snapshot import GroupInfo
from mqhost.real_time import real_seconds
from mqhost.text import counted

if TYPE_CHECKING:
    from mqhost.client.admin import Admin

T = TypeVar("T")

DEFAULT_TIMEOUT_SECONDS = 30.0
_LOOK_TIMEOUT_SECONDS = 3.0  # For one check, so that a paused broker cannot use up the whole wait.


class NotYet(MqhostError):
    pass


class Wait(Generic[T]):
    """One wait's condition and clock. The caller sleeps, so threads and event loops can both use it."""

    def __init__(self, wanted: str, look: Callable[[], T], timeout_seconds: float) -> None:
        self._wanted = wanted
        self._look = look
        self._timeout_seconds = expect("A timeout", timeout_seconds, int | float, "a number of seconds")
        self._started = real_seconds()

    @property
    def pause_seconds(self) -> float:
        return min(0.005 + (real_seconds() - self._started) / 10, 0.1)

    def attempt(self) -> tuple[T] | None:
        try:
            return (self._look(),)
        except NotRunningError:
            raise
        except MqhostError as seen:  # A missing topic may yet be created, and a broker come back.
            if real_seconds() - self._started < self._timeout_seconds:
                return None
            raise WaitTimeoutError(
                f"Waited {self._timeout_seconds:g} s for {self._wanted}. Last seen: {seen}"
            ) from None

    def block(self) -> T:
        while (found := self.attempt()) is None:
            time.sleep(self.pause_seconds)
        return found[0]


def _some(problems: list[str]) -> NotYet:
    more = f"; and {len(problems) - 4} more" if len(problems) > 4 else ""
    internal_last = sorted(problems, key=lambda problem: "__" in problem)
    return NotYet("; ".join(internal_last[:4]) + more + ".")


def _check_leaders(session: Session, topic: str | None) -> None:
    """librdkafka would wait its whole timeout for a silent leader, even after another has taken over."""
    silent = {each.id: each.state for each in session.overview().brokers if each.state in ("paused", "down")}
    problems = [
        f"broker {state.leader} leads {name}-{partition} and is {silent[state.leader]}"
        for (name, partition), state in (session.image().partitions() if silent else ())
        if state.leader in silent and topic in (None, name)
    ]
    if problems:
        raise _some(problems)


def _connect(session: Session, topic: str | None = None) -> "Admin":
    from mqhost.client.admin import Admin

    _check_leaders(session, topic)
    return Admin(session.owner_settings(), timeout_seconds=_LOOK_TIMEOUT_SECONDS)


def leaders(session: Session, topic: str | None = None) -> Wait[None]:
    """Wait until no paused or dead broker leads this topic. None: any topic, the coordinators' included."""
    wanted = "the cluster to replace leaders that are paused or down"
    return Wait(wanted, lambda: _check_leaders(session, topic), DEFAULT_TIMEOUT_SECONDS)


def healthy(session: Session, timeout_seconds: float) -> Wait[None]:
    def look() -> None:
        brokers, image = session.overview().brokers, session.image()
        active = {broker.id for broker in image.brokers.values() if broker.is_active}
        problems = [
            f"broker {broker.id} is {'fenced' if broker.state == 'up' else broker.state}"
            for broker in brokers
            if broker.state != "up" or broker.id not in active
        ]
        for (topic, partition), state in image.partitions():
            if state.leader == NO_LEADER:
                problems.append(f"{topic}-{partition} has no leader")
            elif len(state.isr) < len(state.replicas) or state.removing_replicas:
                problems.append(f"{topic}-{partition} has ISR {list(state.isr)} of {list(state.replicas)}")
        if problems:
            raise _some(problems)

    return Wait("every broker to be up and every ISR full", look, timeout_seconds)


def records(session: Session, topic: str, count: int, timeout_seconds: float) -> Wait[list[Record]]:
    from mqhost.client.reader import read_records

    topic_name(topic)
    expect("A count", count, int, "a whole number")

    def look() -> list[Record]:
        with _connect(session, topic) as admin:
            spans = admin.spans(admin.topic(topic).select(), committed=True)
        # There cannot be more records than offsets, and offsets are cheaper to ask for.
        if (offsets := sum(span.end - span.start for span in spans.values())) < count:
            raise NotYet(f"{'at most ' if offsets else ''}{counted(offsets, 'record')}.")
        found = read_records(admin.settings, topic, timeout_seconds=_LOOK_TIMEOUT_SECONDS)
        if len(found) < count:
            raise NotYet(f"{counted(len(found), 'committed record')}.")
        return found

    return Wait(f"{counted(count, 'record')} in '{topic}'", look, timeout_seconds)


def describe_group(session: Session, admin: "Admin", name: str) -> GroupInfo:
    """Kafka's protocol tells only what a share group has stored. A snapshot has what its leaders know."""
    from mqhost.client.groups import Groups

    found = Groups(admin).describe(name)
    if found.type == "share" and (seen := session.call(GetSnapshot()).group(name)):
        return replace(found, offsets=seen.offsets, deliveries=seen.deliveries)
    return found


def _check_sharing(session: Session, group: GroupInfo) -> None:
    """A share group is Stable at once. Yet by default it skips all that is written before its first fetch."""
    image = session.image()
    assigned = {key for member in group.members for key in member.assignment}
    started = {(each.topic, each.partition) for each in group.offsets if each.committed_offset is not None}
    skips = image.settings(GROUP_CONFIGS + group.name).get("share.auto.offset.reset", "latest") == "latest"
    problems = [
        f"no member has {'fetched from' if (topic, index) in assigned else 'been assigned'} {topic}-{index}"
        for topic in sorted({topic for member in group.members for topic in member.subscription})
        for index in (image.topics[topic].partitions if topic in image.topics else ())
        if (topic, index) not in assigned or (skips and (topic, index) not in started)
    ]
    if problems:
        raise _some(problems)


def group(session: Session, name: str, members: int | None, timeout_seconds: float) -> Wait[GroupInfo]:
    group_name(name)
    expect("The number of members", members, int | None, "a whole number")

    def look() -> GroupInfo:
        with _connect(session) as admin:
            found = describe_group(session, admin, name)
        settled = "Empty" if members == 0 else "Stable"
        if found.state != settled or members not in (None, len(found.members)):
            raise NotYet(f"{found.state}, with {counted(len(found.members), 'member')}.")
        if found.type == "share":
            _check_sharing(session, found)
        return found

    size = "" if members is None else f" with {counted(members, 'member')}"
    return Wait(f"group '{name}' to be stable{size}", look, timeout_seconds)


def _check_finished(admin: "Admin", share_group: str, starts: dict[TopicPartition, int]) -> None:
    from mqhost.client.share_state import first_unfinished

    if record := first_unfinished(admin, share_group, starts):
        raise NotYet(f"offset {record.offset} of {record.topic}-{record.partition} is not finished.")


def consumed(session: Session, name: str, timeout_seconds: float) -> Wait[None]:
    from mqhost.client.reader import SMALL_READS, Reader

    group_name(name)

    def look() -> None:
        with _connect(session) as admin:
            found = describe_group(session, admin, name)
            if not found.offsets or found.state not in ("Stable", "Empty"):
                raise NotYet(f"{found.state}, with {counted(len(found.offsets), 'partition')}.")
            topics = admin.named_topics(offset.topic for offset in found.offsets)
            spans = admin.spans([key for topic in topics for key in topic.select()])
            committed = {(each.topic, each.partition): each.committed_offset for each in found.offsets}
            places = {key: span.clamp(committed.get(key) or 0) for key, span in spans.items()}
            behind = {key: place for key, place in places.items() if place < spans[key].end}
            if behind and found.type == "share":
                return _check_finished(admin, name, behind)
        if not behind:
            return
        # Lag may never reach 0, as clients do not commit past trailing markers or aborted records. So read on
        # from the commits, and see whether any real record is left.
        settings = {**admin.settings, **SMALL_READS}
        names = [topic.name for topic in topics]
        with Reader(
            settings, names, start=behind, until_end=True, timeout_seconds=_LOOK_TIMEOUT_SECONDS
        ) as rest:
            if next(iter(rest), None) is None:
                return
        raise _some(
            [
                f"{key[0]}-{key[1]} ends at {spans[key].end} and has "
                + ("no commit" if committed.get(key) is None else f"{committed[key]} committed")
                for key in behind
            ]
        )

    return Wait(f"group '{name}' to commit every record", look, timeout_seconds)
