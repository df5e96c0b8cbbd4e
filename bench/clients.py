"""The two clients that move streams, behind one interface.

`connect` makes a producer that has written one record. Each other call returns the seconds that it took.
"""

import struct
import subprocess
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

from bench import workloads
from tools.reference_kafka import cached, jars, java_command, run_checked

RECORDS_PER_TRANSACTION = 500
_JAVA_SOURCES = sorted(Path(__file__).with_name("java").glob("*.java"))


class Librdkafka:
    name = "librdkafka"

    def connect(self, servers, topic, stream, codec):
        self._producer = workloads.new_producer(servers, topic, compression_type=codec)
        workloads.write_one(self._producer, topic, stream.samples[0][1])

    def produce(self, topic, stream):
        started = time.perf_counter()
        producer, source = self._producer, islice(cycle(stream.samples), stream.count)
        produce = producer.produce
        while chunk := list(islice(source, 5000)):
            while len(producer) > 50_000:
                producer.poll(0.001)
            if chunk[0][2]:
                for key, value, headers in chunk:
                    produce(topic, value, key, headers=headers)
            else:
                for _, value, _ in chunk:
                    produce(topic, value)
            producer.poll(0)
        assert producer.flush(300) == 0
        del self._producer
        return time.perf_counter() - started

    def consume(self, servers, topic, stream, count):
        return workloads.read_many(servers, topic, [value for _, value, _ in stream.samples], count)

    def copy(self, servers, source, target, count):
        """Copy in transactions that hold the offsets. The clock starts at the first read."""
        consumer = workloads.new_consumer(servers, workloads.new_name(), enable_auto_commit=False)
        producer = workloads.new_producer(servers, target, transactional_id=workloads.new_name())
        producer.init_transactions(120)
        consumer.subscribe([source])
        started = None
        while count:
            messages = consumer.consume(min(count, RECORDS_PER_TRANSACTION), 60)
            assert messages
            started = started or time.perf_counter()
            producer.begin_transaction()
            for message in messages:
                producer.produce(target, message.value(), message.key(), headers=message.headers())
            positions = consumer.position(consumer.assignment())
            producer.send_offsets_to_transaction(positions, consumer.consumer_group_metadata(), 60)
            producer.commit_transaction(60)
            count -= len(messages)
        seconds = time.perf_counter() - started
        consumer.close()
        return seconds


class Java:
    """One JVM for the whole run, so that its compiler is warm. It takes a command a line: see Mover.java."""

    name = "Java"

    def __init__(self, stream):
        self._samples = stream.samples

    def __enter__(self):
        def compile_into(directory):
            run_checked(["javac", "-cp", f"{jars()}/*", "-d", directory, *_JAVA_SOURCES])

        classes = cached("bench-mover", "".join(map(Path.read_text, _JAVA_SOURCES)), compile_into)
        self._file = tempfile.NamedTemporaryFile()
        for key, value, headers in self._samples:
            fields = [key, value, *(part for name, text in headers for part in (name.encode(), text))]
            self._file.write(bytes([len(headers)]) + b"".join(struct.pack(">H", len(f)) + f for f in fields))
        self._file.flush()
        command = java_command(
            "Mover", self._file.name, jvm_flags=["-Xmx1g"], class_path=[classes], log_level="OFF"
        )
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        return self

    def __exit__(self, *exception):
        self._process.kill()
        self._process.communicate()
        self._file.close()

    def connect(self, servers, topic, stream, codec):
        assert stream.samples == self._samples
        self._run("connect", servers, topic, codec)

    def produce(self, topic, stream):
        return self._run("produce", topic, stream.count)

    def consume(self, servers, topic, stream, count):
        return self._run("consume", servers, topic, count)

    def copy(self, servers, source, target, count):
        return self._run("copy", servers, source, target, count, RECORDS_PER_TRANSACTION)

    def join_share_group(self, servers, topic, members):
        self._run("join", servers, topic, members)

    def drain_share_group(self, count):
        return self._run("drain", count)

    def _run(self, *words):
        print(*words, file=self._process.stdin, flush=True)
        return float(self._process.stdout.readline())
