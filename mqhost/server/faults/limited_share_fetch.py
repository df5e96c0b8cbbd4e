"""A ShareFetch under faults: it may get nothing of a held partition, or one batch in all, as a Fetch may."""

from functools import partial

from mqhost.broker.faults import ArmedFaults
from mqhost.faults import HoldPartition, SmallFetches
from mqhost.observe.reports import OWN_CLIENT_PREFIX
from mqhost.protocol.messages.share_fetch import ShareFetchRequest
from mqhost.server.context import Context
from mqhost.server.exchange import Exchange
from mqhost.server.handlers.share_fetch import PendingShareFetch, share_fetch_with
from mqhost.share.partition import SharePartition
from mqhost.share.sessions import ShareSession


def limit_share_fetch(exchange: Exchange, armed: ArmedFaults) -> None:
    if not exchange.context.client_id.startswith(OWN_CLIENT_PREFIX):
        handler = partial(share_fetch_with, partial(_LimitedShareFetch, armed))
        exchange.api = exchange.api._replace(handler=handler)


class _LimitedShareFetch(PendingShareFetch):
    def __init__(
        self, armed: ArmedFaults, context: Context, request: ShareFetchRequest, session: ShareSession
    ) -> None:
        super().__init__(context, request, session)
        self._armed = armed
        self._hit_ids: set[int] = set()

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
