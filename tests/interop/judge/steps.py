"""Short forms of the requests that many scenarios send. Further arguments go to `Session.ask`."""

from mqhost.records.batch import TRANSACTIONAL_FLAG
from tests.interop.judge.session import TOPIC_RESOURCE, configs
from tools import wire

LATEST, EARLIEST, MAX_TIMESTAMP = -1, -2, -3
READ_COMMITTED = 1
SET, DELETE, APPEND, SUBTRACT = range(4)


def batch(s, *values, at=0, **header):
    return wire.batch(*values or [b"value"], timestamp_ms=s.time(at), **header)


def produce_fields(topic, records, partition=0, **fields):
    data = {
        "name": topic.name,
        "topic_id": topic.id,
        "partition_data": [{"index": partition, "records": records}],
    }
    return {"acks": -1, "timeout_ms": 15_000, "topic_data": [data]} | fields


def produce(s, topic, records, partition=0, **arguments):
    return s.ask("Produce", **produce_fields(topic, records, partition, **arguments))


def fill(s, topic, *batches, partition=0, **arguments):
    for records in batches:
        s.arrange("Produce", **produce_fields(topic, records, partition, **arguments))


def wanted(topic, *offsets, partition=0, partition_max_bytes=1_000_000, **fields):
    """One topic of a fetch: an offset for each partition, counting from `partition`."""
    partitions = [
        {"partition": index, "fetch_offset": offset, "partition_max_bytes": partition_max_bytes} | fields
        for index, offset in enumerate(offsets, partition)
    ]
    return {"topic": topic.name, "topic_id": topic.id, "partitions": partitions}


def fetch(s, topic, offset=0, **arguments):
    return s.ask("Fetch", topics=[wanted(topic, offset)], **arguments)


def list_offsets(s, topic, timestamp, partition=0, current_leader_epoch=-1, **arguments):
    asked = {
        "partition_index": partition,
        "timestamp": timestamp,
        "current_leader_epoch": current_leader_epoch,
    }
    topics = [{"name": topic.name, "partitions": [asked]}]
    return s.ask("ListOffsets", **{"replica_id": -1, "timeout_ms": 15_000, "topics": topics} | arguments)


def delete_records(s, topic, offset, partition=0, **arguments):
    topics = [{"name": topic.name, "partitions": [{"partition_index": partition, "offset": offset}]}]
    return s.ask("DeleteRecords", topics=topics, timeout_ms=15_000, **arguments)


def describe_producers(s, topic, partition=0, **arguments):
    topics = [{"name": topic.name, "partition_indexes": [partition]}]
    return s.ask("DescribeProducers", topics=topics, **arguments)


def metadata(s, *names, **arguments):
    """Describe topics. Versions before 4 cannot help creating those that are missing."""
    may_create = arguments.get("version", s.version("Metadata")) < 4
    fields = {"topics": [{"name": name} for name in names], "allow_auto_topic_creation": may_create}
    return s.ask("Metadata", **fields | arguments)


def new_topic(name, partitions=1, replicas=1, assignments=(), **settings):
    return {
        "name": name,
        "num_partitions": partitions,
        "replication_factor": replicas,
        "assignments": [{"partition_index": i, "broker_ids": ids} for i, ids in dict(assignments).items()],
        "configs": configs(settings),
    }


def delete_topics(s, *names, **arguments):
    topics = [{"name": name} for name in names]
    return s.ask("DeleteTopics", topics=topics, topic_names=list(names), timeout_ms=15_000, **arguments)


def describe_configs(s, name, *keys, kind=TOPIC_RESOURCE, **arguments):
    resource = {"resource_type": kind, "resource_name": name, "configuration_keys": list(keys) or None}
    return s.ask("DescribeConfigs", resources=[resource], **arguments)


def change_configs(s, name, *changes, kind=TOPIC_RESOURCE, **arguments):
    """Each change is (operation, name, value)."""
    entries = [{"config_operation": how, "name": key, "value": value} for how, key, value in changes]
    resource = {"resource_type": kind, "resource_name": name, "configs": entries}
    return s.ask("IncrementalAlterConfigs", resources=[resource], **arguments)


def replace_configs(s, name, settings, kind=TOPIC_RESOURCE, **arguments):
    resource = {"resource_type": kind, "resource_name": name, "configs": configs(settings)}
    return s.ask("AlterConfigs", resources=[resource], **arguments)


def reassign(s, topic, replicas, partition=0, **arguments):
    topics = [{"name": topic.name, "partitions": [{"partition_index": partition, "replicas": replicas}]}]
    return s.ask("AlterPartitionReassignments", topics=topics, **arguments)


def elect(s, topic, partitions=(0,), **arguments):
    asked = [{"topic": topic.name, "partitions": list(partitions)}]
    return s.ask("ElectLeaders", topic_partitions=asked, **arguments)


def move_leader(s, topic, replicas):
    """Put the same replicas in a new order, and elect the first."""
    reassign(s, topic, replicas, noted=False)
    elect(s, topic, noted=False)


def offsets(topic, offset, partition=0, **fields):
    committed = {"partition_index": partition, "committed_offset": offset} | fields
    return {"name": topic.name, "topic_id": topic.id, "partitions": [committed]}


def commit(s, group, *topics, **arguments):
    return s.ask(
        "OffsetCommit", **{"to": s.coordinator(group), "group_id": group, "topics": list(topics)} | arguments
    )


def fetch_offsets(s, group, topic, partitions=(0,), member=None, **arguments):
    """With no topic, all of the group's offsets."""
    topics = topic and [{"name": topic.name, "partition_indexes": list(partitions)}]
    by_id = topic and [topics[0] | {"topic_id": topic.id}]
    groups = [{"group_id": group, "topics": by_id} | (member or {})]
    fields = {"to": s.coordinator(group), "group_id": group, "topics": topics, "groups": groups}
    return s.ask("OffsetFetch", **fields | arguments)


def describe_group(s, group, **arguments):
    return s.ask("DescribeGroups", **{"to": s.coordinator(group), "groups": [group]} | arguments)


def delete_group(s, group, **arguments):
    return s.ask("DeleteGroups", **{"to": s.coordinator(group), "groups_names": [group]} | arguments)


def delete_offsets(s, group, topic, partition=0, **arguments):
    topics = [{"name": topic.name, "partitions": [{"partition_index": partition}]}]
    return s.ask(
        "OffsetDelete", **{"to": s.coordinator(group), "group_id": group, "topics": topics} | arguments
    )


class Producer:
    """A transactional producer. At the newest versions it follows KIP-890, and at the oldest it does not."""

    def __init__(self, s, suffix="transaction"):
        self.s, self.name = s, s.name(suffix)
        self.to = s.coordinator(self.name, wire.TRANSACTION)
        self.id, self.epoch, self.sequences = -1, -1, {}

    def ask(self, api, **arguments):
        identity = {"transactional_id": self.name, "producer_id": self.id, "producer_epoch": self.epoch}
        return self.s.ask(api, **{"to": self.to} | identity | arguments)

    def init(self, **arguments):
        fields = {"producer_id": -1, "producer_epoch": -1, "transaction_timeout_ms": 60_000}
        self._adopt(self.ask("InitProducerId", **fields | arguments))
        return self

    def add(self, topic, partitions=(0,), **arguments):
        """Clients stop at version 3. Later ones are for brokers."""
        fields = {
            "transactional_id": self.name,
            "producer_id": self.id,
            "producer_epoch": self.epoch,
            "topics": [{"name": topic.name, "partitions": list(partitions)}],
        }
        fields = {f"v3_and_below_{name}": arguments.pop(name, value) for name, value in fields.items()}
        version = min(3, self.s.version("AddPartitionsToTxn"))
        return self.s.ask("AddPartitionsToTxn", **{"to": self.to, "version": version} | fields | arguments)

    def batch(self, *values, **header):
        identity = {"producer_id": self.id, "producer_epoch": self.epoch, "base_sequence": 0}
        return batch(self.s, *values, attributes=TRANSACTIONAL_FLAG, **identity | header)

    def write(self, topic, value=b"value", partition=0, **arguments):
        if self.s.version("Produce") < 12:
            self.add(topic, [partition])
        sequence = self.sequences.get((topic, partition), 0)
        self.sequences[topic, partition] = sequence + 1
        records = self.batch(value, base_sequence=sequence)
        return produce(self.s, topic, records, partition, transactional_id=self.name, **arguments)

    def commit_offsets(self, group, *topics, **arguments):
        if self.s.version("TxnOffsetCommit") < 5:
            self.ask("AddOffsetsToTxn", group_id=group)
        fields = {"to": self.s.coordinator(group), "group_id": group, "topics": list(topics)}
        return self.ask("TxnOffsetCommit", **fields | arguments)

    def end(self, committed, **arguments):
        """End the transaction, and wait until its markers are written."""
        self._adopt(self.ask("EndTxn", committed=committed, **arguments))
        self.wait_while("Prepare")

    def wait_while(self, state):
        def has_left(reply):
            return not reply.transaction_states[0].transaction_state.startswith(state)

        self.s.arrange("DescribeTransactions", has_left, to=self.to, transactional_ids=[self.name])

    def describe(self, **arguments):
        return self.s.ask(
            "DescribeTransactions", **{"to": self.to, "transactional_ids": [self.name]} | arguments
        )

    def _adopt(self, reply):
        if not reply.error_code and reply.producer_id >= 0:
            self.id, self.epoch, self.sequences = reply.producer_id, reply.producer_epoch, {}
