"""Committing, fetching and deleting offsets. Handlers have already set aside unknown and forbidden topics."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from mqhost.groups.group import Committer, GroupStore
from mqhost.metadata.nodes import TopicPartition
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.group_records import OffsetCommitKey, OffsetCommitValue
from mqhost.protocol.messages.offset_fetch import (
    OffsetFetchRequestGroup,
    OffsetFetchResponsePartitions,
    OffsetFetchResponseTopics,
)
from mqhost.protocol.schema import NO_UUID
from mqhost.records.batch import NO_PRODUCER_ID

NO_OFFSET = -1
DEFAULT_RETENTION = -1


class NewOffset(NamedTuple):
    topic: str
    topic_id: bytes
    partition: int
    offset: int
    leader_epoch: int
    metadata: str


def commit_offsets(
    store: GroupStore,
    group_id: str,
    committer: Committer,
    offsets: Sequence[NewOffset],
    *,
    retention_ms: int = DEFAULT_RETENTION,
    producer_id: int = NO_PRODUCER_ID,
) -> list[ErrorCode]:
    """Return the outcome of each offset. With a producer id, they count once its transaction commits."""
    limit = store.config.offset_metadata_max_bytes
    # Despite the setting's name, Kafka counts UTF-16 units.
    fits = [len(offset.metadata.encode("utf-16-be")) // 2 <= limit for offset in offsets]
    accepted = [offset for offset, does_fit in zip(offsets, fits, strict=True) if does_fit]
    if committer.epoch >= 0 or group_id in store.groups:
        group = store.group(group_id)
        group.require_offsets()
        # Anyone may commit for an empty group. So may a producer from before KIP-447, which names no member.
        is_open = group.is_empty and not (committer.was_member and group.barred_epoch == group.epoch)
        is_exempt = (committer.epoch < 0 and is_open) or (
            committer.is_anonymous and committer.is_transactional
        )
        if not is_exempt:
            group.check_commit(committer, ((offset.topic_id, offset.partition) for offset in accepted))
    now_ms = store.now.kafka_ms
    expire_ms = -1 if retention_ms == DEFAULT_RETENTION else min(now_ms + retention_ms, 2**63 - 1)
    version = 4 if expire_ms == -1 else 1  # Only version 1 of the record has an expiry time.
    for offset in accepted:
        value = OffsetCommitValue(offset=offset.offset, metadata=offset.metadata, commit_timestamp=now_ms)
        if expire_ms == -1:
            value.leader_epoch, value.topic_id = max(offset.leader_epoch, -1), offset.topic_id
        else:
            value.expire_timestamp = expire_ms
        key = OffsetCommitKey(group=group_id, topic=offset.topic, partition=offset.partition)
        store.write(key, value, version, producer_id)
    return [ErrorCode.NONE if does_fit else ErrorCode.OFFSET_METADATA_TOO_LARGE for does_fit in fits]


def fetch_offsets(
    store: GroupStore, request: OffsetFetchRequestGroup, *, require_stable: bool
) -> list[OffsetFetchResponseTopics]:
    """No list of topics means all. With `require_stable`, an open transaction hides an offset (KIP-447)."""
    group_id = request.group_id
    if group := store.groups.get(group_id):
        group.check_fetch(request.member_id, request.member_epoch)
    committed = store.offsets.committed(group_id)

    def look_up(topic: str, topic_id: bytes, index: int) -> OffsetFetchResponsePartitions:
        found = OffsetFetchResponsePartitions(partition_index=index, committed_offset=NO_OFFSET)
        if require_stable and store.offsets.is_pending(group_id, (topic, index)):
            found.error_code = ErrorCode.UNSTABLE_OFFSET_COMMIT
        elif commit := committed.get((topic, index)):
            value = commit.value
            if topic_id == value.topic_id or NO_UUID in (topic_id, value.topic_id):
                found.committed_offset, found.committed_leader_epoch = value.offset, value.leader_epoch
                found.metadata = value.metadata
        return found

    if request.topics is None:
        by_topic = groupby(sorted(committed), key=lambda partition: partition[0])
        wanted = [(topic, NO_UUID, [index for _, index in partitions]) for topic, partitions in by_topic]
    else:
        wanted = [(topic.name, topic.topic_id, topic.partition_indexes) for topic in request.topics]
    return [
        OffsetFetchResponseTopics(
            name=name, topic_id=topic_id, partitions=[look_up(name, topic_id, index) for index in indexes]
        )
        for name, topic_id, indexes in wanted
    ]


def delete_offsets(store: GroupStore, group_id: str, partitions: Sequence[TopicPartition]) -> list[ErrorCode]:
    group = store.group(group_id)
    group.require_offsets()
    if not group.is_empty and not group.knows_subscriptions:
        raise ApiError(ErrorCode.NON_EMPTY_GROUP)  # There is no telling what its members read.
    existing = store.offsets.committed_or_pending(group_id)
    outcomes = {}
    for partition in dict.fromkeys(partitions):
        is_in_use = group.is_subscribed_to(partition[0])
        if not is_in_use and partition in existing:
            erase_offset(store, group_id, partition)
        outcomes[partition] = ErrorCode.GROUP_SUBSCRIBED_TO_TOPIC if is_in_use else ErrorCode.NONE
    return [outcomes[partition] for partition in partitions]


def erase_offset(store: GroupStore, group_id: str, partition: TopicPartition) -> None:
    store.write(OffsetCommitKey(group=group_id, topic=partition[0], partition=partition[1]), None)
