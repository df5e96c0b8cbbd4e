"""What brokers ask each other for share groups. Kafka sends these as requests, such as keys 83 to 87."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from mqhost.bus.calls import Call

StateBatch = tuple[int, int, int, int]  # First offset, last offset, record state and delivery count.


class StateAction(IntEnum):
    INITIALIZE = 0
    INITIALIZE_ONCE = 1  # Does nothing if the state has this epoch already, so it is safe to repeat.
    READ = 2
    WRITE = 3
    DELETE = 4
    SUMMARIZE = 5


class StateOperation(NamedTuple):
    action: StateAction
    group_id: str
    topic_id: bytes
    partition: int
    state_epoch: int = 0
    leader_epoch: int = 0
    start_offset: int = -1
    finished_count: int = -1  # Kafka's "delivery complete count".
    batches: Sequence[StateBatch] = ()


class StateResult(NamedTuple):
    error_code: int = 0
    state_epoch: int = 0
    leader_epoch: int = 0
    start_offset: int = -1
    finished_count: int = -1
    batches: Sequence[StateBatch] = ()


class UseShareState(Call[list[StateResult]]):
    """To a share coordinator. The reply comes once what the operations wrote is committed."""

    operations: list[StateOperation]


class GetHighWatermarks(Call[list[int]]):
    """The reply has -1 for a partition that the broker does not lead."""

    partitions: list[tuple[str, int]]


class AppendDeadLetters(Call[None]):
    topic_id: bytes
    partition: int
    batch: bytes
