"""Keeps a data directory as this release writes it: python -m tests.disk.released_data NEW.tar.gz

An archive stands for the data that users have, so it is never made again. A new format gets a new one.
"""

import shutil
import sqlite3
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from confluent_kafka import Consumer, Producer, TopicPartition

from mqhost import Cluster
from tests.cli.support import Mqhost
from tests.support.wire import until

NEVER = 2**31 - 1
SETTINGS = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "min.insync.replicas": 2,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    # However old the archive is, nothing in it expires.
    "log.retention.ms": -1,
    "offsets.retention.minutes": NEVER,
    "producer.id.expiration.check.interval.ms": NEVER,
    "transaction.remove.expired.transaction.cleanup.interval.ms": NEVER,
}
CODECS = ("none", "gzip", "snappy", "lz4", "zstd")


def write_records(cluster, mqhost):
    cluster.create_topic("orders", 2, 2, {"max.message.bytes": 5000})
    for codec in CODECS:
        producer = Producer(cluster.client_config() | {"enable.idempotence": True, "compression.type": codec})
        producer.produce("orders", codec * 50, codec, 0, timestamp=1000, headers=[("by", b"alice")])
        assert producer.flush(30) == 0
    mqhost("produce orders -p 1", stdin=b"trimmed\nkept\n")
    mqhost("topic trim orders -p 1 -o 1")

    cluster.create_topic("table", 1, 2, {"cleanup.policy": "compact", "delete.retention.ms": 2**62})
    mqhost("produce table -K : -Z", stdin=b"a:1\nb:1\na:2\nb:\n")
    until(lambda: cluster.run_cleanup("table") or len(cluster.records("table")) == 2)


def commit_offsets(cluster):
    for protocol, offset in (("classic", 2), ("consumer", 3)):
        settings = {"group.id": protocol, "group.protocol": protocol, "enable.auto.commit": False}
        with closing(Consumer(cluster.client_config() | settings)) as consumer:
            consumer.subscribe(["orders"])
            until(lambda: consumer.poll(0.05) or consumer.assignment())
            consumer.commit(offsets=[TopicPartition("orders", 0, offset)], asynchronous=False)


def transact(cluster):
    """Commit one transaction with an offset in it, abort one, and leave one open."""
    cluster.create_topic("payments", 1, 2)
    producer = Producer(cluster.client_config() | {"transactional.id": "payer"})
    producer.init_transactions(30)
    with closing(Consumer(cluster.client_config() | {"group.id": "transacted"})) as consumer:
        for offset, fate in enumerate(("committed", "aborted", "open"), 4):
            producer.begin_transaction()
            producer.produce("payments", fate)
            assert producer.flush(30) == 0
            offsets = [TopicPartition("orders", 0, offset)]
            producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata(), 30)
            if fate != "open":
                (producer.commit_transaction if fate == "committed" else producer.abort_transaction)(30)


def remove_paths(data_dir):
    """A start replaces the one path that is stored, and makes the owner's secret anew."""
    for name in ("output", "security"):
        shutil.rmtree(data_dir / name)
    with closing(sqlite3.connect(data_dir / "metadata.db", isolation_level=None)) as database:
        database.execute("UPDATE nodes SET value = replace(value, ?, 'elsewhere')", [str(data_dir.resolve())])
        database.execute("VACUUM")


def without_owner(entry):
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return entry


def main(archive_path):
    with tempfile.TemporaryDirectory() as directory:
        with Cluster(2, config=SETTINGS, users={"alice": "secret"}, data_dir=directory) as cluster:
            mqhost = Mqhost("--data-dir", directory)
            mqhost("acl create --allow-principal User:alice --operation all --topic * --group *")
            mqhost("acl create --allow-principal User:alice --operation all --transactional-id payer")
            mqhost("acl create --deny-principal User:alice --operation write --topic table")
            write_records(cluster, mqhost)
            commit_offsets(cluster)
            cluster.broker(1).restart()  # So that the logs have several leader epochs.
            cluster.wait_until_healthy()
            transact(cluster)
            cluster.broker(2).kill()  # So that one broker's logs need recovery, and the other's do not.
        remove_paths(Path(directory))
        with tarfile.open(archive_path, "x:gz") as archive:
            archive.add(directory, ".", filter=without_owner)


if __name__ == "__main__":
    main(*sys.argv[1:])
