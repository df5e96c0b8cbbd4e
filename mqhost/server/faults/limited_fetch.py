"""A Fetch under faults: it may get nothing of a held partition, one batch in all, or one partition's error.

Kafka never promises a consumer all that is there. Once a reply has reached its size limit, the remaining
partitions come back empty, with their true high watermarks. Both limits here give such replies:

    stored           A: batches at 0, 3 and 7       B: batches at 0 and 2
    A is held        nothing of A, all of B. With B read to its end, the fetch waits as if A were idle.
    small fetches    five replies: A 0, B 0, A 3, B 2, A 7

The high watermark stays true, so that no consumer takes a held partition for one that it has read to the end.

Invariant: a partition with records that were kept back stays unsettled in its fetch session. Otherwise the
session would not look at it again until its next write.
"""

from functools import partial
from weakref import WeakKeyDictionary

from mqhost.broker.faults import ArmedFaults
from mqhost.faults import ErrorReply, HoldPartition, SmallFetches
from mqhost.metadata.nodes import TopicPartition
from mqhost.observe.reports import OWN_CLIENT_PREFIX
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.fetch import FetchRequest, FetchResponse, PartitionData
from mqhost.replication.replica import Replica
from mqhost.server.context import Context
from mqhost.server.exchange import Exchange
from mqhost.server.fetch_session import CachedPartition, FetchSession
from mqhost.server.handlers.fetch import PendingFetch, fetch_with

# For each connection, the partitions that gave it a small fetch, the most recent last. A client without a
# session may always list its partitions in the same order, and the first would starve the others.
_served: WeakKeyDictionary[Context, dict[TopicPartition, None]] = WeakKeyDictionary()


def limit_fetch(exchange: Exchange, armed: ArmedFaults, refusal: ErrorReply | None) -> None:
    """Have this Fetch handled under the armed limits. `refusal` is a fault that hit one of its partitions."""
    if not exchange.context.client_id.startswith(OWN_CLIENT_PREFIX):
        handler = partial(fetch_with, partial(_LimitedFetch, armed, refusal))
        exchange.api = exchange.api._replace(handler=handler)


class _LimitedFetch(PendingFetch):
    """It reads the armed faults anew at each step, since they can change while it waits."""

    def __init__(
        self,
        armed: ArmedFaults,
        refusal: ErrorReply | None,
        context: Context,
        request: FetchRequest,
        session: FetchSession,
    ) -> None:
        super().__init__(context, request, session)
        self._armed = armed
        self._partition_refusal = refusal
        self._hit_ids: set[int] = set()
        self._kept_back: dict[CachedPartition, None] = {}
        self._is_small = False
        self._chosen: CachedPartition | None = None  # The one that gives a small fetch its batch.
        if refusal:  # The session may have settled that partition, and would not look at it.
            session.unsettled |= dict.fromkeys(session.wanted.values())

    async def respond(self) -> FetchResponse:
        if small_ids := self._small_fetch_ids():
            self._is_small, self._max_bytes = True, 1  # The first batch comes whole whatever the limit.
            self._chosen = self._next_in_turn()
            if self._chosen:
                self._count_hits(small_ids)
        response = await super().respond()
        self._session.unsettled |= self._kept_back
        return response

    def _replica_of(self, wanted: CachedPartition) -> Replica:
        replica = super()._replica_of(wanted)
        if self._partition_refusal and self._partition_refusal.covers(*replica.key):
            raise ApiError(ErrorCode[self._partition_refusal.error])
        return replica

    def _visible_bytes(self, wanted: CachedPartition, replica: Replica, min_bytes: int) -> int:
        size_bytes = super()._visible_bytes(wanted, replica, min_bytes)
        return 0 if self._is_held(wanted, replica) else size_bytes

    def _fill(self, data: PartitionData, wanted: CachedPartition, replica: Replica, end_offset: int) -> None:
        if self._is_held(wanted, replica) or (self._is_small and wanted is not self._chosen):
            end_offset = min(end_offset, wanted.asked.fetch_offset)
        super()._fill(data, wanted, replica, end_offset)

    def _is_held(self, wanted: CachedPartition, replica: Replica) -> bool:
        """Whether it has records for this client that a fault keeps back."""
        if wanted.asked.fetch_offset >= self._visible_end(replica):
            return False
        hold_ids = [
            fault_id
            for fault_id, fault in self._armed.on_fetches.items()
            if isinstance(fault, HoldPartition)
            and (fault.topic, fault.partition) == replica.key
            and fault.client_id in (None, self._context.client_id)
        ]
        if hold_ids:
            self._kept_back[wanted] = None
            self._count_hits(hold_ids)
        return bool(hold_ids)

    def _small_fetch_ids(self) -> list[int]:
        return [
            fault_id
            for fault_id, fault in self._armed.on_fetches.items()
            if isinstance(fault, SmallFetches)
            and fault.client_id in (None, self._context.client_id)
            and (fault.topic is None or self._asks_for(fault.topic))
        ]

    def _asks_for(self, name: str) -> bool:
        topic = self._context.image.topics.get(name)
        asked = self._session.wanted
        return topic is not None and any(each == name or each_id == topic.id for each, each_id, _ in asked)

    def _next_in_turn(self) -> CachedPartition | None:
        """Of the partitions that have records to give, the one that gave this connection any longest ago."""
        ready: dict[TopicPartition, CachedPartition] = {}
        for wanted in self._examined | self._session.unsettled:
            try:
                replica = self._replica_of(wanted)
                if self._visible_bytes(wanted, replica, 1):
                    ready[replica.key] = wanted
            except ApiError:
                continue  # The reply will have this error.
        if not ready:
            return None
        served = _served.setdefault(self._context, {})
        key = next((key for key in ready if key not in served), None) or next(k for k in served if k in ready)
        served[key] = served.pop(key, None)
        return ready[key]

    def _count_hits(self, fault_ids: list[int]) -> None:
        """Each fault counts this request once."""
        if new_ids := [fault_id for fault_id in fault_ids if fault_id not in self._hit_ids]:
            self._hit_ids.update(new_ids)
            self._armed.count_hits(new_ids, "Fetch", self._context.client_id)
