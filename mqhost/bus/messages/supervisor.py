"""What the supervisor answers to a `Cluster` or a command, and how it launches a process."""

from dataclasses import dataclass
from typing import Literal

from mqhost.bus.calls import ControlCall
from mqhost.config.cluster import ClusterSpec, TopicSpec
from mqhost.config.listeners import Listener
from mqhost.observe.events import Event

BrokerAction = Literal[
    "stop", "kill", "kill_and_lose_unflushed", "start", "pause", "resume", "isolate", "heal"
]


# The controller's exit status when it stops because one of its directories was deleted or moved.
DIRECTORY_LOST_STATUS = 3


@dataclass
class Launch:
    """The controller process reads this from its standard input."""

    spec: ClusterSpec
    data_dir: str | None  # Where the cluster is found. None: in its own temporary directory.
    ephemeral: bool  # Keep the data in that temporary directory, which goes when the cluster ends.
    owner_pid: int | None  # The parent, with which the cluster ends. None: detached.


@dataclass
class Launched:
    """The one line that the controller process writes to its standard output."""

    data_dir: str
    created_topics: list[str]
    warnings: list[str]


@dataclass
class BrokerLaunch:
    """What the supervisor tells a new broker process."""

    broker_id: int
    address: str
    listeners: tuple[Listener, ...]
    runtime_dir: str
    storage_dir: str
    storage_inode: int  # Tells the cluster's own directory from another that has taken its path.
    durable: bool


@dataclass
class Applied:
    created_topics: list[str]
    notices: list[str]


class ApplySpec(ControlCall[Applied]):
    """Change a running cluster to match a description."""

    spec: ClusterSpec


class Detach(ControlCall[None]):
    """Keep running after the process that started the cluster has ended."""


class ActOnBroker(ControlCall[None]):
    broker_id: int
    action: BrokerAction


class AddBroker(ControlCall[int]):
    pass


class RemoveBroker(ControlCall[None]):
    """Rebuild a broker's replicas elsewhere, then stop it and forget it."""

    broker_id: int


class BalancePartitions(ControlCall[int]):
    """Start to spread replicas and leaders evenly. The reply is the number of partitions that move."""


class SetControllerPaused(ControlCall[None]):
    paused: bool


class GetEvents(ControlCall[list[Event]]):
    after_number: int = 0
    wait_ms: int = 0  # How long to wait if there is none yet.


class RunCleanup(ControlCall[None]):
    """Roll, then apply retention and compaction, on each of a topic's live replicas."""

    topic: str


class MoveToNewPorts(ControlCall[None]):
    """Move every listener that was given a free port to another free port. All brokers must be up."""

    avoided_ports: list[int]


@dataclass
class ResetReply:
    topics_with_files: tuple[TopicSpec, ...]  # The caller loads the `records_file` of each.
    from_earlier_runs: str  # What the reset deletes of earlier runs, in words. Empty: nothing.


class Reset(ControlCall[ResetReply]):
    """Bring back the state just after start, with the declared topics empty.

    If a topic has a `records_file`, nothing is reset until the caller has read the files,
    so that a bad file changes nothing.
    """

    has_read_files: bool
    force: bool  # Without it, the reset is refused if it would delete what earlier runs stored.
