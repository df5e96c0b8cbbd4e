"""Data that a release wrote opens whole in every later one. Never remake an archive to make this pass."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest
from confluent_kafka import KafkaError, Producer

from mqhost import Cluster, ConfigError, MqhostError
from mqhost.supervisor.directories import FORMAT_VERSION
from tests.disk.released_data import CODECS, DESCRIPTION_FILE, describe
from tests.support.clusters import values, wait_for_equal_replicas
from tests.support.commands import Mqhost
from tests.support.footprint import Footprint
from tests.support.transactions import committed_values

pytestmark = pytest.mark.processes

RELEASES = ["675ac16"]


def unpack(version, directory):
    unpack_archive(f"format-{version}", directory)


def unpack_archive(name, directory):
    with tarfile.open(Path(__file__).with_name(f"{name}.tar.gz")) as archive:
        for entry in archive:
            if entry.isfile():
                (directory / entry.name).parent.mkdir(parents=True, exist_ok=True)
                (directory / entry.name).write_bytes(archive.extractfile(entry).read())


def contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("lost_broker", [1, 2])
@pytest.mark.parametrize(
    "archive",
    [f"format-{version}" for version in range(1, FORMAT_VERSION + 1)]
    + [f"release-{each}" for each in RELEASES],
)
def test_released_data_opens_whole(tmp_path, archive, lost_broker):
    unpack_archive(archive, tmp_path)
    # Or one broker's copy could hide that the other's was misread.
    shutil.rmtree(tmp_path / f"broker-{lost_broker}")
    with Cluster(data_dir=tmp_path) as cluster:
        cluster.wait_until_healthy()
        if archive.startswith("release"):
            assert describe(cluster) == json.loads((tmp_path / DESCRIPTION_FILE).read_text())

        *orders, kept = cluster.records("orders")
        assert [(r.offset, r.timestamp, r.key, r.value, r.headers) for r in orders] == [
            (offset, 1000, codec.encode(), codec.encode() * 50, [("by", b"alice")])
            for offset, codec in enumerate(CODECS)
        ]
        assert (kept.partition, kept.offset, kept.value) == (1, 1, b"kept")
        table = [(record.offset, record.key, record.value) for record in cluster.records("table")]
        assert table == [(2, b"a", b"2"), (3, b"b", None)]

        alice = cluster.client_config() | {"sasl.username": "alice", "sasl.password": "secret"}
        producer, errors = Producer(alice), []
        for topic, value in (("table", b"denied"), ("orders", bytes(6000)), ("orders", b"new")):
            producer.produce(topic, value, b"key", 0, on_delivery=lambda e, _: errors.append(e and e.code()))
            assert producer.flush(30) == 0
        del producer
        assert errors == [KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.MSG_SIZE_TOO_LARGE, None]
        assert len(Mqhost("--data-dir", tmp_path).json("acl list")) == 4

        payer = Producer(alice | {"transactional.id": "payer"})
        payer.init_transactions(30)  # This aborts the open transaction, if its timeout has not.
        payer.begin_transaction()
        payer.produce("payments", b"new")
        payer.commit_transaction(30)
        del payer
        assert committed_values(cluster, "payments") == [b"committed", b"new"]
        for group, offset in (("classic", 2), ("consumer", 3), ("transacted", 4)):
            assert [each.committed_offset for each in cluster.group(group).offsets] == [offset]
        for topic in ("orders", "payments"):
            wait_for_equal_replicas(cluster, topic)
        mishaps = {"log_recovered", "log_set_aside", "log_truncated", "log_damaged", "storage_failed"}
        assert not [event for event in cluster.events() if event.kind in mishaps]


def test_data_of_a_later_format_is_refused_and_left_alone(tmp_path):
    unpack(FORMAT_VERSION, tmp_path)
    (tmp_path / "format.json").write_text(f'{{"format": {FORMAT_VERSION + 1}}}')
    before = contents(tmp_path)
    with pytest.raises(ConfigError, match="Upgrade mqhost"):
        Cluster(data_dir=tmp_path).start()
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "harm",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:9000]),
        lambda path: path.write_bytes(path.read_bytes()[:4096].ljust(path.stat().st_size, b"\0")),
    ],
    ids=["missing", "empty", "cut short", "zeroed"],
)
def test_without_its_metadata_a_cluster_refuses_to_start_and_keeps_its_logs(tmp_path, harm):
    unpack(FORMAT_VERSION, tmp_path)
    harm(tmp_path / "metadata.db")
    before = contents(tmp_path / "broker-1")
    with pytest.raises(MqhostError, match=r"metadata\.db.* Restore"), Cluster(data_dir=tmp_path):
        pass
    assert contents(tmp_path / "broker-1") == before


def test_metadata_copied_without_its_wal_is_refused_until_the_wal_is_back(tmp_path):
    original, copy = tmp_path / "original", tmp_path / "copy"
    unpack(FORMAT_VERSION, original)
    with Cluster(topics=["newer:1:2"], data_dir=original) as cluster:
        cluster.produce("newer", b"kept")
        footprint = Footprint(original)
        footprint.controller.kill()
        footprint.await_exit()
    shutil.copytree(original, copy, ignore=shutil.ignore_patterns("*-wal"))
    before = contents(copy / "broker-1")
    with pytest.raises(MqhostError, match=r"metadata\.db is older than the logs"), Cluster(data_dir=copy):
        pass
    assert contents(copy / "broker-1") == before

    shutil.copy(original / "metadata.db-wal", copy)
    with Cluster(data_dir=copy) as cluster:
        assert values(cluster, "newer") == [b"kept"]


def test_an_old_metadata_db_is_refused_until_the_newer_logs_are_given_up(tmp_path):
    cluster = Cluster(1, topics=["older"], data_dir=tmp_path)
    with cluster:
        cluster.produce("older", b"kept")
    backup = (tmp_path / "metadata.db").read_bytes()
    with cluster:
        cluster.produce("newer", b"given up")
    (tmp_path / "metadata.db").write_bytes(backup)
    with pytest.raises(MqhostError, match=r"delete broker-\*/\.metadata-version"), cluster:
        pass
    assert (tmp_path / "broker-1/newer-0").exists()

    (tmp_path / "broker-1/.metadata-version").unlink()
    with cluster:
        assert values(cluster, "older") == [b"kept"]
    assert not (tmp_path / "broker-1/newer-0").exists()
