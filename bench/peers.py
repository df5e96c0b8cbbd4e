"""The clusters that are compared, behind one interface. Each has three brokers unless told otherwise."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from confluent_kafka.admin import AdminClient, NewTopic

from bench.workloads import CLIENT_SETTINGS
from mqhost import Cluster
from tools.reference_kafka import SHIPPED_JVM_FLAGS, ReferenceKafka

MQHOST = str(Path(sys.executable).with_name("mqhost"))
PARTITIONS = 4  # What the mock gives every topic.
_WARM_UP_ROUNDS = 2

_MOCK = """
import sys
from confluent_kafka import Producer
owner = Producer({"test.mock.num.brokers": 3, "log_level": 0})
print(",".join(f"{b.host}:{b.port}" for b in owner.list_topics().brokers.values()), flush=True)
sys.stdin.read()
"""


def name_of(checkout):
    commit = subprocess.check_output(["git", "rev-parse", "--short", "HEAD"], cwd=checkout, text=True)
    return f"mqhost at {commit.strip()}"


class Peer:
    name = ""
    servers = ""

    def __enter__(self):
        self.prepare()
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception):
        self.close()

    def prepare(self):
        """What is done before the clock starts."""

    def start(self):
        raise NotImplementedError

    def close(self):
        raise NotImplementedError

    def pids(self):
        raise NotImplementedError

    def cpu_seconds(self):
        return sum(map(cpu_seconds, self.pids()))

    def memory_mib(self):
        return sum(psutil.Process(pid).memory_full_info().pss for pid in self.pids()) / 2**20

    def settle(self):
        """Let it finish what it does in the background, so that no other peer pays for that."""
        for _ in range(50):
            before = self.cpu_seconds()
            time.sleep(0.1)
            if self.cpu_seconds() - before < 0.015:
                break
        os.sync()

    def admin(self):
        admin = AdminClient({"bootstrap.servers": self.servers, **CLIENT_SETTINGS})
        admin.list_topics(timeout=60)
        return admin

    def create_topics(self, names, partitions=PARTITIONS, replicas=3, config=None, admin=None):
        """Return once each partition has a leader."""
        admin = admin or self.admin()
        topics = [NewTopic(name, partitions, replicas, config=config or {}) for name in names]
        for future in admin.create_topics(topics, operation_timeout=120, request_timeout=120).values():
            future.result()
        while True:
            found = admin.list_topics(timeout=60).topics
            if sum(p.leader >= 0 for n in names if n in found for p in found[n].partitions.values()) == (
                partitions * len(names)
            ):
                return
            time.sleep(0.002)

    def delete_topics(self, names):
        admin = self.admin()
        for future in admin.delete_topics(list(names), operation_timeout=120, request_timeout=120).values():
            future.result()

    def wait_for_full_isr(self):
        while True:
            topics = self.admin().list_topics(timeout=60).topics.values()
            if all(len(p.isrs) == len(p.replicas) for topic in topics for p in topic.partitions.values()):
                return
            time.sleep(0.1)


class Mqhost(Peer):
    """Started as people start it, by the command line, with its data on disk."""

    name = "mqhost"

    def __init__(self, brokers=3, options=(), checkout=None):
        """`checkout` is another version of mqhost, with a `.venv` of its own."""
        self._program = str(checkout.resolve() / ".venv/bin/mqhost") if checkout else MQHOST
        self._checkout = checkout  # Run from there, or its `python -m` would find this checkout's package.
        if checkout:
            self.name = name_of(checkout)
        self._options = ["--brokers", str(brokers), *options]

    def prepare(self):
        self.data_dir = tempfile.mkdtemp(prefix="mqhost-bench-")

    def command(self, *words):
        command = [self._program, *words, "--data-dir", self.data_dir]
        return subprocess.run(command, check=True, capture_output=True, cwd=self._checkout)

    def start(self):
        status = json.loads(self.command("up", "--detach", "--json", "--port", "0", *self._options).stdout)
        self.servers = status["bootstrap_servers"]
        self._controller = psutil.Process(status["controller"]["pid"])
        if self._program == MQHOST:
            self.cluster = Cluster.attach(self.data_dir)

    def close(self):
        self.kill_everything()
        shutil.rmtree(self.data_dir)

    def kill_everything(self):
        with suppress(psutil.NoSuchProcess, AttributeError):
            processes = [self._controller, *self._controller.children(recursive=True)]
            self._controller.kill()
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    while process.status() != psutil.STATUS_ZOMBIE:
                        time.sleep(0.002)

    def pids(self):
        return [self._controller.pid, *(child.pid for child in self._controller.children(recursive=True))]

    def log_directory(self):
        return Path(self.data_dir)

    def killer(self, broker_id):
        pid = self.cluster.broker(broker_id).pid
        return lambda: os.kill(pid, signal.SIGKILL)

    def revive(self, broker_id):
        self.cluster.wait_until_healthy(timeout=120)  # Its supervisor restarts it.


class Kafka(Peer):
    def __init__(self, name="Kafka", settings=None):
        self.name = name
        fair = {
            "group.initial.rebalance.delay.ms": 0,
            "offsets.topic.num.partitions": 6,
            "transaction.state.log.num.partitions": 6,
            "share.coordinator.state.topic.num.partitions": 6,
            "log.segment.delete.delay.ms": 0,  # Or deleted topics would be written back in others' turns.
        }
        self._kafka = ReferenceKafka(3, fair | (settings or {}), jvm_flags=SHIPPED_JVM_FLAGS)

    def prepare(self):
        self._kafka.format()

    def start(self):
        self._kafka.start()
        self.servers = self._kafka.bootstrap_servers

    def close(self):
        self._kafka.close()

    def pids(self):
        return [node.pid for node in self._kafka.nodes.values() if node.pid]

    def log_directory(self):
        return self._kafka.nodes[min(self._kafka.nodes)].directory.parent

    def killer(self, broker_id):
        return self._kafka.nodes[broker_id].process.kill

    def revive(self, broker_id):
        self._kafka.kill(broker_id)
        self._kafka.start(broker_id)
        self.wait_for_full_isr()


class Mock(Peer):
    """librdkafka's mock cluster, in a process of its own. It keeps only the last few MiB, in memory, once."""

    name = "mock"

    def start(self):
        self._process = subprocess.Popen(
            [sys.executable, "-c", _MOCK], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.servers = self._process.stdout.readline().strip()

    def close(self):
        self._process.kill()
        self._process.communicate()

    def pids(self):
        return [self._process.pid]

    def create_topics(self, names, partitions=PARTITIONS, replicas=3, config=None, admin=None):
        """It makes a topic when a producer first asks about it."""

    def delete_topics(self, names):
        """It cannot, and holds little."""


def compared(with_kafka, other_checkouts):
    return [Mqhost(), *(Mqhost(checkout=each) for each in other_checkouts), *[Kafka()] * with_kafka, Mock()]


def take_turns(peers, repeats):
    """Yield a peer, and whether its turn counts: the first rounds only warm the JVMs. The order rotates."""
    for round_number in range(-_WARM_UP_ROUNDS, repeats):
        first = round_number % len(peers)
        for peer in peers[first:] + peers[:first]:
            yield peer, round_number >= 0


def cpu_seconds(pid):
    """To the nanosecond, where /proc counts hundredths. This is the clock that clock_getcpuclockid gives."""
    return time.clock_gettime(~pid << 3 | 2)
