"""The symbols and words for the state of brokers, partitions and replicas."""

from typing import NamedTuple

from mqhost.observe.snapshot import BrokerInfo, PartitionInfo, TopicInfo
from mqhost.text import counted
from mqhost.tui.lines import Line, dim, join, text
from mqhost.tui.views.view import Scene


class Role(NamedTuple):
    symbol: str
    word: str
    style: str

    def label(self) -> Line:
        return text(f"{self.symbol} {self.word}", self.style)


LEADER = Role("●", "leader", "bold green")
IN_SYNC = Role("○", "in sync", "green")
LAGGING = Role("▼", "lagging", "bold yellow")
OFFLINE = Role("✗", "offline", "bold red")
LEGEND = join(
    *(text(r.symbol, r.style) + dim(f" {r.word}") for r in (LEADER, IN_SYNC, LAGGING, OFFLINE)), gap="  "
)

_BROKER_STYLES = {"up": "green", "down": "bold red"}


def broker_state(broker: BrokerInfo, scene: Scene) -> Line:
    if scene.is_stale:
        return dim(f"~{broker.state}")
    return text(broker.state, _BROKER_STYLES.get(broker.state, "bold yellow"))


def role_of(partition: PartitionInfo, broker_id: int, scene: Scene) -> Role:
    broker = scene.brokers.get(broker_id)
    if broker is None or broker.state == "down":
        return OFFLINE
    if broker_id == partition.leader:
        return LEADER
    if partition.leader is not None and broker_id in partition.isr:
        return IN_SYNC
    return OFFLINE if broker.fenced else LAGGING


def needed_in_sync(partition: PartitionInfo, topic: TopicInfo) -> int:
    return min(topic.min_insync_replicas, len(partition.replicas))


def trouble(partition: PartitionInfo, topic: TopicInfo) -> tuple[str, str]:
    """What is wrong with a partition, if anything, and the style for it."""
    if partition.leader is None:
        return "offline", "bold red"
    if len(partition.isr) < needed_in_sync(partition, topic):
        return "below min ISR", "red"
    if partition.is_moving:
        return "moving", "cyan"
    return ("", "") if partition.is_healthy else ("under-replicated", "yellow")


def explain(partition: PartitionInfo, topic: TopicInfo, scene: Scene) -> str:
    """What the partition's state means for clients, the most pressing first."""

    def absence(broker_id: int) -> str:
        state = scene.brokers[broker_id].state if broker_id in scene.brokers else "gone"
        return f"broker {broker_id} is {'behind' if state == 'up' else state}"

    if partition.leader is None:
        awaited = " or ".join(map(str, partition.eligible_leaders))
        waiting = f"broker {awaited}, which has every committed record" if awaited else "those last in sync"
        return f"No leader, so no reads or writes. It waits for {waiting}."
    in_sync = f"{len(partition.isr)} of {len(partition.replicas)} in sync"
    absent = ", ".join(absence(b) for b in partition.replicas if b not in partition.isr)
    if len(partition.isr) < (needed := needed_in_sync(partition, topic)):
        return f"acks=all writes are refused: {in_sync}, and min.insync.replicas is {needed} ({absent})."
    if (leader := scene.brokers.get(partition.leader)) and leader.state != "up":
        return f"Broker {leader.id} is {leader.state}, and leads until the controller gives up on it."
    if stuck := [absence(b) for b in partition.isr if b in scene.brokers and scene.brokers[b].state != "up"]:
        return f"acks=all writes wait, since {' and '.join(stuck)} but still in the ISR."
    if absent:
        return f"Broker {partition.leader} leads with {in_sync}: {absent}. Writes go on."
    if held := partition.high_watermark - partition.last_stable_offset:
        return f"An open transaction hides {counted(held, 'record')} from read_committed consumers."
    if len(partition.replicas) == 1:
        return f"Broker {partition.leader} has the only replica, so it goes offline with that broker."
    return f"Broker {partition.leader} leads, and every replica is in sync."
