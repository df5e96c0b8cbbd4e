"""Producers and consumers that behave as Kafka's do, and tell the checker what they are told."""

import asyncio
from dataclasses import dataclass, field
from itertools import count

from mqhost.metadata.nodes import TRANSACTIONS_TOPIC
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.add_partitions_to_txn import AddPartitionsToTxnRequest
from mqhost.protocol.messages.delete_records import DeleteRecordsRequest
from mqhost.protocol.messages.end_txn import EndTxnRequest
from mqhost.protocol.messages.init_producer_id import InitProducerIdRequest
from mqhost.records.batch import build_batch, iter_batches, iter_records
from mqhost.records.markers import read_marker
from tests.support.requests import fetch_request, produce_request
from tools.wire import make

ALL = -1
TRANSACTION_TIMEOUT_MS = 2500
_COORDINATOR = (TRANSACTIONS_TOPIC, 0)
_TIMEOUT_MS = 1200
_BACKOFF_S = 0.15
RETRIABLE = (
    ErrorCode.NETWORK_EXCEPTION,
    ErrorCode.REQUEST_TIMED_OUT,
    ErrorCode.NOT_LEADER_OR_FOLLOWER,
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
    ErrorCode.NOT_ENOUGH_REPLICAS,
    ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND,
    ErrorCode.KAFKA_STORAGE_ERROR,
    ErrorCode.NOT_COORDINATOR,
    ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode.CONCURRENT_TRANSACTIONS,
)


def trim_request(key, offset):
    topics = [{"name": key[0], "partitions": [{"partition_index": key[1], "offset": offset}]}]
    return make(DeleteRecordsRequest, topics=topics, timeout_ms=_TIMEOUT_MS)


class Client:
    def __init__(self, cluster, name, pause_ms):
        self.name = name
        self.sent = {}  # Values by key, in order.
        self.acknowledged = set()
        self._cluster = cluster
        self._checker = cluster.checker
        self._random = cluster.world.random
        self._pause_ms = pause_ms
        self._routes = {}
        self._numbers = count()

    async def _pause(self):
        mean_ms = self._random.choice((2, 2 * self._pause_ms))  # In bursts.
        await asyncio.sleep(self._random.expovariate(1 / mean_ms) / 1000)

    def _new_values(self):
        return [f"{self.name}/{next(self._numbers)}".encode() for _ in range(self._random.randint(1, 3))]

    def _batch(self, values, **producer):
        pairs = [(bytes(self._random.choice((1, 2, 3, 4, 5, 6, 150))), value) for value in values]
        for key, value in pairs:
            self.sent.setdefault(key, []).append(value)
        return build_batch(pairs, self._cluster.world.wall_ms, **producer)

    def _choose_broker(self, state):
        return state.leader

    def _route(self, key):
        """Go where some broker, however stale, says that the partition is, and stay until that fails."""
        cluster = self._cluster
        if key not in self._routes:
            running = [p for p in cluster.run.brokers.values() if p.is_listening and not p.is_paused]
            state = running and self._random.choice(running).broker.environment.image.partition(*key)
            self._routes[key] = self._choose_broker(state) if state else -1
        return self._routes[key]

    async def _attempt(self, key, request, version, result_of):
        cluster, broker_id = self._cluster, self._route(key)
        is_out_of_date = cluster.is_out_of_date(broker_id, key)
        response = await cluster.request(broker_id, request, version, _TIMEOUT_MS)
        result = response and result_of(response)
        code = ErrorCode(result.error_code) if result else ErrorCode.NETWORK_EXCEPTION
        # A stale leader lacks what its successor took, so it rightly sees a gap. The true leader must not.
        if is_out_of_date and code is ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER:
            code = ErrorCode.NOT_LEADER_OR_FOLLOWER
        if code:
            self._routes.pop(key, None)
            await asyncio.sleep(_BACKOFF_S)
        return code, result

    async def _insist(self, key, new_request, version, result_of=lambda response: response):
        while True:
            code, result = await self._attempt(key, new_request(), version, result_of)
            if code not in RETRIABLE:
                return code, result

    async def _write(self, key, values, batch, version=12, transactional_id=None):
        code, result = await self._insist(
            key,
            lambda: produce_request(
                key[0], batch, key[1], timeout_ms=_TIMEOUT_MS - 100, transactional_id=transactional_id
            ),
            version,
            lambda response: response.responses[0].partition_responses[0],
        )
        if not code:
            self._checker.on_acknowledged(key, result.base_offset, values)
            self.acknowledged.update(values)
        return code


class IdempotentProducer(Client):
    async def run(self, key):
        while True:
            _, producer = await self._insist(key, lambda: InitProducerIdRequest(transactional_id=None), 4)
            code, sequence = ErrorCode.NONE, 0
            while not code:
                await self._pause()
                values = self._new_values()
                batch = self._batch(
                    values, producer_id=producer.producer_id, producer_epoch=0, base_sequence=sequence
                )
                code = await self._write(key, values, batch)
                sequence += len(values)
            self._checker.require(False, f"the idempotent producer {self.name} was told {code.name}")


class CarelessProducer(Client):
    """It never retries, and with acks=1 it gives stale leaders records that they must drop again."""

    async def run(self, keys):
        while True:
            await self._pause()
            key = self._random.choice([key for key in keys if self._cluster.image.partition(*key)])
            request = produce_request(
                key[0], self._batch(self._new_values()), key[1], acks=1, timeout_ms=_TIMEOUT_MS
            )
            await self._attempt(key, request, 12, lambda reply: reply.responses[0].partition_responses[0])


@dataclass
class Transaction:
    writes: list = field(default_factory=list)  # Partitions and values.
    outcomes: tuple = (False,)  # Whether it may turn out committed, aborted, or either.


class TransactionalProducer(Client):
    def __init__(self, cluster, name, pause_ms, *, bumps_epoch):
        super().__init__(cluster, name, pause_ms)
        self.transactions = []
        self._bumps_epoch = bumps_epoch  # KIP-890.

    async def run(self, keys):
        while True:
            code, producer = await self._insist(
                _COORDINATOR,
                lambda: InitProducerIdRequest(
                    transactional_id=self.name, transaction_timeout_ms=TRANSACTION_TIMEOUT_MS
                ),
                4,
            )
            self._checker.require(not code, f"{self.name} could not start: {code.name}")
            self._id, self._epoch, self._sequences = producer.producer_id, producer.producer_epoch, {}
            while await self._transact(keys):
                pass

    async def _transact(self, keys):
        """Say whether the producer can go on without starting anew."""
        await self._pause()
        self.transactions.append(transaction := Transaction())
        for key in self._random.choices(keys, k=self._random.randint(1, 3)):
            if (not self._bumps_epoch and await self._add(key)) or await self._send(transaction, key):
                return False
        ending = self._random.choices(("commit", "abort", "crash", "hang"), (12, 4, 1, 1))[0]
        if ending == "hang":
            await asyncio.sleep(TRANSACTION_TIMEOUT_MS / 1000 * self._random.uniform(0.9, 1.5))
        return ending != "crash" and await self._end(transaction, ending != "abort")

    async def _add(self, key):
        request = make(
            AddPartitionsToTxnRequest,
            v3_and_below_transactional_id=self.name,
            v3_and_below_producer_id=self._id,
            v3_and_below_producer_epoch=self._epoch,
            v3_and_below_topics=[{"name": key[0], "partitions": [key[1]]}],
        )

        def result_of(response):
            result = response.results_by_topic_v3_and_below[0].results_by_partition[0]
            return EndTxnRequest.RESPONSE(error_code=result.partition_error_code)

        return (await self._insist(_COORDINATOR, lambda: request, 3, result_of))[0]

    async def _send(self, transaction, key):
        values, sequence = self._new_values(), self._sequences.get(key, 0)
        self._sequences[key] = sequence + len(values)
        transaction.writes += [(key, value) for value in values]
        batch = self._batch(
            values,
            producer_id=self._id,
            producer_epoch=self._epoch,
            base_sequence=sequence,
            transactional=True,
        )
        return await self._write(key, values, batch, 12 if self._bumps_epoch else 11, self.name)

    async def _end(self, transaction, commit):
        request = EndTxnRequest(
            transactional_id=self.name, producer_id=self._id, producer_epoch=self._epoch, committed=commit
        )
        transaction.outcomes = (False, commit)
        if self._bumps_epoch:
            code, result = await self._insist(_COORDINATOR, lambda: request, 5)
            self._id, self._epoch, self._sequences = result.producer_id, result.producer_epoch, {}
        else:
            # No retry: before KIP-890 a late copy could end the next transaction, in Kafka too.
            code, _ = await self._attempt(_COORDINATOR, request, 3, lambda response: response)
        if not code:
            transaction.outcomes = (commit,)
        return not code


class Consumer(Client):
    """Reads from any replica, as a consumer may."""

    offset = 0

    def __init__(self, cluster, name, pause_ms, key, *, read_committed):
        super().__init__(cluster, name, pause_ms)
        self.key = key
        self._reads_committed = read_committed

    def _choose_broker(self, state):
        return self._random.choice((state.leader, *state.replicas))

    async def run(self):
        while True:
            await self._pause()
            max_bytes = self._random.choice((300, 2**20, 2**20))
            request = fetch_request(
                self.key[0],
                self.offset,
                first_partition=self.key[1],
                partition_max_bytes=max_bytes,
                min_bytes=1,
                max_wait_ms=1000,
                isolation_level=int(self._reads_committed),
            )
            code, data = await self._attempt(self.key, request, 12, lambda r: r.responses[0].partitions[0])
            if code is ErrorCode.OFFSET_OUT_OF_RANGE:
                self.offset = max(self.offset, self._checker.history(self.key).deleted_offset)
            elif not code and data.records:
                self._checker.on_fetched(self.key, data.records)
                self._consume(data)
            elif not code:
                del self._routes[self.key]

    def _consume(self, data):
        aborted = sorted((each.first_offset, each.producer_id) for each in data.aborted_transactions or ())
        aborting = set()
        for header, batch in iter_batches(data.records):
            while aborted and aborted[0][0] <= header.last_offset:
                aborting.add(aborted.pop(0)[1])
            if header.is_control:
                if not read_marker(batch).committed:
                    aborting.discard(header.producer_id)
            elif self._reads_committed:
                is_delivered = not (header.is_transactional and header.producer_id in aborting)
                for record in iter_records(batch):
                    self._checker.on_read_committed(self.key, record.value, is_delivered)
            self.offset = header.last_offset + 1
