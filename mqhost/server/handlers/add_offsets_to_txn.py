"""AddOffsetsToTxn: a producer tells its coordinator that it is about to commit a group's offsets."""

from mqhost.coordinator.shard import Producer
from mqhost.metadata.nodes import OFFSETS_TOPIC
from mqhost.protocol.messages.add_offsets_to_txn import AddOffsetsToTxnRequest, AddOffsetsToTxnResponse
from mqhost.security.resources import Operation, ResourceType
from mqhost.server.context import Context
from mqhost.server.handlers.add_partitions_to_txn import run_transaction
from mqhost.server.registry import handles
from mqhost.transactions import requests
from mqhost.transactions.transaction import WITHOUT_EPOCH_BUMP


@handles(AddOffsetsToTxnRequest, versions=(0, 4))
async def add_offsets_to_txn(context: Context, request: AddOffsetsToTxnRequest) -> AddOffsetsToTxnResponse:
    """Offsets are records too: this adds the partition of __consumer_offsets that holds the group's."""
    transactional_id = request.transactional_id
    context.require(Operation.WRITE, ResourceType.TRANSACTIONAL_ID, transactional_id)
    context.require(Operation.READ, ResourceType.GROUP, request.group_id)
    producer = Producer(request.producer_id, request.producer_epoch)
    partition = (OFFSETS_TOPIC, context.broker.groups.runtime.partition_for(request.group_id))
    await run_transaction(
        context,
        transactional_id,
        lambda machine: requests.add_partitions(
            machine, transactional_id, producer, [partition], WITHOUT_EPOCH_BUMP
        ),
    )
    return AddOffsetsToTxnResponse()
