"""The gate, at which brokers show clients' requests and replies to the explorer and wait for its verdict."""

from dataclasses import dataclass, field

from mqhost.bus.calls import ControlCall
from mqhost.bus.messages.faults import PlainFault


@dataclass
class Entry:
    """What a request or a reply says about one partition."""

    topic: str
    partition: int
    offset: int = -1  # That is committed, or at which a batch was appended.
    error: str = ""
    count: int = 0  # Of the records that are written, or that a member of a share group has finished.
    # Of a Produce.
    is_idempotent: bool = False
    in_sync_replicas: int = 0
    digest: int = 0  # Of the first record, by which a batch is known when it is sent again.
    key: bytes | None = None  # The first record's key and value, unless they are large.
    value: bytes | None = None
    # Of a Fetch: each batch's first offset that was asked for, and the offset after it. Markers are left out.
    spans: list[tuple[int, int]] = field(default_factory=list)


@dataclass
class Summary:
    """A request, or a request with its reply, cut down to what does not depend on the API's version."""

    api: str
    broker: int
    client_id: str
    client_port: int
    software: str  # The library's name and version, if the client gave them.
    is_own: bool  # From one of mqhost's own clients.
    is_reply: bool = False
    error: str = ""  # The reply's first.
    is_lost: bool = False  # The connection was closed in place of the reply.
    entries: list[Entry] = field(default_factory=list)
    group: str = ""
    member: str = ""
    is_assignment: bool = False  # The entries are the partitions that the member now has.
    assignor: str = ""  # That a JoinGroup reply has chosen.
    is_leaving: bool = False
    transactional_id: str = ""
    commits_transaction: bool = False
    acks: int = -1
    reads_committed: bool = False


@dataclass
class Verdict:
    is_dropped: bool = False  # Close the connection, and do nothing more.
    fault: PlainFault | None = None  # For a request.
    # For a Fetch reply: partitions whose records end early, each with the offset at which they end.
    cuts: list[tuple[str, int, int]] = field(default_factory=list)
    expires_locks_because: str = ""  # For an acknowledgement: with a cause, its sender's locks expire first.


class SetGate(ControlCall[None]):
    """To the supervisor. Answered once every broker that can answer has it. It outlasts a reset."""

    address: str  # The explorer's, on the bus. Empty takes the gate away.


class AtGate(ControlCall[Verdict]):
    """From a broker to the explorer."""

    summary: Summary


class ResetBegins(ControlCall[None]):
    """From the supervisor to the explorer, which answers once it has ended its disturbance."""
