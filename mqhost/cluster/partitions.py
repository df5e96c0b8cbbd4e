"""Topics and partitions, as the controller has them."""

from mqhost.bus.messages.observer import GetSnapshot
from mqhost.cluster.session import Session
from mqhost.errors import MqhostError
from mqhost.metadata.image import MetadataImage, Topic
from mqhost.metadata.nodes import PartitionState
from mqhost.observe.snapshot import PartitionInfo
from mqhost.text import did_you_mean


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


def describe_partition(session: Session, topic: str, partition: int) -> PartitionInfo:
    while (found := session.call(GetSnapshot()).partition(topic, partition)) is None:
        find_partition(session.image(), topic, partition)  # Raises, unless it was created after the snapshot.
    return found
