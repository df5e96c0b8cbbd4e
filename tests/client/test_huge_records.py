"""mqhost's own readers read whatever a broker stored, or say why not."""

import pytest

from mqhost import Cluster, MqhostError, faults
from mqhost.client.positions import START
from mqhost.client.records import NewRecord
from mqhost.client.writer import Writer, write_records
from mqhost.tui.tail import Query, Tail
from tests.support.commands import Mqhost
from tools.waiting import until

pytestmark = pytest.mark.processes

SIZE_BYTES = 101_000_000  # Just past what librdkafka takes by default.


@pytest.fixture(scope="module")
def cluster():
    with Cluster(1, topics=["huge:1", "dense:1", "small:1"], config={"message.max.bytes": 2**27}) as started:
        yield started


@pytest.fixture
def mqhost(cluster):
    return Mqhost("--data-dir", cluster.data_dir)


def test_every_reader_gets_a_record_that_nearly_fills_a_request(cluster, mqhost):
    cluster.produce("huge", bytes(SIZE_BYTES))
    assert mqhost("consume huge -e -f %S").out == b"%d" % SIZE_BYTES
    assert [len(record.value) for record in cluster.records("huge")] == [SIZE_BYTES]
    tail = Tail(Query("huge", (0,), START, ""), cluster.client_config, lambda: None)
    try:
        assert [held.size_bytes for held in until(lambda: tail.records)] == [SIZE_BYTES]
    finally:
        tail.close(10)


def test_a_record_that_is_huge_only_once_decompressed_is_read_and_exported(cluster, mqhost):
    settings = cluster.client_config() | {"compression.type": "zstd"}
    write_records(settings, "dense", [NewRecord(bytes(SIZE_BYTES))])
    with Cluster(1) as target:
        mqhost("export --topic dense --to", target.bootstrap_servers)
        assert [len(record.value) for record in target.records("dense")] == [SIZE_BYTES]


def test_a_record_larger_than_the_writers_queue_is_written_between_small_ones():
    roomy = {"message.max.bytes": 2**28, "socket.request.max.bytes": 2**28}
    records = [NewRecord(b"before"), NewRecord(bytes(2**27 + 1024)), NewRecord(b"after")]
    with Cluster(1, topics=["vast:1"], config=roomy) as cluster:
        assert write_records(cluster.client_config(), "vast", records) == {0: 2}


def test_a_writer_names_the_limit_that_a_record_passes(cluster):
    settings = cluster.client_config()
    with pytest.raises(MqhostError, match=r"this client's queue\.buffering\.max\.kbytes"):
        write_records(settings | {"queue.buffering.max.kbytes": 1}, "small", [NewRecord(bytes(2000))])
    with (
        pytest.raises(MqhostError, match=r"socket\.request\.max\.bytes"),
        Writer(settings, "small", timeout_seconds=1) as writer,
    ):
        writer.write(NewRecord(bytes(2**27 + 1024)))


def test_a_reader_that_is_told_to_take_less_says_so(cluster, mqhost):
    cluster.produce("small", bytes(50_000))
    limits = "-X receive.message.max.bytes=10000 -X fetch.max.bytes=2000 -X message.max.bytes=1000"
    assert "Raise this client's receive.message.max.bytes" in mqhost.refusal(f"consume small {limits}")


def test_consume_says_when_its_group_keeps_it_waiting(cluster, mqhost, monkeypatch):
    monkeypatch.setattr("mqhost.cli.consume._USUAL_JOIN_SECONDS", 0)
    with cluster.inject(faults.Delay(api="JoinGroup", seconds=0.4)):
        result = mqhost("consume small -e -g slow -X client.id=app")
    assert result.err.count("Still waiting to join group 'slow'") == 1
