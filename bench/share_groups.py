"""A share group of Java consumers drains a topic of realistic records."""

from contextlib import ExitStack

from bench import streams
from bench.clients import Java
from bench.peers import Kafka, Mqhost, take_turns
from bench.results import Table
from bench.workloads import new_name

_RECORDS = 200_000
# Members join before the clock starts, so this only shortens the run.
_QUICK_JOINS = {"group.share.min.heartbeat.interval.ms": 500, "group.share.heartbeat.interval.ms": 500}


def draining(repeats, with_kafka):
    result, stream = Table("A share group, with Java"), streams.realistic(_RECORDS)
    with ExitStack() as stack:
        peers = [
            stack.enter_context(each) for each in [Mqhost(), *[Kafka(settings=_QUICK_JOINS)] * with_kafka]
        ]
        client = stack.enter_context(Java(stream))
        for peer, counts in take_turns(peers, repeats):
            table = result if counts else Table("Warm-up")
            for members, row in ((1, "Share group of 1"), (10, "Share group of 10")):
                peer.create_topics([topic := new_name()])
                client.join_share_group(peer.servers, topic, members)
                client.connect(peer.servers, topic, stream, "none")
                client.produce(topic, stream)
                before = peer.cpu_seconds()
                seconds = client.drain_share_group(stream.count + 1)
                table.add(f"{row}, MB/s", peer.name, stream.size_bytes / 1e6 / seconds)
                cpu_microseconds = (peer.cpu_seconds() - before) * 1e6
                table.add(f"{row}, brokers' µs a record", peer.name, cpu_microseconds / stream.count)
                peer.delete_topics([topic])
                peer.settle()
    return [result]
