"""The subscriptions and assignments that classic consumers pass to each other as opaque bytes."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from mqhost.protocol.codec import decode, encode
from mqhost.protocol.messages.consumer_protocol import (
    ConsumerProtocolAssignment,
    ConsumerProtocolAssignmentTopicPartition,
    ConsumerProtocolSubscription,
)
from mqhost.protocol.schema import Message
from mqhost.protocol.wire import MalformedMessageError

M = TypeVar("M", bound=Message)

CONSUMER_PROTOCOL_TYPE = "consumer"
_VERSION_BYTES = 2


def read_subscription(data: bytes) -> ConsumerProtocolSubscription | None:
    return _read(ConsumerProtocolSubscription, data, version_of(data))


def read_subscribed_topics(data: bytes) -> list[str] | None:
    """Every version begins with the topics, so this works whatever follows them."""
    subscription = _read(ConsumerProtocolSubscription, data, 0)
    return None if subscription is None else subscription.topics


def read_assignment(data: bytes) -> ConsumerProtocolAssignment | None:
    return _read(ConsumerProtocolAssignment, data, version_of(data))


def write_assignment(partitions_by_topic: Mapping[str, Sequence[int]], subscription: bytes) -> bytes:
    """Answer in the version that the member subscribed in."""
    version = min(version_of(subscription), ConsumerProtocolAssignment.VERSIONS[-1])
    topics = [
        ConsumerProtocolAssignmentTopicPartition(topic=topic, partitions=list(partitions))
        for topic, partitions in partitions_by_topic.items()
    ]
    assignment = ConsumerProtocolAssignment(assigned_partitions=topics)
    return version.to_bytes(_VERSION_BYTES) + encode(assignment, version)


def version_of(data: bytes) -> int:
    return int.from_bytes(data[:_VERSION_BYTES], signed=True)


def _read(layout: type[M], data: bytes, version: int) -> M | None:
    """None if the bytes are malformed. A newer version only adds fields at the end."""
    if version < 0:
        return None
    try:
        return decode(layout, min(version, layout.VERSIONS[-1]), data, _VERSION_BYTES)
    except MalformedMessageError:
        return None
