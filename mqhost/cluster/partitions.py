"""Topics and partitions, as the controller has them."""

from dataclasses import dataclass

from mqhost.bus.messages.observer import GetSnapshot
from mqhost.cluster.session import Session
from mqhost.errors import MqhostError
from mqhost.metadata.image import MetadataImage, Topic
from mqhost.metadata.nodes import PartitionState
from mqhost.text import did_you_mean


@dataclass(frozen=True)
class Partition:
    """A partition at one moment. `leader` is None while it is offline.

    `replicas` begins with the preferred leader. `high_watermark` is the offset after the last record that
    consumers may read; if the leader cannot answer, it is the last one reported.
    """

    topic: str
    partition: int
    leader: int | None
    replicas: list[int]
    isr: list[int]
    leader_epoch: int
    high_watermark: int


def find_topic(image: MetadataImage, name: str) -> Topic:
    if name not in image.topics:
        advice = did_you_mean(name, image.topics, "Create it first.")
        raise MqhostError(f"There is no topic '{name}'. {advice}")
    return image.topics[name]


def find_partition(image: MetadataImage, topic: str, partition: int) -> PartitionState:
    partitions = find_topic(image, topic).partitions
    if partition not in partitions:
        raise MqhostError(
            f"Topic '{topic}' has no partition {partition!r}: its last is {len(partitions) - 1}."
        )
    return partitions[partition]


def describe_partition(session: Session, topic: str, partition: int) -> Partition:
    while (found := session.call(GetSnapshot()).partition(topic, partition)) is None:
        find_partition(session.image(), topic, partition)  # Raises, unless it has just been made.
    return Partition(
        topic,
        partition,
        found.leader,
        list(found.replicas),
        list(found.isr),
        found.leader_epoch,
        found.high_watermark,
    )
