"""The cluster at one moment: the one view that the dashboard, `status` and tests all read.

Leaders, replicas and broker states come from the controller and are current. Offsets, rates and
groups come from brokers. A broker that cannot answer is represented by its last report, and
whatever rests on that report is marked `stale`. A figure that nobody knows is None.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from mqhost.observe.events import Event
from mqhost.text import safe_text

BrokerState = Literal["up", "starting", "down", "paused", "isolated"]


@dataclass(frozen=True, slots=True)
class Rates:
    """Traffic from and to clients, over the last second or two. Replication is not counted."""

    records_in_per_second: float = 0.0
    bytes_in_per_second: float = 0.0
    bytes_out_per_second: float = 0.0


NO_TRAFFIC = Rates()


@dataclass(frozen=True, slots=True)
class ControllerInfo:
    pid: int | None = None
    paused: bool = False


@dataclass(frozen=True, slots=True)
class ListenerInfo:
    """An address that a broker tells its clients."""

    name: str
    security_protocol: str
    host: str
    port: int


@dataclass(frozen=True, slots=True)
class BrokerInfo:
    id: int
    host: str
    port: int
    pid: int | None
    state: BrokerState
    listeners: tuple[ListenerInfo, ...] = ()
    fenced: bool = False
    """It has not registered yet, or its session has timed out. It may neither lead nor be in an ISR."""
    rates: Rates = NO_TRAFFIC
    requests_per_second: float | None = None
    memory_bytes: int | None = None
    """Resident memory, including the pages that it shares with other brokers."""
    ring_fill: dict[int, float] = field(default_factory=dict)
    """How full the ring to each follower is, from 0 to 1, by that follower's id."""
    stale: bool = False
    rack: str | None = None


@dataclass(frozen=True, slots=True)
class ReplicaInfo:
    """One broker's copy of a partition."""

    broker: int
    end_offset: int | None = None
    lag: int | None = None
    """How many records it has fewer than the leader."""
    size_bytes: int | None = None
    segments: int | None = None
    stale: bool = False


@dataclass(frozen=True, slots=True)
class PartitionInfo:
    """A partition at one moment. If its leader cannot answer, the offsets are the last ones reported."""

    topic: str
    partition: int
    leader: int | None
    """None while the partition is offline."""
    replicas: Sequence[int]
    """The first is the preferred leader."""
    isr: Sequence[int]
    leader_epoch: int = 0
    start_offset: int = 0
    last_stable_offset: int = 0
    """Where `read_committed` consumers stop: the start of the oldest open transaction."""
    high_watermark: int = 0
    """Where other consumers stop: every in-sync replica has all that lies before it."""
    end_offset: int = 0
    """The offset that the leader will give to the next record."""
    logs: tuple[ReplicaInfo, ...] = ()
    """In the order of `replicas`."""
    eligible_leaders: tuple[int, ...] = ()
    """Out of the ISR, yet known to hold every committed record."""
    adding_replicas: tuple[int, ...] = ()
    removing_replicas: tuple[int, ...] = ()
    records_in_per_second: float = 0.0
    stale: bool = False

    @property
    def name(self) -> str:
        return f"{self.topic}-{self.partition}"

    @property
    def is_moving(self) -> bool:
        return bool(self.adding_replicas or self.removing_replicas)

    @property
    def is_healthy(self) -> bool:
        """It has a leader, and every replica is in sync."""
        return self.leader is not None and len(self.isr) == len(self.replicas)


@dataclass(frozen=True, slots=True)
class TopicInfo:
    name: str
    partitions: tuple[PartitionInfo, ...]
    internal: bool = False
    config: dict[str, str] = field(default_factory=dict)
    """The settings made on this topic itself."""
    min_insync_replicas: int = 1
    rates: Rates = NO_TRAFFIC


@dataclass(frozen=True, slots=True)
class MemberInfo:
    member_id: str
    client_id: str
    host: str
    subscription: Sequence[str] = ()
    assignment: Sequence[tuple[str, int]] = ()
    """Pairs of a topic and a partition."""
    instance_id: str | None = None


@dataclass(frozen=True, slots=True)
class GroupOffset:
    """Where a group stands in a partition that it has committed in, or that a member is assigned."""

    topic: str
    partition: int
    committed_offset: int | None
    """In a share group, the start offset: every record before it is finished."""
    end_offset: int | None = None
    """The partition's high watermark. Like `lag`, it is None while the partition has no leader."""
    lag: int | None = None
    """The offsets still to be read. With no commit, that is all that the partition holds."""
    member_id: str | None = None
    """The member to which the partition is assigned."""


def group_offsets(
    members: Iterable[MemberInfo],
    committed: Mapping[tuple[str, int], int | None],
    spans: Mapping[tuple[str, int], tuple[int, int]],
) -> list[GroupOffset]:
    """The one definition of lag. `spans` has the log start and high watermark of each online partition."""
    owners = {key: member.member_id for member in members for key in member.assignment}
    offsets = []
    for key in sorted({*committed, *owners}):
        end = lag = None
        if key in spans:
            start, end = spans[key]
            lag = max(0, end - max(start, committed.get(key) or 0))  # Deleted records cannot be read.
        offsets.append(GroupOffset(*key, committed.get(key), end, lag, owners.get(key)))
    return offsets


def share_offsets(
    members: Iterable[MemberInfo],
    progress: Mapping[tuple[str, int], tuple[int, int]],
    spans: Mapping[tuple[str, int], tuple[int, int]],
) -> list[GroupOffset]:
    """For a share group, whose `progress` is a start offset and a lag, or -1 for either."""
    offsets = []
    for key in sorted({*progress, *(key for member in members for key in member.assignment)}):
        start, lag = progress.get(key, (-1, -1))
        span = spans.get(key)
        readable = min(lag, span[1] - span[0]) if span and lag >= 0 else None  # Some may have been deleted.
        offsets.append(GroupOffset(*key, start if start >= 0 else None, span[1] if span else None, readable))
    return offsets


@dataclass(frozen=True, slots=True)
class Deliveries:
    """Records of one partition that a share group has been given equally often, and has not finished."""

    topic: str
    partition: int
    delivery_count: int
    records: int
    member_id: str | None = None
    """The member that holds them. None while they wait to be delivered again."""


@dataclass(frozen=True, slots=True)
class GroupInfo:
    """A consumer group at one moment."""

    name: str
    state: str
    """Kafka's word: `Empty`, `PreparingRebalance`, `CompletingRebalance`, `Reconciling`, `Stable`..."""
    type: str = "classic"
    """Which group protocol it uses: `classic`, `consumer`, `share` or `streams`."""
    epoch: int | None = None
    """Its generation, or its group epoch. Only a snapshot of an mqhost cluster has it."""
    members: Sequence[MemberInfo] = ()
    offsets: Sequence[GroupOffset] = ()
    assignor: str = ""
    coordinator: int | None = None
    stale: bool = False
    deliveries: Sequence[Deliveries] = ()
    """Of a share group. Kafka's protocol does not tell them, so only an mqhost cluster's groups have them."""

    @property
    def in_flight(self) -> int:
        """How many records the members of a share group hold."""
        return sum(each.records for each in self.deliveries if each.member_id)

    @property
    def lag(self) -> int:
        """The sum over those of its partitions that have a leader."""
        return sum(offset.lag or 0 for offset in self.offsets)


@dataclass(frozen=True, slots=True)
class TransactionInfo:
    """A transaction that has begun and not yet ended."""

    transactional_id: str
    state: str
    """Kafka's word: `Ongoing`, `PrepareCommit` or `PrepareAbort`."""
    producer_id: int
    producer_epoch: int
    started_ms: int
    timeout_ms: int
    partitions: tuple[tuple[str, int], ...] = ()
    coordinator: int | None = None
    stale: bool = False


@dataclass(frozen=True, slots=True)
class RequestCounts:
    """What the clients with one id have asked of one API, since each broker last started."""

    client_id: str
    api: str
    requests: int
    errors: int
    request_bytes: int
    response_bytes: int
    mean_latency_ms: float
    last_error: str | None = None


@dataclass(frozen=True, slots=True)
class Finding:
    """A likely mistake in how clients use the cluster. `str(finding)` says all three parts."""

    name: str
    """A stable name such as `skipped_records`."""
    summary: str
    evidence: str
    fix: str
    topic: str | None = None
    group: str | None = None
    client_id: str | None = None

    def __post_init__(self) -> None:
        # The sentences quote names that clients chose. The fields that hold only a name stay exact.
        for name in ("summary", "evidence", "fix"):
            object.__setattr__(self, name, safe_text(getattr(self, name)))

    def __str__(self) -> str:
        return f"{self.summary} {self.evidence} {self.fix}"


@dataclass(frozen=True, slots=True)
class SchemaRegistryInfo:
    url: str
    container_url: str | None
    """By the name that `--advertise` gives."""
    pid: int | None
    state: Literal["up", "starting", "down"]


@dataclass(frozen=True, slots=True)
class Snapshot:
    """Everything in it is sorted by id or name, but for `events`, which end with the latest."""

    cluster_id: str
    bootstrap_servers: str
    data_dir: str
    controller: ControllerInfo
    brokers: tuple[BrokerInfo, ...]
    time_ms: int = 0
    """When it was taken, since the Unix epoch."""
    topics: tuple[TopicInfo, ...] = ()
    groups: tuple[GroupInfo, ...] = ()
    transactions: tuple[TransactionInfo, ...] = ()
    requests: tuple[RequestCounts, ...] = ()
    events: tuple[Event, ...] = ()
    findings: tuple[Finding, ...] = ()
    schema_registry: SchemaRegistryInfo | None = None
    time_ahead_ms: int = 0
    """How far `advance_time` has moved the cluster's time, in all."""

    def broker(self, broker_id: int) -> BrokerInfo | None:
        return next((broker for broker in self.brokers if broker.id == broker_id), None)

    def topic(self, name: str) -> TopicInfo | None:
        return next((topic for topic in self.topics if topic.name == name), None)

    def partition(self, topic: str, index: int) -> PartitionInfo | None:
        found = self.topic(topic)
        return found.partitions[index] if found and 0 <= index < len(found.partitions) else None

    def group(self, name: str) -> GroupInfo | None:
        return next((group for group in self.groups if group.name == name), None)

    @property
    def partitions(self) -> tuple[PartitionInfo, ...]:
        """Of every topic, the internal ones included."""
        return tuple(partition for topic in self.topics for partition in topic.partitions)
