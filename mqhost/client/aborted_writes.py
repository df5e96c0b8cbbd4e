"""A transaction that aborts, written by hand: librdkafka cannot leave a marker without a record."""

import time
from collections.abc import Sequence
from typing import Any

from mqhost.client.connection import TIMEOUT_SECONDS, Settings
from mqhost.client.direct import Address, _call, _connected, check
from mqhost.observe.messages import error_codes
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.add_partitions_to_txn import AddPartitionsToTxnRequest, AddPartitionsToTxnTopic
from mqhost.protocol.messages.end_txn import EndTxnRequest
from mqhost.protocol.messages.find_coordinator import FindCoordinatorRequest
from mqhost.protocol.messages.init_producer_id import InitProducerIdRequest
from mqhost.protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from mqhost.protocol.messages.produce import PartitionProduceData, ProduceRequest, TopicProduceData
from mqhost.protocol.schema import Request
from mqhost.real_time import real_seconds
from mqhost.records.batch import build_batch

_TRANSACTIONAL_ID = "mqhost-aborted-write"
_PASSING = (
    ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode.NOT_COORDINATOR,
    ErrorCode.CONCURRENT_TRANSACTIONS,
)


def write_and_abort(
    settings: Settings, topic: str, partition: int, records: Sequence[tuple[bytes | None, bytes | None]]
) -> None:
    """Return once the partition holds these keys and values, if any, and the marker that aborts them."""
    deadline = real_seconds() + TIMEOUT_SECONDS

    def call(address: Address, request: Request, version: int) -> Any:
        with _connected(address, settings, TIMEOUT_SECONDS) as connection:
            while True:
                reply = _call(connection, request, version)
                code = next(filter(None, error_codes(reply)), 0)
                if code not in _PASSING or real_seconds() > deadline:
                    check(f"abort a transaction on '{topic}'", code)
                    return reply
                time.sleep(0.005)

    host, _, port = settings["bootstrap.servers"].split(",")[0].rpartition(":")
    anyone = host, int(port)
    found = call(anyone, FindCoordinatorRequest(key=_TRANSACTIONAL_ID, key_type=1), 1)
    coordinator = found.host, found.port
    start = InitProducerIdRequest(transactional_id=_TRANSACTIONAL_ID, transaction_timeout_ms=10_000)
    producer = call(coordinator, start, 0)
    identity = {"producer_id": producer.producer_id, "producer_epoch": producer.producer_epoch}
    addition = AddPartitionsToTxnRequest(
        v3_and_below_transactional_id=_TRANSACTIONAL_ID,
        v3_and_below_producer_id=producer.producer_id,
        v3_and_below_producer_epoch=producer.producer_epoch,
        v3_and_below_topics=[AddPartitionsToTxnTopic(name=topic, partitions=[partition])],
    )
    call(coordinator, addition, 0)
    if records:
        metadata = call(anyone, MetadataRequest(topics=[MetadataRequestTopic(name=topic)]), 4)
        leaders = {each.partition_index: each.leader_id for each in metadata.topics[0].partitions}
        (leader,) = [
            (each.host, each.port) for each in metadata.brokers if each.node_id == leaders[partition]
        ]
        batch = build_batch(records, int(time.time() * 1000), base_sequence=0, transactional=True, **identity)
        data = TopicProduceData(
            name=topic, partition_data=[PartitionProduceData(index=partition, records=batch)]
        )
        write = ProduceRequest(
            transactional_id=_TRANSACTIONAL_ID, acks=-1, timeout_ms=10_000, topic_data=[data]
        )
        call(leader, write, 7)
    call(coordinator, EndTxnRequest(transactional_id=_TRANSACTIONAL_ID, committed=False, **identity), 0)
    call(coordinator, start, 0)  # This is refused until the marker is written.
