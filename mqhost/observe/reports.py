"""What a broker tells the controller of itself when asked. These never leave the cluster."""

from dataclasses import dataclass, field
from typing import NamedTuple

from mqhost.observe.snapshot import GroupInfo, TransactionInfo

OWN_CLIENT_PREFIX = "mqhost-"


class ReplicaReport(NamedTuple):
    topic: str
    partition: int
    leader_epoch: int
    start_offset: int
    last_stable_offset: int
    high_watermark: int
    end_offset: int
    size_bytes: int
    segments: int
    follower_offsets: dict[int, int]  # On a leader: where each follower last said that it stands.
    records_in: int
    bytes_in: int
    bytes_out: int


@dataclass(slots=True)
class ApiCounter:
    client_id: str
    api: str
    requests: int = 0
    errors: int = 0
    request_bytes: int = 0
    response_bytes: int = 0
    elapsed_ns: int = 0
    last_error_code: int = 0


class Start(NamedTuple):
    """A client asked for one end of a partition, and if that was the far end, went on to fetch there."""

    time_ms: int
    client_id: str
    topic: str
    partition: int
    skipped: int  # 0 if it asked for the beginning.
    had_read: bool  # A client with this id had been sent records of the topic before.


class Resumption(NamedTuple):
    """A client asked where its group had stopped in a topic."""

    time_ms: int
    client_id: str
    group: str
    topic: str
    uncommitted_partitions: list[int]


class Refusal(NamedTuple):
    """The latest of a run of like answers: a write refused, or a topic not found."""

    time_ms: int
    client_id: str
    topic: str
    error_code: int
    times: int
    partition: int = -1
    batch_bytes: int = 0
    in_sync: int = 0


class Read(NamedTuple):
    client_id: str
    topic: str
    first_ms: int
    last_ms: int


class Join(NamedTuple):
    time_ms: int
    client_id: str
    group: str
    members: int  # Just after it.


class Writes(NamedTuple):
    topic: str
    keyed: bool
    batches: dict[int, int]  # By partition.


@dataclass
class Evidence:
    """What findings rest on, besides the snapshot. mqhost's own clients leave none."""

    starts: list[Start] = field(default_factory=list)
    resumptions: list[Resumption] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    reads: list[Read] = field(default_factory=list)
    joins: list[Join] = field(default_factory=list)
    writes: list[Writes] = field(default_factory=list)
    committing_groups: list[str] = field(default_factory=list)


@dataclass
class BrokerReport:
    """What changed since the report before. A part that is None did not change, or was not looked at."""

    number: int
    is_complete: bool  # It stands alone, and replaces all earlier ones.
    replicas: list[ReplicaReport]
    removed_replicas: list[tuple[str, int]]
    ring_fill: dict[int, float]
    memory_bytes: int | None = None
    groups: list[GroupInfo] | None = None
    transactions: list[TransactionInfo] | None = None
    counters: list[ApiCounter] | None = None
    evidence: Evidence | None = None
