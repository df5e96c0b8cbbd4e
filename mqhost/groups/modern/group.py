"""Epochs and the target assignment: how a group rebalances with no barrier (KIP-848).

A classic rebalance waits for its slowest member. Here the coordinator computes a *target assignment*, and
each member moves toward its part at its own pace, by heartbeats. Three epochs say how far that has got.
Suppose that consumer A has orders-0 and orders-1, and consumer B joins:

                                                  group   assignment    A     B
    before                                          2         2         2          Stable
    B joins                                         3         2         2     0    Assigning
    the new target gives orders-1 to B              3         3         2     3    Reconciling
    A confirms that it gave up orders-1             3         3         3     3    Reconciling
    B's next heartbeat is given orders-1            3         3         3     3    Stable

Consumer A never stops reading orders-0. The group epoch rises whenever the members, their subscriptions or
their topics change. Unless a target was computed very recently, B's first heartbeat takes both of the first
two steps.

Invariant: member epoch <= assignment epoch <= group epoch.

A type of group adds its own records, its assignors, and the steps by which a member reaches its target.
"""

import hashlib
from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping
from enum import StrEnum
from typing import Generic, TypeVar

from mqhost.config.group import GroupConfig
from mqhost.groups.group import Group, GroupStore, M
from mqhost.metadata.nodes import GROUP_CONFIGS
from mqhost.observe.events import EventKind

A = TypeVar("A")  # What a group assigns: a partition, or in a streams group a task in a role.

FIRST_EPOCH = 1


class State(StrEnum):
    """The state is derived from the epochs. It is only reported, and decides nothing."""

    EMPTY = "Empty"
    NOT_READY = "NotReady"  # Only a streams group: its topics are missing, or of the wrong size.
    ASSIGNING = "Assigning"
    RECONCILING = "Reconciling"
    STABLE = "Stable"


class ModernGroup(Group[M], Generic[M, A]):
    def __init__(self, store: GroupStore, group_id: str) -> None:
        super().__init__(store, group_id)
        self.epoch = self.assignment_epoch = FIRST_EPOCH
        self.topics_hash = 0  # Of the subscribed topics as they were when the epoch last rose.
        self.assigned_at_ms = 0
        self.targets: dict[str, frozenset[A]] = {}  # By member id.

        # Not stored.
        self.must_review_topics = True  # The next heartbeat checks whether topics or ACLs have changed.
        self.rebalance_cause = "its members or topics changed"
        # Members that give up all they have on the way to their target: see `disturbances.py`.
        self.must_revoke_all: set[str] = set()

    @property
    def state(self) -> State:
        if not self.members:
            return State.EMPTY
        if self.assignment_epoch < self.epoch:
            return State.ASSIGNING
        is_done = all(self.has_reached_target(member) for member in self.members.values())
        return State.STABLE if is_done else State.RECONCILING

    @property
    def is_empty(self) -> bool:
        return not self.members

    @property
    def settings(self) -> GroupConfig:
        return self.store.config.group_config(self.store.image.settings(GROUP_CONFIGS + self.id))

    def on_topics_changed(self) -> None:
        self.must_review_topics = True

    def raise_epoch(self, cause: str) -> None:
        self.rebalance_cause = cause
        self.write_epoch(self.epoch + 1)

    def target_of(self, member_id: str) -> frozenset[A]:
        return self.targets.get(member_id, frozenset())

    def update_target(self) -> None:
        """Catch up with the group epoch. Changes that come close together share one assignment."""
        if self.assignment_epoch >= self.epoch:
            return
        # The age is negative if the clock was set back, which must not hold the group up.
        if 0 <= self.store.now.kafka_ms - self.assigned_at_ms < self.assignment_interval_ms:
            return
        for member_id, target in self.assign().items():
            if frozenset(target) != self.targets.get(member_id):
                self.write_target(member_id, target)
        self.write_assignment_epoch(self.store.now.kafka_ms)
        self.emit(EventKind.GROUP_REBALANCED, "rebalanced", self.rebalance_cause)

    def partition_counts(self) -> dict[bytes, int]:
        """Of the subscribed topics that exist, by topic id."""
        known = self.store.image.topics
        return {known[name].id: len(known[name].partitions) for name in self.topics if name in known}

    def hash_topics(self) -> int:
        """Stored with the epoch, so that even a new coordinator notices that a topic has changed."""
        shapes = b"".join(
            sorted(topic_id + count.to_bytes(4) for topic_id, count in self.partition_counts().items())
        )
        return int.from_bytes(hashlib.blake2b(shapes, digest_size=8).digest(), signed=True) if shapes else 0

    # What each type supplies

    @property
    @abstractmethod
    def topics(self) -> set[str]:
        """The names of all topics that members subscribe to."""

    @property
    @abstractmethod
    def assignment_interval_ms(self) -> int:
        """The least time between two assignments."""

    @abstractmethod
    def assign(self) -> Mapping[str, Collection[A]]:
        """Compute every member's target."""

    @abstractmethod
    def has_reached_target(self, member: M) -> bool: ...

    @abstractmethod
    def remove_members(self, member_ids: Collection[str], cause: str) -> None: ...

    @abstractmethod
    def write_epoch(self, epoch: int) -> None: ...

    @abstractmethod
    def write_assignment_epoch(self, assigned_at_ms: int = 0) -> None:
        """Store that the target is up to date. With no time, the next assignment need not wait."""

    @abstractmethod
    def write_target(self, member_id: str, target: Iterable[A], /) -> None: ...
