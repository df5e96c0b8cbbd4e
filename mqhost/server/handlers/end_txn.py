"""EndTxn: a producer commits or aborts its transaction."""

from mqhost.coordinator.shard import Producer
from mqhost.protocol.messages.end_txn import EndTxnRequest, EndTxnResponse
from mqhost.security.resources import Operation, ResourceType
from mqhost.server.context import Context
from mqhost.server.handlers.add_partitions_to_txn import run_transaction
from mqhost.server.registry import handles
from mqhost.transactions import requests
from mqhost.transactions.transaction import WITH_EPOCH_BUMP, WITHOUT_EPOCH_BUMP


@handles(EndTxnRequest, versions=(0, 5))
async def end_txn(context: Context, request: EndTxnRequest) -> EndTxnResponse:
    """The reply comes once the outcome is replicated, before any marker. v5 bumps the epoch (KIP-890)."""
    context.require(Operation.WRITE, ResourceType.TRANSACTIONAL_ID, request.transactional_id)
    producer = Producer(request.producer_id, request.producer_epoch)
    version = WITH_EPOCH_BUMP if context.version >= 5 else WITHOUT_EPOCH_BUMP
    following = await run_transaction(
        context,
        request.transactional_id,
        lambda machine: requests.end_transaction(
            machine, request.transactional_id, producer, commit=request.committed, version=version
        ),
    )
    return EndTxnResponse(producer_id=following.id, producer_epoch=following.epoch)
