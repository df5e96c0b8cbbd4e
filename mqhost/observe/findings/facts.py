"""What every rule is given, besides the evidence from brokers."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from mqhost.observe.snapshot import GroupInfo, Snapshot, TopicInfo

REMEMBERED_MS = 10 * 60_000  # How long a finding outlasts the request that it is about.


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


class Facts(NamedTuple):
    snapshot: Snapshot
    topics: dict[str, TopicInfo]  # Without the internal ones.
    groups: dict[str, GroupInfo]  # Without those of mqhost's own clients.
    lag_samples: dict[str, deque[LagSample]]  # By group, oldest first, about a second apart.
    max_message_bytes: Callable[[str], int]  # Of a topic.

    def age_ms(self, time_ms: int) -> int:
        return self.snapshot.time_ms - time_ms
