"""Things that happened, each with its cause."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Literal

from mqhost.text import safe_text

Tone = Literal["bad", "warning", "good", "plain"]


class EventKind(StrEnum):
    """The names are public, and `docs/dashboard.md` lists them. Each value is its name in lower case."""

    CLUSTER_READY = auto()
    CLUSTER_RESET = auto()
    TIME_ADVANCED = auto()
    CONTROLLER_PAUSED = auto()
    CONTROLLER_RESUMED = auto()
    SETTINGS_CHANGED = auto()

    BROKER_STOPPED = auto()
    BROKER_KILLED = auto()
    BROKER_PAUSED = auto()
    BROKER_RESUMED = auto()
    BROKER_ISOLATED = auto()
    BROKER_HEALED = auto()
    BROKER_ADDED = auto()
    BROKER_REMOVED = auto()

    BROKER_READY = auto()
    BROKER_DIED = auto()
    BROKER_FENCED = auto()

    TOPIC_CREATED = auto()
    TOPIC_DELETED = auto()
    PARTITIONS_ADDED = auto()

    LEADER_CHANGED = auto()
    ISR_SHRUNK = auto()
    ISR_EXPANDED = auto()
    PARTITION_OFFLINE = auto()
    UNCLEAN_ELECTION = auto()
    REASSIGNMENT_STARTED = auto()
    REASSIGNMENT_ENDED = auto()

    LOG_TRUNCATED = auto()
    LOG_RECOVERED = auto()
    LOG_DAMAGED = auto()
    LOG_MENDED = auto()
    LOG_SET_ASIDE = auto()
    LOG_COMPACTED = auto()
    SEGMENTS_DELETED = auto()
    STORAGE_FAILED = auto()

    GROUP_REBALANCED = auto()
    REBALANCE_REQUESTED = auto()
    MEMBER_EVICTED = auto()
    OFFSETS_REWOUND = auto()
    GROUP_MIGRATED = auto()
    GROUP_DELETED = auto()
    OFFSETS_EXPIRED = auto()
    LOCKS_EXPIRED = auto()
    DEAD_LETTER_LOST = auto()

    PRODUCER_FENCED = auto()
    TRANSACTION_TIMED_OUT = auto()
    TRANSACTION_ABORTED = auto()

    CONNECTION_REFUSED = auto()
    CONNECTION_CLOSED = auto()
    LOGIN_FAILED = auto()
    ACCESS_DENIED = auto()

    ACL_CREATED = auto()
    ACL_DELETED = auto()
    USER_CHANGED = auto()
    DELEGATION_TOKEN_CHANGED = auto()

    QUOTA_CHANGED = auto()
    CLIENT_THROTTLED = auto()

    SCHEMA_REFUSED = auto()
    SCHEMA_REGISTRY_DIED = auto()

    FAULT_ADDED = auto()
    FAULT_HIT = auto()
    FAULT_CLEARED = auto()
    LATE_REQUEST_ARRIVED = auto()

    def __repr__(self) -> str:
        return repr(self.value)  # As users write it, rather than <EventKind.FAULT_HIT: 'fault_hit'>.


_KINDS: dict[Tone, str] = {
    "bad": "dead_letter_lost "
    "broker_killed broker_died partition_offline unclean_election storage_failed access_denied "
    "log_damaged login_failed connection_refused connection_closed schema_refused schema_registry_died",
    "warning": "broker_stopped broker_paused broker_isolated broker_fenced controller_paused isr_shrunk "
    "client_throttled rebalance_requested member_evicted offsets_rewound locks_expired transaction_aborted "
    "log_truncated log_recovered log_set_aside fault_added fault_hit late_request_arrived",
    "good": "cluster_ready broker_ready broker_resumed broker_healed controller_resumed isr_expanded "
    "log_mended",
}
_TONES = {EventKind(kind): tone for tone, kinds in _KINDS.items() for kind in kinds.split()}


@dataclass(frozen=True, slots=True)
class Event:
    """One thing that happened in the cluster. `str(event)` is a sentence with its cause."""

    kind: EventKind
    """A stable name such as `leader_changed`."""
    text: str
    cause: str = ""
    broker: int | None = None
    topic: str | None = None
    partition: int | None = None
    group: str | None = None
    time_ms: int = 0
    """Since the Unix epoch. Like `number`, it is set when the event is recorded."""
    number: int = 0
    """Counts up from 1 in each run of a cluster."""

    def __post_init__(self) -> None:
        # The sentence quotes names that clients chose. `group` and `topic` are data, and stay exact.
        if not (self.text + self.cause).isprintable():
            for name in ("text", "cause"):
                object.__setattr__(self, name, safe_text(getattr(self, name)))

    def __str__(self) -> str:
        return f"{self.text}, because {self.cause}" if self.cause else self.text


def tone_of(event: Event) -> Tone:
    """Whether it is bad news, for choosing a colour."""
    return _TONES.get(event.kind, "plain")
