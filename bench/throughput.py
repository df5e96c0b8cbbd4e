"""Streams of records, written, read and copied through mqhost, Apache Kafka and librdkafka's mock."""

from contextlib import ExitStack, contextmanager

from bench import streams, workloads
from bench.clients import Java, Librdkafka
from bench.peers import Mock, compared, take_turns
from bench.results import Table
from bench.workloads import new_name

CODECS = ("none", "lz4", "zstd")
_REALISTIC_RECORDS = 400_000
_COPIED_RECORDS = 20_000


def realistic(repeats, with_kafka, other_checkouts=()):
    """A table for each client. Java's needs a JVM, as Kafka does."""
    stream = streams.realistic(_REALISTIC_RECORDS)
    same_size = streams.uniform(stream.size_bytes // stream.count, stream.count)
    with ExitStack() as stack:
        peers = [stack.enter_context(peer) for peer in compared(with_kafka, other_checkouts)]
        clients = [Librdkafka(), *([stack.enter_context(Java(stream))] if with_kafka else [])]
        tables = {client: Table(f"Realistic records, with {client.name}") for client in clients}
        for peer, counts in take_turns(peers, repeats):
            for client in clients:
                if isinstance(peer, Mock) and isinstance(client, Java):
                    continue
                table = tables[client] if counts else Table("Warm-up")
                for codec in CODECS:
                    label = "plain" if codec == "none" else codec
                    _move(peer, client, table, label, stream, codec, times_reading=codec == "none")
                if isinstance(client, Librdkafka):
                    _move(peer, client, table, "uniform of that size", same_size, "none", times_reading=False)
                _copy(peer, client, table)
    return list(tables.values())


def uniform(repeats, with_kafka, other_checkouts=()):
    result, client = Table("Uniform records, with librdkafka"), Librdkafka()
    large, small = streams.uniform(1024, 300_000), streams.uniform(100, 1_000_000)
    with ExitStack() as stack:
        peers = [stack.enter_context(peer) for peer in compared(with_kafka, other_checkouts)]
        for peer, counts in take_turns(peers, repeats):
            table = result if counts else Table("Warm-up")
            _move(peer, client, table, "1 KiB", large, "none", times_reading=True)
            _move(peer, client, table, "100 B", small, "none", times_reading=True)
            _move(peer, client, table, "100 B zstd", small, "zstd", times_reading=False)
    return [result]


def _move(peer, client, table, label, stream, codec, times_reading):
    peer.create_topics([topic := new_name()])
    client.connect(peer.servers, topic, stream, codec)
    workloads.warm_memory(4 * stream.size_bytes)
    with _measuring(peer, table, f"Produce {label}", stream) as took:
        took(client.produce(topic, stream))
    assert workloads.count_stored(peer.servers, topic) == stream.count + 1
    if not isinstance(peer, Mock):
        with _measuring(peer, table if times_reading else Table("Check"), f"Consume {label}", stream) as took:
            took(client.consume(peer.servers, topic, stream, stream.count + 1))
    peer.delete_topics([topic])
    peer.settle()


def _copy(peer, client, table):
    if isinstance(peer, Mock):
        return
    stream = streams.realistic(_COPIED_RECORDS)
    peer.create_topics([source := new_name(), target := new_name()])
    client.connect(peer.servers, source, stream, "none")
    client.produce(source, stream)
    with _measuring(peer, table, "Copy in transactions", stream) as took:
        took(client.copy(peer.servers, source, target, stream.count + 1))
    client.consume(peer.servers, target, stream, stream.count + 1)
    peer.delete_topics([source, target])
    peer.settle()


@contextmanager
def _measuring(peer, table, row, stream):
    """The block reports its own seconds, which leave out the client's start."""
    before = peer.cpu_seconds()
    yield lambda seconds: table.add(f"{row}, MB/s", peer.name, stream.size_bytes / 1e6 / seconds)
    table.add(f"{row}, brokers' µs a record", peer.name, (peer.cpu_seconds() - before) * 1e6 / stream.count)
