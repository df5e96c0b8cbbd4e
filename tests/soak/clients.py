"""The soak's clients. Each is a thread that drives librdkafka, and writes what it sees into the history."""

import logging
import random
import threading
import time
from concurrent.futures import Future
from itertools import count

from confluent_kafka import (
    OFFSET_BEGINNING,
    AcknowledgeType,
    Consumer,
    KafkaError,
    KafkaException,
    Producer,
    ShareConsumer,
    TopicPartition,
)

from tests.soak.history import Delivery, Read, Send

PARTITIONS = 3
EVENTS, RESULTS, ECHOES, COMPACTED, EXPIRING = "events", "results", "echoes", "compacted", "expiring"
NEXT_STAGE = {EVENTS: RESULTS, RESULTS: ECHOES}
READ_TOPICS = [EVENTS, RESULTS, ECHOES]
SHARE_GROUP, SHARED_TOPICS = "workers", (RESULTS,)  # With aborted transactions in it.
TRANSACTION_TIMEOUT_MS = 8000

_KEYS = 40
_PADDING = [("padding", bytes(200))]  # So that segments fill.
_QUICK_RETRIES = {
    "logger": logging.getLogger("soak.librdkafka"),
    "reconnect.backoff.ms": 20,
    "reconnect.backoff.max.ms": 200,
    "retry.backoff.ms": 20,
    "retry.backoff.max.ms": 200,
    "topic.metadata.refresh.interval.ms": 500,
    "socket.timeout.ms": 4000,
}
_CONSUMER = {
    "isolation.level": "read_committed",
    "auto.offset.reset": "earliest",
    "enable.auto.commit": False,
    "fetch.wait.max.ms": 100,
    "fetch.error.backoff.ms": 50,
    "check.crcs": True,
}
CLASSIC_GROUP = {"session.timeout.ms": 6000, "heartbeat.interval.ms": 300, "max.poll.interval.ms": 20_000}
CONSUMER_GROUP = {"group.protocol": "consumer"}


class Client(threading.Thread):
    def __init__(self, name, bootstrap_servers, history, seed):
        super().__init__(name=name, daemon=True)
        self.successes = 0
        self.failure = None
        self.stopping = threading.Event()
        self.history = history
        self.random = random.Random(f"{seed} {name}")
        self.settings = {**_QUICK_RETRIES, "bootstrap.servers": bootstrap_servers, "client.id": name}
        self._numbers = count()

    def run(self):
        try:
            self.work()
        except Exception as error:
            logging.exception("%s failed", self.name)
            self.failure = error

    def new_send(self, operation, topic, source=None):
        key = self.random.randrange(_KEYS)
        value = f"{self.name}-{next(self._numbers)}"
        operation.sends.append(Send((topic, key % PARTITIONS), value, key=str(key), source=source))
        return operation.sends[-1]


def produce(producer, send, on_acknowledged=lambda: None):
    def on_delivery(error, message):
        if error is None:
            send.offset = message.offset()
            on_acknowledged()

    topic, partition = send.partition
    producer.produce(topic, send.value, send.key, partition, on_delivery=on_delivery, headers=_PADDING)


class Writer(Client):
    """An idempotent producer that never gives up on a record."""

    def work(self):
        settings = {"enable.idempotence": True, "message.timeout.ms": 0, "request.timeout.ms": 3000}
        producer = Producer(self.settings | settings | {"debug": "eos"})  # It logs why it takes a new epoch.
        while not self.stopping.wait(0.03):
            for topic in (EVENTS, COMPACTED, EXPIRING):
                self._write(producer, topic)
            producer.poll(0)
        producer.flush()

    def _write(self, producer, topic):
        operation = self.history.begin(self.name)

        def on_acknowledged():
            operation.outcome = "ok"
            self.successes += 1

        produce(producer, self.new_send(operation, topic), on_acknowledged)


class Polling:
    """A consumer whose reads are numbered by stint."""

    def __init__(self, settings):
        self.consumer = Consumer(settings | _CONSUMER)
        self.stint = next(_stints)

    def subscribe(self, topics):
        self.consumer.subscribe(topics, on_assign=self.next_stint, on_revoke=self.next_stint)

    def next_stint(self, *_):
        self.stint = next(_stints)

    def reads(self, seconds=0.1):
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0 and (message := self.consumer.poll(left)) is not None:
            if message.error() is None:
                yield as_read(message, self.stint)
            elif message.error().fatal():
                raise KafkaException(message.error())


_stints = count()


def as_read(message, stint=0):
    return Read((message.topic(), message.partition()), message.value().decode(), message.offset(), stint)


class Reader(Client):
    """Reads in a group of the given kind, or with none is assigned every partition."""

    def __init__(self, *arguments, group_id="unused", group=None):
        super().__init__(*arguments)
        self.group_id = group_id
        self.values = set()
        self._group = group

    def work(self):
        polling = Polling(self.settings | {"group.id": self.group_id} | (self._group or {}))
        if self._group:
            polling.subscribe(READ_TOPICS)
        else:
            polling.consumer.assign(from_the_start(READ_TOPICS))
        while not self.stopping.is_set():
            if reads := list(polling.reads()):
                operation = self.history.begin(self.name)
                operation.reads, operation.outcome = reads, "ok"
                self.values.update(read.value for read in reads)
                self.successes += 1
                if self._group and self.random.random() < 0.3:
                    self._commit(polling.consumer)
        polling.consumer.close()

    def _commit(self, consumer):
        try:
            consumer.commit()
        except KafkaException as error:
            if error.args[0].fatal():
                raise


class Worker(Client):
    """A member of the share group. It holds its records for a moment, and releases a few."""

    def work(self):
        settings = {
            "group.id": SHARE_GROUP,
            "share.acknowledgement.mode": "explicit",
            "fetch.wait.max.ms": 100,
        }
        with ShareConsumer(self.settings | settings) as consumer:
            consumer.subscribe(list(SHARED_TOPICS))
            while not self.stopping.is_set():
                try:
                    self._handle(consumer, [each for each in consumer.poll(0.1) if each.error() is None])
                except KafkaException as error:
                    if error.args[0].fatal():
                        raise
                    logging.info("%s goes on after %r", self.name, error)

    def _handle(self, consumer, messages):
        if not messages:
            return
        deliveries = [Delivery(self.name, as_read(each), time.monotonic()) for each in messages]
        self.history.deliveries += deliveries
        time.sleep(self.random.uniform(0, 0.2))
        for message, delivery in zip(messages, deliveries, strict=True):
            delivery.is_accepted = message.delivery_count() > 2 or self.random.random() < 0.9
            delivery.let_go_at = time.monotonic()
            consumer.acknowledge(
                message, AcknowledgeType.ACCEPT if delivery.is_accepted else AcknowledgeType.RELEASE
            )
        outcomes = consumer.commit_sync(5)
        stored = {(each.topic, each.partition) for each, error in outcomes.items() if error is None}
        for delivery in deliveries:
            delivery.is_confirmed = delivery.read.partition in stored
        self.successes += bool(stored)


def from_the_start(topics):
    return [TopicPartition(topic, index, OFFSET_BEGINNING) for topic in topics for index in range(PARTITIONS)]


class Processor(Client):
    """Reads, processes and writes in transactions: events become results, and results become echoes.

    It aborts some on purpose, and walks away from others, for its successor to fence.
    """

    group_id = "processors"

    def work(self):
        self._polling = Polling(self.settings | {"group.id": self.group_id} | CLASSIC_GROUP)
        self._polling.subscribe(list(NEXT_STAGE))
        settings = {"transactional.id": self.name, "transaction.timeout.ms": TRANSACTION_TIMEOUT_MS}
        while not self.stopping.is_set():
            producer = Producer(self.settings | settings | {"request.timeout.ms": 3000, "linger.ms": 1})
            try:
                _insist(producer.init_transactions)
                self._rewind()
                while not self.stopping.is_set() and self._transact(producer):
                    pass
            except (KafkaException, TimeoutError) as error:  # It was fenced for timing out, or it hung.
                logging.info("%s starts again after %r", self.name, error)
            producer.purge()
        self._polling.consumer.close()

    def _transact(self, producer):
        """Return whether this producer goes on."""
        stint, first = self._polling.stint, list(self._polling.reads())
        if not first:
            return True
        operation = self.history.begin(self.name)
        operation.outcome = "failed"  # Until it asks to commit.
        producer.begin_transaction()
        try:
            self._process(producer, operation, first)
            self._process(producer, operation, self._polling.reads(0.02))  # It could see its own writes here.
            produce(producer, self.new_send(operation, COMPACTED))
            fate = self.random.random()
            if fate < 0.1:
                producer.flush(1)
            if fate < 0.02:
                return False
            if fate >= 0.1 and stint == self._polling.stint:
                self._commit(producer, operation)
                return True
        except KafkaException as error:
            if not error.args[0].txn_requires_abort() and error.args[0].code() != KafkaError._STATE:
                raise
        _insist(producer.abort_transaction)
        self._rewind()
        return True

    def _process(self, producer, operation, reads):
        for read in reads:
            operation.reads.append(read)
            produce(producer, self.new_send(operation, NEXT_STAGE[read.partition[0]], source=read.value))

    def _commit(self, producer, operation):
        positions = {read.partition: read.offset + 1 for read in operation.reads}
        offsets = [TopicPartition(*partition, offset) for partition, offset in positions.items()]
        membership = self._polling.consumer.consumer_group_metadata()
        _with_watchdog(lambda seconds: producer.send_offsets_to_transaction(offsets, membership, seconds))
        operation.outcome = "unknown"
        _insist(producer.commit_transaction)
        operation.outcome = "ok"
        self.successes += 1

    def _rewind(self):
        """Go back to the committed offsets, which the broker gives only once no transaction holds them."""
        consumer = self._polling.consumer
        self._polling.next_stint()
        while assigned := consumer.assignment():
            try:
                committed = consumer.committed(assigned, 5)
            except KafkaException:
                continue
            if not any(position.error for position in committed):
                for position in committed:
                    position.offset = position.offset if position.offset >= 0 else OFFSET_BEGINNING
                consumer.assign(committed)
                return


def _insist(call):
    while True:
        try:
            return call(5)
        except KafkaException as error:
            if not error.args[0].retriable():
                raise


def _with_watchdog(call):
    """librdkafka 2.16 can wait for ever for a group coordinator that it has cached and since seen die."""
    outcome = Future()

    def attempt():
        try:
            outcome.set_result(_insist(call))
        except KafkaException as error:
            outcome.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    outcome.result(TRANSACTION_TIMEOUT_MS / 1000)
