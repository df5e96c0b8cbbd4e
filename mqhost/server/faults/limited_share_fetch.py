"""A ShareFetch under faults. As in a Fetch, a partition may be held or refused, or the reply be one batch."""

from copy import copy, deepcopy
from functools import partial

from mqhost.broker.faults import ArmedFaults
from mqhost.faults import ErrorReply, HoldPartition, SmallFetches
from mqhost.observe.reports import OWN_CLIENT_PREFIX
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.share_fetch import PartitionData, ShareFetchRequest, ShareFetchResponse
from mqhost.server.context import Context
from mqhost.server.exchange import Exchange, Step
from mqhost.server.handlers.share_fetch import PendingShareFetch, share_fetch_with
from mqhost.server.share_requests import assemble_reply
from mqhost.share.partition import SharePartition
from mqhost.share.sessions import ShareSession


def limit_share_fetch(exchange: Exchange, armed: ArmedFaults, refusal: ErrorReply | None = None) -> None:
    if not exchange.context.client_id.startswith(OWN_CLIENT_PREFIX):
        handler = partial(share_fetch_with, partial(_LimitedShareFetch, armed, refusal))
        exchange.api = exchange.api._replace(handler=handler)


async def refuse_share_partition(
    exchange: Exchange, handle: Step, fault: ErrorReply, armed: ArmedFaults
) -> None:
    """The partition gives no record and takes no acknowledgement. It stays in the session, as in Kafka."""
    rest, known = copy(exchange), exchange.context.image.topics_by_id
    rest.request = request = deepcopy(exchange.request)
    assert isinstance(request, ShareFetchRequest)
    dropped = []
    for topic in request.topics:
        for each in topic.partitions if topic.topic_id in known else ():
            if each.acknowledgement_batches and fault.covers(
                known[topic.topic_id].name, each.partition_index
            ):
                each.acknowledgement_batches = []
                dropped.append((topic.topic_id, each.partition_index))
    limit_share_fetch(rest, armed, fault)
    await handle(rest)
    exchange.response = response = rest.response
    assert isinstance(response, ShareFetchResponse)
    if not response.error_code:
        entries = {
            (t.topic_id, each.partition_index): each for t in response.responses for each in t.partitions
        }
        for key in dropped:
            entry = entries.setdefault(key, PartitionData(partition_index=key[1]))
            entry.acknowledge_error_code = ErrorCode[fault.error]
        assemble_reply(response, entries, exchange.context)


class _LimitedShareFetch(PendingShareFetch):
    def __init__(
        self,
        armed: ArmedFaults,
        refusal: ErrorReply | None,
        context: Context,
        request: ShareFetchRequest,
        session: ShareSession,
    ) -> None:
        super().__init__(context, request, session)
        self._armed = armed
        self._hit_ids: set[int] = set()
        self._refusal = refusal

    def _load(self, topic: str, index: int) -> SharePartition:
        if self._refusal and self._refusal.covers(topic, index):
            self._deadline_ms = 0  # An error is answered at once.
            raise ApiError(ErrorCode[self._refusal.error])
        return super()._load(topic, index)

    def _bytes_in(self, partition: SharePartition, min_bytes: int) -> int:
        size_bytes, is_held = super()._bytes_in(partition, min_bytes), False
        for fault_id, fault in self._armed.on_fetches.items() if size_bytes else ():
            if fault.client_id not in (None, self._context.client_id):
                continue
            if isinstance(fault, HoldPartition) and (fault.topic, fault.partition) == partition.replica.key:
                is_held = True
            elif isinstance(fault, SmallFetches) and fault.topic in (None, partition.replica.log.topic):
                self._max_bytes = 1  # The first batch comes whole whatever the limit.
            else:
                continue
            if fault_id not in self._hit_ids:  # Each fault counts this request once.
                self._hit_ids.add(fault_id)
                self._armed.count_hits([fault_id], "ShareFetch", self._context.client_id)
        return 0 if is_held else size_bytes
