"""Produce and Fetch requests that name their topic, for tests that use the raw protocol."""

import itertools

from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.create_topics import CreateTopicsRequest
from mqhost.protocol.messages.fetch import FetchRequest
from mqhost.protocol.messages.produce import ProduceRequest
from tools.wire import make

_topic_numbers = itertools.count()


def new_topic(client, partitions=1, replicas=1, settings=None):
    """Create a topic. With one replica, all of its partitions are on broker 1."""
    name = f"raw-{next(_topic_numbers)}"
    placed = [{"partition_index": i, "broker_ids": [1, 2, 3][:replicas]} for i in range(partitions)]
    configs = [{"name": key, "value": value} for key, value in (settings or {}).items()]
    new = {"name": name, "num_partitions": -1, "replication_factor": -1, "assignments": placed}
    assert (
        not client.call(make(CreateTopicsRequest, topics=[new | {"configs": configs}])).topics[0].error_code
    )
    return name


def produce_request(topic, records, partition=0, *, acks=-1, timeout_ms=30_000, **fields):
    data = [{"name": topic, "partition_data": [{"index": partition, "records": records}]}]
    return make(ProduceRequest, acks=acks, timeout_ms=timeout_ms, topic_data=data, **fields)


def outcome(response):
    return ErrorCode(response.responses[0].partition_responses[0].error_code)


def produced(reply):
    (result,) = reply.responses[0].partition_responses
    return result.error_code, result.base_offset


def fetch_request(topic, *offsets, first_partition=0, partition_max_bytes=1_000_000, **fields):
    """A fetch of consecutive partitions, each from its offset."""
    partitions = [
        {"partition": index, "fetch_offset": offset, "partition_max_bytes": partition_max_bytes}
        for index, offset in enumerate(offsets, first_partition)
    ]
    return make(FetchRequest, topics=[{"topic": topic, "partitions": partitions}], **fields)


def fetched(reply):
    return [data for topic in reply.responses for data in topic.partitions]
