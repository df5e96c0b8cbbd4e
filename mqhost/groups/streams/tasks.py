"""Tasks and the roles in which a member holds them, to and from the lists that requests and records have."""

from collections.abc import Callable, Iterable
from enum import StrEnum
from typing import NamedTuple, Protocol, TypeVar

T = TypeVar("T")


class Task(NamedTuple):
    """One subtopology, run on one partition of each of its inputs."""

    subtopology: str
    partition: int


class Role(StrEnum):
    ACTIVE = "active"  # It processes the task's records.
    STANDBY = "standby"  # It keeps a copy of the task's state, by reading the changelog.
    WARMUP = "warmup"  # The protocol has this role, but Kafka 4.4 gives it to nobody.


class Duty(NamedTuple):
    """A task in one role. An assignment is a set of these."""

    role: Role
    task: Task


class _TaskIds(Protocol):
    subtopology_id: str
    partitions: list[int]


def read_duties(*lists: Iterable[_TaskIds]) -> list[Duty]:
    """From the lists of active, standby and warm-up tasks, in that order."""
    return [
        Duty(role, Task(each.subtopology_id, partition))
        for role, listed in zip(Role, lists, strict=False)
        for each in listed
        for partition in each.partitions
    ]


def task_ids(layout: Callable[..., T], duties: Iterable[Duty], role: Role) -> list[T]:
    partitions: dict[str, list[int]] = {}
    for task in sorted(duty.task for duty in duties if duty.role is role):
        partitions.setdefault(task.subtopology, []).append(task.partition)
    return [layout(subtopology_id=name, partitions=indexes) for name, indexes in partitions.items()]
