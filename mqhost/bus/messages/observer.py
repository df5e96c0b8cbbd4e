"""What the observer answers to those who watch a cluster."""

from dataclasses import dataclass

from mqhost.bus.calls import ControlCall
from mqhost.observe.snapshot import Snapshot


class GetSnapshot(ControlCall[Snapshot]):
    """Ask every broker that can answer for its figures, so that offsets are as of this call."""

    brief: bool = False  # Only the controller and the brokers' addresses and states. No broker is asked.


@dataclass
class SnapshotUpdate:
    """A snapshot without the partitions, groups and events that the watcher has already."""

    revision: int
    snapshot: Snapshot
    partition_counts: dict[str, int]  # Of every topic, in order.
    group_names: list[str]


class GetSnapshotUpdate(ControlCall[SnapshotUpdate]):
    after_revision: int = 0
    after_event: int = 0
    wait_ms: int = 0  # How long to hold the answer, unless an event comes first.


class ForgetObservations(ControlCall[None]):
    """Drop the request counts and the evidence behind findings, in the controller and every broker."""


class RecordsFlowing(ControlCall[None]):
    """From a broker that takes writes or commits: sample now, so that trends exist when asked for."""
