"""What every rule is given, besides the evidence from brokers."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from mqhost.observe.findings.troubles import Troubles
from mqhost.observe.snapshot import GroupInfo, Snapshot, TopicInfo

REMEMBERED_MS = 10 * 60_000  # How long a finding outlasts the request that it is about.
KEY_BYTES = 80


class LagSample(NamedTuple):
    time_ms: int
    committed: int  # Both are sums over the partitions that the group has committed in.
    end: int

    @property
    def lag(self) -> int:
        return self.end - self.committed


def lag_sample(time_ms: int, group: GroupInfo) -> LagSample | None:
    subscribed = {topic for member in group.members for topic in member.subscription}
    known = [o for o in group.offsets if o.topic in subscribed and o.committed_offset is not None]
    end = sum(offset.end_offset or 0 for offset in known)
    return LagSample(time_ms, end - sum(offset.lag or 0 for offset in known), end) if known else None


class Place(NamedTuple):
    topic: str
    partition: int
    offset: int


class RecordAt(NamedTuple):
    """The first record at or after a place, as its leader found it."""

    offset: int
    key: bytes | None  # No more than its first `KEY_BYTES`.
    is_key_known: bool

    @property
    def key_words(self) -> str:
        if self.key is None:
            return "which has no key" if self.is_key_known else "in a batch too large to look into"
        cut = "..." if len(self.key) >= KEY_BYTES else ""
        return f"with key '{self.key.decode(errors='backslashreplace')}{cut}'"


@dataclass(slots=True)
class Standstill:
    """Where a group stands in a partition, and since when. Times are of the first sample that showed it."""

    offset: int
    since_ms: int
    committed_offset: int | None = None  # Without one, or if it has been deleted, `offset` is the log start.
    waiting_since_ms: int | None = None  # Since when one member has had the partition, and more to read.
    member_id: str = ""
    client_id: str = ""
    end_offsets: list[int] = field(default_factory=list)  # Of the topic's partitions, when the wait began.
    verdict: str = ""  # The evidence that the group is stuck here, once there is enough.


Standstills = dict[tuple[str, str, int], Standstill]  # By group, topic and partition.


class Facts(NamedTuple):
    snapshot: Snapshot
    topics: dict[str, TopicInfo]  # Without the internal ones.
    groups: dict[str, GroupInfo]  # Without share groups, and those of mqhost's own clients.
    lag_samples: dict[str, deque[LagSample]]  # By group, oldest first, about a second apart.
    max_message_bytes: Callable[[str], int]  # Of a topic.
    troubles: Troubles
    standstills: Standstills
    # None if there is no record, or until the leader has been asked. The rules then run again.
    record_at: Callable[[Place], RecordAt | None]

    def age_ms(self, time_ms: int) -> int:
        return self.snapshot.time_ms - time_ms

    def committed(self, group: str, topic: str, partition: int) -> int | None:
        still = self.standstills.get((group, topic, partition))
        return still.committed_offset if still else None
