"""The longest wait of a bystander while another client makes each kind of heavy request."""

import time
from collections import Counter
from contextlib import contextmanager
from functools import cache

from bench.bystander import PARTITIONS, Bystander
from bench.peers import Kafka, Mqhost
from bench.results import Table
from bench.workloads import new_name
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.create_topics import CreateTopicsRequest
from mqhost.protocol.messages.delete_topics import DeleteTopicsRequest
from mqhost.protocol.messages.describe_configs import DescribeConfigsRequest
from mqhost.protocol.messages.describe_groups import DescribeGroupsRequest
from mqhost.protocol.messages.elect_leaders import ElectLeadersRequest
from mqhost.protocol.messages.fetch import FetchRequest
from mqhost.protocol.messages.list_offsets import ListOffsetsRequest
from mqhost.protocol.messages.metadata import MetadataRequest
from mqhost.protocol.messages.produce import ProduceRequest
from mqhost.records.compression import Codec
from tools import dense
from tools.waiting import until
from tools.wire import Client, Connection, batch, make

_TIMEOUT_MS = 120_000
_WIDE_PARTITIONS = 1000
_MOST_PARTITIONS = 9900  # With the other topics, just within mqhost's limit of 10,000.
_WIDE_ENTRIES = 20_000
_DENSE_RECORDS = 2_000_000
_LARGE_BATCHES = {"max.message.bytes": str(16 * 2**20)}
_TOPIC_RESOURCE = 2

_tiny_records = cache(dense.tiny_records)


def holding_up(repeats, with_kafka, other_checkouts=()):
    table = Table("A bystander's longest wait, in ms, during")
    others = [Mqhost(checkout=each) for each in other_checkouts]
    for peer in (Mqhost(), *others, *[Kafka()] * with_kafka):
        with peer, Client(peer.servers) as client:
            trial = _Trial(peer, client, table)
            topic = trial.new_topic([[1 + (first + n) % 3 for n in range(3)] for first in range(PARTITIONS)])
            with Bystander(peer.servers, topic) as trial.bystander:
                trial.bystander.longest_wait_ms()
                time.sleep(2)  # The first writes open connections and warm the JVMs.
                for _ in range(min(repeats, 3)):
                    for work in (_nothing, _dense_batches, _wide_topic, _wide_admin_requests):
                        work(trial)
                    if isinstance(peer, Mqhost):
                        _compaction(trial)
                        _partition_limit(trial)
    return [table]


class _Trial:
    """One peer under test. Heavy requests go to broker 1, which leads the partitions that they name."""

    def __init__(self, peer, client, table):
        self.peer, self.client, self.table = peer, client, table
        self.bystander = None
        # Noted once, since metadata leaves out a broker that has been fenced for stalling.
        brokers = until(lambda: client.metadata().brokers, lambda found: len(found) == 3)
        self._addresses = {broker.node_id: f"{broker.host}:{broker.port}" for broker in brokers}

    @contextmanager
    def row(self, name):
        self.settle()
        self.bystander.longest_wait_ms()
        yield
        time.sleep(0.3)  # Followers, and deletions, may still be at work after the reply.
        self.table.add(name, self.peer.name, self.bystander.longest_wait_ms())

    def call(self, layout, version, broker_id=1, **fields):
        with Connection(self._addresses[broker_id], timeout_seconds=_TIMEOUT_MS / 1000) as connection:
            return connection.call(make(layout, **fields), version)

    def partitions(self):
        topics = self.call(MetadataRequest, 12, topics=None).topics
        return [partition for topic in topics for partition in topic.partitions]

    def settle(self):
        """Wait for full ISRs and preferred leaders: the request before may have got a broker fenced."""

        def is_settled():
            found = self.partitions()
            if any(len(each.isr_nodes) < len(each.replica_nodes) for each in found):
                return False
            if all(each.leader_id == each.replica_nodes[0] for each in found):
                return True
            self.call(ElectLeadersRequest, 2, topic_partitions=None, timeout_ms=_TIMEOUT_MS)
            return False

        until(is_settled, timeout_seconds=_TIMEOUT_MS / 1000)

    def new_topic(self, assignments, settings=None):
        topic = {
            "name": (name := new_name()),
            "num_partitions": -1,
            "replication_factor": -1,
            "assignments": [{"partition_index": i, "broker_ids": ids} for i, ids in enumerate(assignments)],
            "configs": [{"name": key, "value": value} for key, value in (settings or {}).items()],
        }
        _check(self.call(CreateTopicsRequest, 7, topics=[topic], timeout_ms=_TIMEOUT_MS).topics)

        def is_last_partition_served():
            last = [len(assignments) - 1]
            return any(not self.look_up(name, -1, last, each)[0].error_code for each in self._addresses)

        until(is_last_partition_served, timeout_seconds=_TIMEOUT_MS / 1000)
        return name

    def delete_topic(self, name):
        _check(self.call(DeleteTopicsRequest, 5, topic_names=[name], timeout_ms=_TIMEOUT_MS).responses)

    def produce(self, topic, batches):
        data = [{"index": index, "records": bytes(records)} for index, records in enumerate(batches)]
        topics = [{"name": topic, "partition_data": data}]
        reply = self.call(ProduceRequest, 9, acks=-1, timeout_ms=_TIMEOUT_MS, topic_data=topics)
        _check(reply.responses[0].partition_responses)

    def look_up(self, topic, timestamp_ms, partitions, broker_id=1):
        asked = [{"partition_index": index, "timestamp": timestamp_ms} for index in partitions]
        topics = [{"name": topic, "partitions": asked}]
        return self.call(ListOffsetsRequest, 7, broker_id, replica_id=-1, topics=topics).topics[0].partitions


def _check(results):
    """A broker that is fenced for stalling loses its partitions. The bystander's wait then shows that."""
    codes = {result.error_code for result in results}
    assert codes <= {ErrorCode.NONE, ErrorCode.NOT_LEADER_OR_FOLLOWER}, codes


@cache
def _first_timestamp_ms():
    return time.time_ns() // 1_000_000


def _nothing(trial):
    with trial.row("Nothing, for a second"):
        time.sleep(0.7)


def _dense_batches(trial):
    topic, first_ms = trial.new_topic([[1, 2, 3]], _LARGE_BATCHES), _first_timestamp_ms()
    tiny = _tiny_records(_DENSE_RECORDS, Codec.ZSTD, first_ms, b"key")
    with trial.row(f"A zstd batch of {_DENSE_RECORDS:,} records"):
        trial.produce(topic, [tiny])
    with trial.row("A look-up by time of the last of them"):
        assert trial.look_up(topic, first_ms + 1, [0])[0].offset == _DENSE_RECORDS - 1
    for name, records in (
        ("A gzip batch that inflates to 95 MiB", dense.one_record(Codec.GZIP, value_bytes=95 * 2**20)),
        ("A record with 5,000,000 headers", dense.one_record(Codec.ZSTD, empty_headers=5_000_000)),
    ):
        with trial.row(name):
            trial.produce(topic, [records])
    trial.delete_topic(topic)


def _wide_topic(trial):
    first_ms, count = _first_timestamp_ms(), _WIDE_PARTITIONS
    with trial.row(f"Creating a topic of {count:,} partitions"):
        topic = trial.new_topic([[1, 2, 3]] * count)
    trial.settle()
    until(
        lambda: not any(found.error_code for found in trial.look_up(topic, -1, range(count))),
        timeout_seconds=120,
    )
    batches = [_tiny_records(2000, Codec.LZ4, first_ms)] * count
    with trial.row("A produce of 2,000 records to each of them"):
        trial.produce(topic, batches)
    with trial.row("A look-up by time in each of them"):
        found = Counter(
            (each.error_code, each.offset) for each in trial.look_up(topic, first_ms + 1, range(count))
        )
        assert found == {(ErrorCode.NONE, 1999): count}, found
    batches = [batch(bytes(60_000))] * count
    with trial.row("A produce of 60 MB to them"):
        trial.produce(topic, batches)
    asked = [{"partition": index, "fetch_offset": 0, "partition_max_bytes": 2**20} for index in range(count)]
    with trial.row("A fetch of 55 MiB from them"):
        reply = trial.call(FetchRequest, 12, max_bytes=2**30, topics=[{"topic": topic, "partitions": asked}])
        assert sum(len(data.records or b"") for data in reply.responses[0].partitions) > 50 * 2**20
    with trial.row("Deleting that topic"):
        trial.delete_topic(topic)


def _wide_admin_requests(trial):
    topic, names = trial.new_topic([[1, 2, 3]]), [f"name-{number}" for number in range(_WIDE_ENTRIES)]
    resource = {"resource_type": _TOPIC_RESOURCE, "resource_name": topic, "configuration_keys": None}
    resources = [resource] * 5000
    with trial.row(f"DescribeConfigs of {len(resources):,} topics"):
        _check(trial.call(DescribeConfigsRequest, 4, resources=resources).results)
    with trial.row(f"Metadata of {len(names):,} topics"):
        topics = [{"name": name} for name in names]
        reply = trial.call(MetadataRequest, 12, topics=topics, allow_auto_topic_creation=False)
        assert len(reply.topics) == len(names)
    trial.client.coordinator_id("any")  # This creates the offsets topic.
    with trial.row(f"DescribeGroups of {len(names):,} groups"):
        assert len(trial.call(DescribeGroupsRequest, 5, groups=names).groups) == len(names)
    trial.delete_topic(topic)


def _compaction(trial):
    topic = trial.new_topic([[1, 2, 3]], _LARGE_BATCHES | {"cleanup.policy": "compact"})
    trial.produce(topic, [_tiny_records(200_000, Codec.ZSTD, _first_timestamp_ms(), b"key")])
    trial.produce(topic, [dense.one_record(Codec.ZSTD, value_bytes=95 * 2**20, key=b"large")])
    with trial.row("Compacting 200,000 records, and one of 95 MiB"):
        trial.peer.command("topic", "run-cleanup", topic)
    trial.delete_topic(topic)


def _partition_limit(trial):
    assignments = [[1 + (first + n) % 3 for n in range(3)] for first in range(_MOST_PARTITIONS)]
    with trial.row(f"Creating a topic of {_MOST_PARTITIONS:,} partitions"):
        topic = trial.new_topic(assignments)
    with trial.row(f"Deleting a topic of {_MOST_PARTITIONS:,} partitions"):
        trial.delete_topic(topic)
