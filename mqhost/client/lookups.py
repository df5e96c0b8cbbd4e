"""Two questions that need a consumer, as the admin client cannot ask them safely."""

from collections.abc import Collection, Mapping
from contextlib import closing

import confluent_kafka
from confluent_kafka import Consumer, KafkaError

from mqhost.client.connection import TIMEOUT_SECONDS, Settings, connect
from mqhost.client.errors import ClientError, explained, failure
from mqhost.client.positions import TopicPartition
from mqhost.real_time import real_seconds

_LOOK_ONLY = {
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "error",
    "isolation.level": "read_uncommitted",
    "fetch.wait.max.ms": 10,
}


def committed_offsets(
    settings: Settings, group: str, keys: Collection[TopicPartition]
) -> dict[TopicPartition, int]:
    """librdkafka's admin client crashes the process if the coordinator is new or has moved."""
    doing = f"read the offsets of group '{group}'"
    with closing(_consumer(settings, group)) as consumer, explained(doing):
        found = consumer.committed([confluent_kafka.TopicPartition(*key) for key in keys], TIMEOUT_SECONDS)
    for each in found:
        if each.error is not None:
            raise failure(doing, each.error)
    return {(each.topic, each.partition): each.offset for each in found if each.offset >= 0}


def ends_move_on(settings: Settings, ends: Mapping[TopicPartition, int]) -> bool:
    """Whether any leader has records past these high watermarks. If so, wait until one is committed.

    A killed export's last write may still wait for a slow follower, and must not be sent again. ListOffsets
    gives only the high watermark, but a fetch past it is out of range only if the leader's log ends there.
    """
    doing = "find where the last export stopped"
    unanswered = set(ends)
    deadline = real_seconds() + TIMEOUT_SECONDS
    with closing(_consumer(settings, "mqhost-reader")) as consumer, explained(doing):
        consumer.assign([confluent_kafka.TopicPartition(*key, end + 1) for key, end in ends.items()])
        while unanswered:
            if real_seconds() > deadline:
                topic, partition = min(unanswered)
                raise ClientError(
                    f"The last export's writes to {topic}-{partition} still wait for the target's replicas. "
                    "Check that its brokers are up, and export again."
                )
            if (message := consumer.poll(0.1)) is None:
                continue
            error = message.error()
            if error is None or error.code() == KafkaError._PARTITION_EOF:
                return True
            if error.code() == KafkaError._AUTO_OFFSET_RESET:
                unanswered -= {(message.topic(), message.partition())}
            elif error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:
                raise failure(doing, error)
    return False


def _consumer(settings: Settings, group: str) -> Consumer:
    """It never joins the group."""
    return connect(Consumer, "reader", {**settings, **_LOOK_ONLY, "group.id": group}, TIMEOUT_SECONDS)[0]
