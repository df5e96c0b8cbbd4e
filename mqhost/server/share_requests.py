"""What ShareFetch and ShareAcknowledge have in common: the member, its session, and its acknowledgements."""

import asyncio
from collections.abc import Sequence
from typing import Any

from mqhost.metadata.features import require_feature
from mqhost.metadata.nodes import Endpoint
from mqhost.pacing import Pacer
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.share_acknowledge import ShareAcknowledgeRequest
from mqhost.protocol.messages.share_fetch import ShareFetchRequest
from mqhost.security.resources import Operation, ResourceType
from mqhost.server.context import Context
from mqhost.server.partition_access import leader_hint
from mqhost.share.partition import Write
from mqhost.share.sessions import CLOSING_EPOCH, Partition, ShareSession
from mqhost.share.window import Acknowledgement, AcknowledgeType

ShareRequest = ShareFetchRequest | ShareAcknowledgeRequest

MAX_MEMBER_ID_LENGTH = 36
PARTITION_WORK = 20  # See `pacing.py`.
SESSION_ERRORS = (
    ErrorCode.SHARE_SESSION_NOT_FOUND,
    ErrorCode.INVALID_SHARE_SESSION_EPOCH,
    ErrorCode.SHARE_SESSION_LIMIT_REACHED,
)
# Clients look for these at the top of a reply, and for all others by partition.
WHOLE_REQUEST_ERRORS = (
    *SESSION_ERRORS,
    ErrorCode.GROUP_AUTHORIZATION_FAILED,
    ErrorCode.INVALID_REQUEST,
    ErrorCode.UNSUPPORTED_VERSION,
)
_REDIRECTS = (ErrorCode.NOT_LEADER_OR_FOLLOWER, ErrorCode.FENCED_LEADER_EPOCH)
_TYPES = frozenset(AcknowledgeType)


def identify(context: Context, request: ShareRequest) -> tuple[str, str]:
    """The group id and the member id."""
    require_feature(context.image, "share.version")
    if request.group_id is None:
        raise ApiError(ErrorCode.INVALID_REQUEST, "The group id is missing.")
    context.require(Operation.READ, ResourceType.GROUP, request.group_id)
    if not request.member_id or len(request.member_id) > MAX_MEMBER_ID_LENGTH:
        raise ApiError(ErrorCode.INVALID_REQUEST, f"A member id has 1 to {MAX_MEMBER_ID_LENGTH} characters.")
    return request.group_id, request.member_id


def readable_topic(context: Context, partition: Partition) -> str:
    if (topic := context.image.topics_by_id.get(partition[0])) is None:
        raise ApiError(ErrorCode.UNKNOWN_TOPIC_ID)
    context.require(Operation.READ, ResourceType.TOPIC, topic.name)
    if partition[1] not in topic.partitions:
        raise ApiError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)
    return topic.name


def acknowledgements_of(request: ShareRequest) -> dict[Partition, Sequence[Acknowledgement]]:
    """Each partition that the request names. In a ShareFetch, many have no acknowledgement."""
    topics: list[Any] = request.topics
    return {
        (topic.topic_id, each.partition_index): each.acknowledgement_batches
        for topic in topics
        for each in topic.partitions
    }


class Acknowledgements:
    """Those of one request. They take effect in `start`, and are stored when `finish` returns."""

    def __init__(self, context: Context, request: ShareRequest, session: ShareSession) -> None:
        self._context = context
        self._request = request
        self._session = session
        self._outcomes: dict[Partition, Write | ApiError | None] = {}

    async def start(self) -> None:
        share, session, pacer = self._context.broker.share, self._session, Pacer()
        for key, batches in acknowledgements_of(self._request).items():
            if not batches:
                continue
            try:
                _check_form(batches, may_renew=self._request.is_renew_ack)
                readable_topic(self._context, key)
                if (partition := share.find_partition(session.group_id, key)) is None:
                    message = "This broker has handed out no record of the partition."
                    raise ApiError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, message)
                self._outcomes[key] = partition.acknowledge(session.member_id, batches)
            except ApiError as error:
                self._outcomes[key] = error
            if pacer.is_due_after(PARTITION_WORK + 5 * len(batches)):
                await pacer.give_way()

    async def finish(self) -> dict[Partition, ApiError | None]:
        """This also closes the session, if the request is its last."""
        errors = {
            # Shielded, since the write must settle even if this request is dropped.
            key: await asyncio.shield(outcome) if isinstance(outcome, asyncio.Task) else outcome
            for key, outcome in self._outcomes.items()
        }
        is_last = self._request.share_session_epoch == CLOSING_EPOCH
        if is_last and (releases := self._context.broker.share.close_session(self._session)):
            await asyncio.wait(releases)
        return errors


def _check_form(batches: Sequence[Acknowledgement], *, may_renew: bool) -> None:
    previous_last_offset = -1
    for batch in batches:
        types = batch.acknowledge_types
        if not previous_last_offset <= batch.first_offset <= batch.last_offset:
            mistake = "Acknowledgements must be in the order of their offsets."
        elif len(types) not in (1, batch.last_offset - batch.first_offset + 1):
            mistake = "An acknowledgement has one type, or one for each offset."
        elif not _TYPES.issuperset(types):
            mistake = "An acknowledgement has an unknown type."
        elif not may_renew and AcknowledgeType.RENEW in types:
            mistake = "A renewal needs the request's IsRenewAck flag."
        else:
            previous_last_offset = batch.last_offset
            continue
        raise ApiError(ErrorCode.INVALID_REQUEST, mistake)


def assemble_reply(response: Any, entries: dict[Partition, Any], context: Context | None = None) -> None:
    """List the partitions by topic. With a context, those that another broker leads say which."""
    topic_layout, endpoint_layout = (response.FIELDS[name].kind for name in ("responses", "node_endpoints"))
    by_topic: dict[bytes, list[Any]] = {}
    leaders: dict[int, Endpoint] = {}
    for (topic_id, index), entry in entries.items():
        by_topic.setdefault(topic_id, []).append(entry)
        if context and entry.error_code in _REDIRECTS and (topic := context.image.topics_by_id.get(topic_id)):
            vars(entry.current_leader).update(leader_hint(context, topic.name, index, leaders))
    response.responses = [topic_layout(topic_id=t, partitions=listed) for t, listed in by_topic.items()]
    response.node_endpoints = [
        endpoint_layout(
            node_id=node_id, host=host, port=port, rack=context.image.rack_of(node_id) if context else None
        )
        for node_id, (host, port) in leaders.items()
    ]
