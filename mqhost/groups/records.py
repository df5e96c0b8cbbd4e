"""The records of __consumer_offsets. A key starts with its type, and a value with its version."""

from typing import TypeVar

from mqhost.coordinator.decision import KeyValue
from mqhost.protocol.codec import decode, encode
from mqhost.protocol.messages import group_records as stored
from mqhost.protocol.schema import Message

M = TypeVar("M", bound=Message)

_PREFIX_BYTES = 2
_KINDS: list[tuple[type[Message], type[Message]]] = [
    (stored.OffsetCommitKey, stored.OffsetCommitValue),
    (stored.GroupMetadataKey, stored.GroupMetadataValue),
    (stored.ConsumerGroupMetadataKey, stored.ConsumerGroupMetadataValue),
    (stored.ConsumerGroupMemberMetadataKey, stored.ConsumerGroupMemberMetadataValue),
    (stored.ConsumerGroupTargetAssignmentMetadataKey, stored.ConsumerGroupTargetAssignmentMetadataValue),
    (stored.ConsumerGroupTargetAssignmentMemberKey, stored.ConsumerGroupTargetAssignmentMemberValue),
    (stored.ConsumerGroupCurrentMemberAssignmentKey, stored.ConsumerGroupCurrentMemberAssignmentValue),
    (stored.ConsumerGroupRegularExpressionKey, stored.ConsumerGroupRegularExpressionValue),
]
_LAYOUTS = {key.API_KEY: (key, value) for key, value in _KINDS}


def encode_record(key: Message, value: Message | None) -> KeyValue:
    key_bytes = key.API_KEY.to_bytes(_PREFIX_BYTES) + encode(key, 0)
    if value is None:
        return key_bytes, None
    version = _version_of(value)
    return key_bytes, version.to_bytes(_PREFIX_BYTES) + encode(value, version)


def decode_key(key: bytes) -> Message | None:
    """None for a type of record that this release does not know. Like Kafka, it skips those."""
    layouts = _LAYOUTS.get(int.from_bytes(key[:_PREFIX_BYTES]))
    return decode(layouts[0], 0, key, _PREFIX_BYTES) if layouts else None


def decode_value(key: Message, value: bytes) -> Message:
    return _decode_versioned(_LAYOUTS[key.API_KEY][1], value)


def decode_offset(value: bytes) -> stored.OffsetCommitValue:
    return _decode_versioned(stored.OffsetCommitValue, value)


def _decode_versioned(layout: type[M], value: bytes) -> M:
    return decode(layout, int.from_bytes(value[:_PREFIX_BYTES]), value, _PREFIX_BYTES)


def _version_of(value: Message) -> int:
    if isinstance(value, stored.OffsetCommitValue):
        return 4 if value.expire_timestamp == -1 else 1  # No other version has that field.
    return 3 if isinstance(value, stored.GroupMetadataValue) else 0
