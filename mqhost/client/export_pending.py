"""Writes that a partition's leader holds, but that its end offset does not show yet.

A killed export may have left some, if a follower was slow or dead. The next run must not send them again.
ListOffsets tells a client only the high watermark, but a fetch past it is out of range only if the leader's
log ends there too.
"""

import time
from collections.abc import Mapping
from contextlib import closing

import confluent_kafka
from confluent_kafka import Consumer, KafkaError

from mqhost.client.connection import TIMEOUT_SECONDS, Settings, connect
from mqhost.client.errors import ClientError, explained, failure
from mqhost.client.positions import TopicPartition

_PROBE = {
    "group.id": "mqhost-reader",  # The library wants one. It is never joined.
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "error",
    "isolation.level": "read_uncommitted",
    "fetch.wait.max.ms": 10,
}
_DOING = "find where the last export stopped"


def ends_move_on(settings: Settings, ends: Mapping[TopicPartition, int]) -> bool:
    """False if no leader holds anything past these ends. Else True, once one of them has moved."""
    unanswered = set(ends)
    consumer, _ = connect(Consumer, "reader", {**settings, **_PROBE}, TIMEOUT_SECONDS)
    deadline = time.monotonic() + TIMEOUT_SECONDS
    with closing(consumer), explained(_DOING):
        consumer.assign([confluent_kafka.TopicPartition(*key, end + 1) for key, end in ends.items()])
        while unanswered:
            if time.monotonic() > deadline:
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
                raise failure(_DOING, error)
    return False
