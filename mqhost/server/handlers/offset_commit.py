"""OffsetCommit and TxnOffsetCommit: store how far a group has read.

Partitions that are unknown or forbidden fail one by one, and the coordinator sees only the rest.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from mqhost.bus.messages.broker import ConfirmPartition
from mqhost.coordinator.shard import Producer, client_error
from mqhost.groups.group import Committer, GroupStore
from mqhost.groups.offsets.requests import NewOffset, commit_offsets
from mqhost.metadata.image import Topic
from mqhost.pacing import paced
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.offset_commit import OffsetCommitRequest, OffsetCommitResponse
from mqhost.protocol.messages.offset_delete import OffsetDeleteRequest
from mqhost.protocol.messages.txn_offset_commit import TxnOffsetCommitRequest, TxnOffsetCommitResponse
from mqhost.protocol.schema import NO_UUID
from mqhost.security.resources import Operation, ResourceType
from mqhost.server.context import Context
from mqhost.server.registry import handles

CommitRequest = OffsetCommitRequest | TxnOffsetCommitRequest
OffsetRequest = CommitRequest | OffsetDeleteRequest


class _Entry(NamedTuple):
    """One partition of a request."""

    name: str
    topic_id: bytes
    partition: Any


_Outcome = tuple[_Entry, int]


def _entries(request: OffsetRequest) -> Iterator[_Entry]:
    for topic in request.topics:
        for partition in topic.partitions:
            yield _Entry(topic.name, getattr(topic, "topic_id", NO_UUID), partition)


def reply_topics(request: OffsetRequest, outcomes: Iterable[_Outcome]) -> list[Any]:
    topic_layout: Any = request.RESPONSE.FIELDS["topics"].kind  # The three replies have the same shape.
    partition_layout = topic_layout.FIELDS["partitions"].kind
    topics = {}
    for (name, topic_id, partition), code in outcomes:
        if (name, topic_id) not in topics:
            identity = {"name": name} if topic_id == NO_UUID else {"topic_id": topic_id}
            topics[name, topic_id] = topic_layout(**identity)
        result = partition_layout(partition_index=partition.partition_index, error_code=code)
        topics[name, topic_id].partitions.append(result)
    return list(topics.values())


def _refuse_commit(request: CommitRequest, code: int) -> Any:
    return request.RESPONSE(topics=reply_topics(request, ((entry, code) for entry in _entries(request))))


async def screen(
    context: Context, request: OffsetRequest, *, by_id: bool = False
) -> tuple[list[tuple[_Entry, Topic]], list[_Outcome]]:
    """Split a request's partitions into those that go to the coordinator, and those that are refused."""
    image = context.image
    accepted: list[tuple[_Entry, Topic]] = []
    refused: list[_Outcome] = []
    may_read: dict[str, bool] = {}
    async for entry in paced(_entries(request)):
        topic = image.topics_by_id.get(entry.topic_id) if by_id else image.topics.get(entry.name)
        if by_id and topic is None:
            refused.append((entry, ErrorCode.UNKNOWN_TOPIC_ID))
            continue
        name = topic.name if topic else entry.name
        if name not in may_read:
            may_read[name] = context.allows(Operation.READ, ResourceType.TOPIC, name)
        if not may_read[name]:
            refused.append((entry, ErrorCode.TOPIC_AUTHORIZATION_FAILED))
        elif topic is None or entry.partition.partition_index not in topic.partitions:
            refused.append((entry, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION))
        else:
            accepted.append((entry, topic))
    return accepted, refused


async def _commit(context: Context, request: CommitRequest, *, by_id: bool) -> list[Any]:
    context.require(Operation.READ, ResourceType.GROUP, request.group_id)
    accepted, outcomes = await screen(context, request, by_id=by_id)
    offsets = [
        NewOffset(
            topic.name,
            topic.id,
            entry.partition.partition_index,
            entry.partition.committed_offset,
            entry.partition.committed_leader_epoch,
            entry.partition.committed_metadata or "",
        )
        async for entry, topic in paced(accepted)
    ]
    try:
        codes = await _store(context, request, offsets) if offsets else []
    except ApiError as error:
        # Kafka has an older code for a group that is missing, but not for one that is a share group.
        is_share_group = (
            error.code is ErrorCode.GROUP_ID_NOT_FOUND
            and context.broker.groups.type_of(request.group_id) == "share"
        )
        code = error.code if is_share_group else _as_known_to(request, context.version, error.code)
        codes = [code] * len(offsets)
    outcomes += [(entry, code) async for (entry, _), code in paced(zip(accepted, codes, strict=True))]
    return reply_topics(request, outcomes)


async def _store(context: Context, request: CommitRequest, offsets: list[NewOffset]) -> list[ErrorCode]:
    groups, group_id = context.broker.groups, request.group_id
    context.was_member |= request.generation_id_or_member_epoch >= 0
    committer = Committer(
        request.member_id,
        request.group_instance_id,
        request.generation_id_or_member_epoch,
        isinstance(request, TxnOffsetCommitRequest),
        context.version,
        context.was_member,
    )
    if not group_id and committer.is_transactional:
        raise ApiError(ErrorCode.INVALID_GROUP_ID)
    shard = groups.runtime.shard_for(group_id)
    shard.check_writable()
    if isinstance(request, OffsetCommitRequest):
        retention_ms = request.retention_time_ms
        return await groups.run(
            group_id,
            lambda machine: commit_offsets(machine, group_id, committer, offsets, retention_ms=retention_ms),
        )
    producer = Producer(request.producer_id, request.producer_epoch)
    claim = ConfirmPartition(request.transactional_id, *producer, shard.replica.key, add=context.version >= 5)
    try:
        check = await context.broker.transactions.verify(
            shard.replica, claim, None, knows_abortable=context.version >= 4
        )
    except ApiError as error:
        raise client_error(error) from None

    def commit(machine: GroupStore) -> list[ErrorCode]:
        check()
        return commit_offsets(machine, group_id, committer, offsets, producer_id=producer.id)

    return await groups.run(group_id, commit, producer)


def _as_known_to(request: CommitRequest, version: int, code: ErrorCode) -> ErrorCode:
    """Older clients know the same errors by other codes."""
    is_transactional = isinstance(request, TxnOffsetCommitRequest)
    if code in (ErrorCode.GROUP_ID_NOT_FOUND, ErrorCode.STALE_MEMBER_EPOCH):
        return code if version >= (6 if is_transactional else 9) else ErrorCode.ILLEGAL_GENERATION
    if code is ErrorCode.COORDINATOR_LOAD_IN_PROGRESS and is_transactional and version < 2:
        return ErrorCode.COORDINATOR_NOT_AVAILABLE
    return code


@handles(OffsetCommitRequest, versions=(2, 10), error_reply=_refuse_commit)
async def offset_commit(context: Context, request: OffsetCommitRequest) -> OffsetCommitResponse:
    """Up to v4 a commit may set its own retention. KIP-848 members need v9, and v10 has topic ids."""
    return OffsetCommitResponse(topics=await _commit(context, request, by_id=context.version >= 10))


@handles(TxnOffsetCommitRequest, versions=(0, 6), error_reply=_refuse_commit)
async def txn_offset_commit(context: Context, request: TxnOffsetCommitRequest) -> TxnOffsetCommitResponse:
    """v3 fences by membership (KIP-447), v5 adds itself to the transaction, and v6 has topic ids."""
    context.require(Operation.WRITE, ResourceType.TRANSACTIONAL_ID, request.transactional_id)
    return TxnOffsetCommitResponse(topics=await _commit(context, request, by_id=context.version >= 6))
