"""A transactional producer taken apart into its requests, in either form of the protocol."""

from collections import Counter

from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.add_partitions_to_txn import AddPartitionsToTxnRequest
from mqhost.protocol.messages.describe_transactions import DescribeTransactionsRequest
from mqhost.protocol.messages.end_txn import EndTxnRequest
from mqhost.protocol.messages.init_producer_id import InitProducerIdRequest
from mqhost.protocol.messages.produce import ProduceRequest
from mqhost.records.batch import TRANSACTIONAL_FLAG
from tools.waiting import until
from tools.wire import TRANSACTION, batch, make


class WireProducer:
    """Each method sends one request and returns its error code. `route` is like a `wire.Client`."""

    def __init__(self, route, transactional_id, *, bumps):
        self.route = route
        self.transactional_id = transactional_id
        self.bumps = bumps  # KIP-890: partitions add themselves, and each ending bumps the epoch.
        self.producer_id = self.epoch = self.last_offset = -1
        self.sequences = Counter()

    def ask_coordinator(self, request, version):
        with self.route.coordinator(self.transactional_id, TRANSACTION) as connection:
            return connection.call(request, version)

    def init(self, timeout_ms=60_000):
        request = InitProducerIdRequest(
            transactional_id=self.transactional_id, transaction_timeout_ms=timeout_ms
        )
        return self._take_epoch(self.ask_coordinator(request, 5))

    def add(self, topic, *partitions, version=3):
        request = make(
            AddPartitionsToTxnRequest,
            v3_and_below_transactional_id=self.transactional_id,
            v3_and_below_producer_id=self.producer_id,
            v3_and_below_producer_epoch=self.epoch,
            v3_and_below_topics=[{"name": topic, "partitions": list(partitions)}],
        )
        (result,) = self.ask_coordinator(request, version).results_by_topic_v3_and_below
        return [ErrorCode(each.partition_error_code) for each in result.results_by_partition]

    def produce(self, topic, partition, value, version=None):
        records = batch(
            value,
            attributes=TRANSACTIONAL_FLAG,
            producer_id=self.producer_id,
            producer_epoch=self.epoch,
            base_sequence=self.sequences[topic, partition],
        )
        request = make(
            ProduceRequest,
            transactional_id=self.transactional_id,
            acks=-1,
            timeout_ms=10_000,
            topic_data=[{"name": topic, "partition_data": [{"index": partition, "records": records}]}],
        )
        with self.route.leader(topic, partition) as connection:
            reply = connection.call(request, version or (12 if self.bumps else 9))
        (result,) = reply.responses[0].partition_responses
        if not result.error_code:
            self.sequences[topic, partition] += 1
            self.last_offset = result.base_offset
        return ErrorCode(result.error_code)

    def end(self, *, commit):
        request = EndTxnRequest(
            transactional_id=self.transactional_id,
            producer_id=self.producer_id,
            producer_epoch=self.epoch,
            committed=commit,
        )
        if self.bumps:
            return self._take_epoch(self.ask_coordinator(request, 5))
        return ErrorCode(self.ask_coordinator(request, 3).error_code)

    def describe(self):
        request = DescribeTransactionsRequest(transactional_ids=[self.transactional_id])
        return self.ask_coordinator(request, 0).transaction_states[0]

    def _take_epoch(self, reply):
        if not reply.error_code:
            self.producer_id, self.epoch = reply.producer_id, reply.producer_epoch
            self.sequences = Counter()
        return ErrorCode(reply.error_code)


def committed_values(cluster, topic):
    """What a `read_committed` consumer gets, once every transaction on the topic has ended."""

    def has_ended():
        snapshot = cluster.snapshot()
        is_open = any(name == topic for each in snapshot.transactions for name, _ in each.partitions)
        return not is_open and all(
            p.last_stable_offset == p.end_offset for p in snapshot.topic(topic).partitions
        )

    until(has_ended)
    return sorted(record.value for record in cluster.records(topic))
