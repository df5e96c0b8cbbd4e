"""Three clients behind the same four calls, for `test_faults.py`.

`write` sends one value to each partition from 0, and returns their error codes. Its `mode` is "once" (no
retries), "retrying", "idempotent", or "transactional" with the topic as its id.
`open` starts to read committed records from partitions 0 and 1. With `is_tiny` it asks for one byte
of each, so that any broker gives it one batch for each fetch.
"""

import confluent_kafka
import kafka

from tests.interop.clients import built, jvm_flags
from tests.interop.programs import Program
from tools.reference_kafka import jars, java_command

_IDEMPOTENT = ("idempotent", "transactional")


def _begin(producer, mode):
    if mode == "transactional":
        producer.init_transactions()
        producer.begin_transaction()


def _commit(producer, mode):
    if mode == "transactional":
        producer.commit_transaction()


class Librdkafka:
    def write(self, servers, topic, mode, values):
        settings = {"bootstrap.servers": servers, "log_level": 0, "linger.ms": 1000}
        settings |= {"enable.idempotence": mode in _IDEMPOTENT, "retries": 0 if mode == "once" else 100}
        if mode == "transactional":
            settings["transactional.id"] = topic
        producer, codes = confluent_kafka.Producer(settings), {}
        _begin(producer, mode)
        producer.list_topics(topic, 30)

        def note(error, message):
            codes[message.partition()] = error.code() if error else 0

        for partition, value in enumerate(values):
            producer.produce(topic, value, partition=partition, on_delivery=note)
        assert producer.flush(30) == 0
        _commit(producer, mode)
        return [code for _, code in sorted(codes.items())]

    def open(self, servers, topic, is_tiny=False):
        settings = {"bootstrap.servers": servers, "group.id": "none", "enable.auto.commit": False}
        settings |= {"fetch.wait.max.ms": 50} | ({"max.partition.fetch.bytes": 1} if is_tiny else {})
        self._consumer = confluent_kafka.Consumer(settings)
        self._consumer.assign([confluent_kafka.TopicPartition(topic, index, 0) for index in (0, 1)])

    def poll(self):
        messages = self._consumer.consume(100, 0.05)
        assert not any(message.error() for message in messages)
        return [message.value().decode() for message in messages]

    def close(self):
        self._consumer.close()


class KafkaPython:
    def write(self, servers, topic, mode, values):
        producer = kafka.KafkaProducer(
            bootstrap_servers=servers,
            acks="all",
            linger_ms=1000,
            enable_idempotence=mode in _IDEMPOTENT,
            transactional_id=topic if mode == "transactional" else None,
            retries=0 if mode == "once" else 100,
        )
        _begin(producer, mode)
        sent = [producer.send(topic, value.encode(), partition=index) for index, value in enumerate(values)]
        producer.flush(30)
        _commit(producer, mode)
        producer.close()
        return [each.exception.errno if each.failed() else 0 for each in sent]

    def open(self, servers, topic, is_tiny=False):
        self._consumer = kafka.KafkaConsumer(
            bootstrap_servers=servers,
            isolation_level="read_committed",
            fetch_max_wait_ms=50,
            **({"max_partition_fetch_bytes": 1} if is_tiny else {}),
        )
        self._consumer.assign(partitions := [kafka.TopicPartition(topic, index) for index in (0, 1)])
        for partition in partitions:
            self._consumer.seek(partition, 0)

    def poll(self):
        return [record.value.decode() for records in self._consumer.poll(50).values() for record in records]

    def close(self):
        self._consumer.close()


class Java(Program):
    """One JVM for every call."""

    def __init__(self):
        classes = built("java", "javac", "-cp", f"{jars()}/*", "FaultDriver.java")
        super().__init__(java_command("FaultDriver", jvm_flags=jvm_flags(), class_path=[classes]))

    def _ask(self, *words):
        answered = len(self.lines())
        super().write([" ".join(map(str, words))])
        self.wait_until(lambda: len(self.lines()) > answered)
        return self.lines()[answered].split()

    def write(self, servers, topic, mode, values):
        return list(map(int, self._ask("write", servers, topic, mode, ",".join(values))))

    def open(self, servers, topic, is_tiny=False):
        self._ask("open", servers, topic, is_tiny)

    def poll(self):
        return self._ask("poll")

    def close(self):
        self._ask("close")
