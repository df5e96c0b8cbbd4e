"""What a broker reports when the observer asks. Users never see these: snapshots are built from them."""

from dataclasses import dataclass
from typing import NamedTuple

from mqhost.observe.findings.archived import ArchiveEvidence
from mqhost.observe.findings.failures import FailureEvidence
from mqhost.observe.findings.instances import InstanceEvidence
from mqhost.observe.findings.losses import LossEvidence
from mqhost.observe.findings.producers import ProducerEvidence
from mqhost.observe.findings.streams import StreamsEvidence
from mqhost.observe.findings.stuck import StuckEvidence
from mqhost.observe.snapshot import Deliveries, GroupInfo, TransactionInfo

OWN_CLIENT_PREFIX = "mqhost-"
CLEARING_CLIENT_ID = "mqhost-clear-records"  # What it deletes is meant to go unread.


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
    follower_offsets: dict[int, int]  # On a leader: each follower's log end offset, as last heard.
    records_in: int
    bytes_in: int
    bytes_out: int


class ShareReport(NamedTuple):
    """Where a share group stands in one partition."""

    group: str
    topic: str
    partition: int
    start_offset: int  # -1 until the group's first fetch has chosen it.
    finished_count: int  # Of the records from the start offset on.
    # None in the share coordinator's report. The leader's is newer, but exists only while the group reads.
    deliveries: list[Deliveries] | None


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


@dataclass(kw_only=True)
class Evidence(
    StuckEvidence,
    LossEvidence,
    ProducerEvidence,
    InstanceEvidence,
    FailureEvidence,
    ArchiveEvidence,
    StreamsEvidence,
):
    """What findings rest on, besides the snapshot. Requests from mqhost's own clients are left out."""


@dataclass
class BrokerReport:
    """What changed since the report before. A part that is None did not change, or was not looked at."""

    number: int
    is_complete: bool  # It holds everything, and replaces all earlier reports.
    replicas: list[ReplicaReport]
    removed_replicas: list[tuple[str, int]]
    ring_fill: dict[int, float]
    memory_bytes: int | None = None
    groups: list[GroupInfo] | None = None
    transactions: list[TransactionInfo] | None = None
    counters: list[ApiCounter] | None = None
    evidence: Evidence | None = None
    shares: list[ShareReport] | None = None
