"""The state machine over one partition of __consumer_offsets.

It hands each record and each request to the right group. A new type of group adds its records to `apply`.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

from mqhost.coordinator.records import RecordTypes
from mqhost.groups.classic.group import ClassicGroup
from mqhost.groups.consumer.group import ConsumerGroup
from mqhost.groups.group import Client, Group, GroupEnvironment, GroupStore
from mqhost.groups.offsets import expiry
from mqhost.groups.offsets.requests import erase_offset
from mqhost.metadata.image import Delta
from mqhost.observe.events import EventKind
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import group_records as stored
from mqhost.protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from mqhost.protocol.messages.leave_group import MemberIdentity
from mqhost.protocol.messages.list_groups import ListedGroup
from mqhost.protocol.schema import Message
from mqhost.records.batch import BatchHeader
from mqhost.records.markers import Marker
from mqhost.records.record import Record

_RECORD_TYPES = RecordTypes(stored)
# The code of these types of group is loaded only when one of their records turns up.
_SHARE_RECORD_TYPES = range(10, 16)
_STREAMS_RECORD_TYPES = range(17, 24)


@cache
def _share_record_types() -> RecordTypes:
    from mqhost.protocol.messages import share_group_records

    return RecordTypes(share_group_records)


@cache
def _streams_record_types() -> RecordTypes:
    from mqhost.protocol.messages import streams_group_records

    return RecordTypes(streams_group_records)


def _types_with(record_type: int) -> RecordTypes:
    if record_type in _STREAMS_RECORD_TYPES:
        return _streams_record_types()
    return _share_record_types() if record_type in _SHARE_RECORD_TYPES else _RECORD_TYPES


def _decode_key(key: bytes) -> Message | None:
    return _types_with(int.from_bytes(key[:2])).decode_key(key)


class GroupStateMachine(GroupStore):
    RECURRING_CHECKS = expiry.RECURRING_CHECKS

    def __init__(self, environment: GroupEnvironment) -> None:
        super().__init__(environment)
        self._decode_key = cache(_decode_key)  # A log repeats few keys many times.

    # Records

    def apply(self, key: Message, value: Message | None, producer_id: int) -> None:
        match key, value:
            case stored.OffsetCommitKey(), stored.OffsetCommitValue():
                self._put_offset(key, value, producer_id)
            case stored.OffsetCommitKey(), None:
                self.offsets.delete(key.group, (key.topic, key.partition))
            case stored.GroupMetadataKey(), stored.GroupMetadataValue() | None:
                ClassicGroup.replay(self, key.group, value)
            case _ if key.API_KEY in _SHARE_RECORD_TYPES:
                from mqhost.groups.share.group import ShareGroup

                ShareGroup.replay(self, vars(key)["group_id"], key, value)
            case _ if key.API_KEY in _STREAMS_RECORD_TYPES:
                from mqhost.groups.streams.group import StreamsGroup

                StreamsGroup.replay(self, vars(key)["group_id"], key, value)
            case _:
                ConsumerGroup.replay(self, vars(key)["group_id"], key, value)

    def replay(self, header: BatchHeader, record: Record) -> None:
        key, value = self._decode_key(bytes(record.key or b"")), record.value
        if isinstance(key, stored.OffsetCommitKey) and value is not None:
            self._put_offset(key, bytes(value), header.producer_id)  # Decoded only if it is ever read.
        elif key is not None:
            self.apply(key, _types_with(key.API_KEY).decode_value(key, value), header.producer_id)

    def replay_marker(self, header: BatchHeader, marker: Marker) -> None:
        self.offsets.end_transaction(header.producer_id, committed=marker.committed)

    def _put_offset(
        self, key: stored.OffsetCommitKey, value: stored.OffsetCommitValue | bytes, producer_id: int
    ) -> None:
        if key.group not in self.groups:  # A group that only keeps offsets has no record of its own.
            self.groups[key.group] = ClassicGroup(self, key.group)
        self.offsets.put(key.group, (key.topic, key.partition), value, producer_id)

    # Changes around the groups

    def on_loaded(self) -> None:
        self._decode_key.cache_clear()
        for group in list(self.groups.values()):
            group.resume()
        expiry.forget_deleted_topics(self)  # Topics may have gone while the partition had no coordinator.
        expiry.delay_first_check(self)

    def on_unloaded(self) -> None:
        super().on_unloaded()
        self.groups.clear()

    def on_topics_changed(self, delta: Delta) -> None:
        for group in self.groups.values():
            group.on_topics_changed()
        if delta.deleted_topics:
            expiry.forget_deleted_topics(self, dict.fromkeys(topic.name for topic in delta.deleted_topics))

    def after_decision(self) -> None:
        expiry.keep_checking(self)

    # Requests that may name a group that does not exist

    def join_group(self, request: JoinGroupRequest, client: Client, ticket: int) -> JoinGroupResponse | None:
        if group := self.groups.get(request.group_id):
            return group.join(request, client, ticket)
        return ClassicGroup.create_and_join(self, request, client, ticket)

    def leave_group(self, group_id: str, leavers: Sequence[MemberIdentity]) -> list[ErrorCode]:
        group = self.groups.get(group_id)
        return group.leave(leavers) if group else [ErrorCode.UNKNOWN_MEMBER_ID] * len(leavers)

    def group_of_member(self, group_id: str) -> Group[Any]:
        """For SyncGroup and Heartbeat. If the group is gone, the error tells the member to join afresh."""
        if group_id not in self.groups:
            raise ApiError(ErrorCode.UNKNOWN_MEMBER_ID)
        return self.groups[group_id]

    def list_groups(self) -> list[ListedGroup]:
        return [
            ListedGroup(
                group_id=group.id,
                protocol_type=group.protocol_type,
                group_state=group.state,
                group_type=group.TYPE,
            )
            for group in self.groups.values()
        ]

    def delete_group(self, group_id: str, cause: str) -> None:
        group = self.group(group_id)
        if not group.is_empty:
            raise ApiError(ErrorCode.NON_EMPTY_GROUP)
        for partition in self.offsets.committed_or_pending(group_id):
            erase_offset(self, group_id, partition)
        group.delete()
        group.emit(EventKind.GROUP_DELETED, "was deleted", cause)
