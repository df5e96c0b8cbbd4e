"""The calls of `Cluster` that make things happen to groups, transactions and leaders."""

from __future__ import annotations

from abc import ABC, abstractmethod

from mqhost.bus.messages.disturbances import (
    MAX_REDELIVERED,
    TIMEOUT_SECONDS,
    AbortTransaction,
    EvictMembers,
    FenceProducer,
    ListTransactions,
    MoveLeaders,
    PartitionOffset,
    RebalanceGroup,
    Redeliver,
)
from mqhost.cluster.arguments import expect, topic_name
from mqhost.cluster.partitions import find_partition
from mqhost.cluster.session import Session
from mqhost.errors import ConfigError, MqhostError
from mqhost.observe.snapshot import TransactionInfo

_CAUSE = "a Cluster asked for it"


class Disturbing(ABC):
    """Each call returns once the brokers are in the new state. Clients notice at their next request."""

    @property
    @abstractmethod
    def _session(self) -> Session: ...

    def rebalance(self, group: str) -> None:
        """Make every member join again. With `group.protocol=consumer`, revoke and return its partitions."""
        self._session.call(RebalanceGroup(_name("A group's name", group), _CAUSE), TIMEOUT_SECONDS)

    def evict(self, group: str, member: str | None = None) -> list[str]:
        """Remove a member as if its session had timed out, and return the ids of those removed.

        `member` is a member, instance or client id. By default every member goes. A live one joins again.
        """
        members = [] if member is None else [_name("A member's id", member)]
        call = EvictMembers(_name("A group's name", group), members, _CAUSE)
        if not (evicted := self._session.call(call, TIMEOUT_SECONDS)):
            raise MqhostError(f"Group '{group}' has no members to evict. Wait until a consumer has joined.")
        return evicted

    def redeliver(self, group: str, count: int = 1) -> list[PartitionOffset]:
        """Give the group the last `count` committed records of each partition again, and all uncommitted.

        It is as if commits had been lost, and every member evicted. A group with no members gets the records
        when it next starts. Returns each `topic`, `partition` and `offset` that it went back to.
        """
        if not 1 <= _number("A count", count) <= MAX_REDELIVERED:
            raise ConfigError(f"A count must be from 1 to {MAX_REDELIVERED}, not {count}.")
        return self._session.call(Redeliver(_name("A group's name", group), count, _CAUSE), TIMEOUT_SECONDS)

    def abort_transaction(self, id: str) -> None:
        """Abort the open transaction of a `transactional.id`, as its time-out would."""
        self._session.call(AbortTransaction(_name("A transactional id", id), _CAUSE), TIMEOUT_SECONDS)

    def fence_producer(self, id: str) -> None:
        """Fence a `transactional.id`'s producer and abort its transaction, as a second instance would."""
        self._session.call(FenceProducer(_name("A transactional id", id), _CAUSE), TIMEOUT_SECONDS)

    def transactions(self) -> list[TransactionInfo]:
        """Every transactional id, with the `state` and `partitions` of its latest transaction."""
        return self._session.call(ListTransactions())

    def move_leader(self, topic: str, partition: int = 0, *, to: int | None = None) -> int:
        """Hand a partition to the next in-sync replica or to broker `to`, and return the new leader's id."""
        find_partition(self._session.image(), topic_name(topic), _number("A partition", partition))
        if to is not None and not 0 <= _number("A broker's id", to) < 2**31:
            raise ConfigError(f"There is no broker {to}.")
        return self._session.call(MoveLeaders([(topic, partition)], _CAUSE, to))[0]


def _name(what: str, given: str) -> str:
    if not expect(what, given, str, "text"):
        raise ConfigError(f"{what} cannot be empty.")
    try:
        given.encode()
    except UnicodeEncodeError as error:
        raise ConfigError(f"{what} cannot be UTF-8: {error.reason}.") from None
    return given


def _number(what: str, given: int) -> int:
    return int(expect(what, given, int, "a whole number"))
