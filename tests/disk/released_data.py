"""Keeps a data directory as this release writes it: python -m tests.disk.released_data NEW.tar.gz

An archive stands for the data that users have, so it is never made again. Each release gets a new one. Beside
the data, it holds what that release told a Kafka client about the data, for later releases to match.
"""

import json
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from confluent_kafka import Consumer, ConsumerGroupTopicPartitions, Producer, TopicCollection, TopicPartition
from confluent_kafka.admin import (
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ConfigSource,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from mqhost import Cluster
from tests.support.commands import Mqhost
from tools.waiting import until

NEVER = 2**31 - 1
USERS = {"alice": "secret", "root": "all"}
SETTINGS = {
    "super.users": "User:root",
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "min.insync.replicas": 2,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    # However old the archive is, nothing in it expires.
    "log.retention.ms": -1,
    "group.consumer.max.session.timeout.ms": 1_800_000,
    "group.consumer.session.timeout.ms": 1_800_000,
    "offsets.retention.minutes": NEVER,
    "producer.id.expiration.check.interval.ms": NEVER,
    "transaction.remove.expired.transaction.cleanup.interval.ms": NEVER,
}
CODECS = ("none", "gzip", "snappy", "lz4", "zstd")
DESCRIPTION_FILE = "description.json"
_MEMBER = """
import json, sys
from confluent_kafka import Consumer
consumer = Consumer(json.loads(sys.argv[1]))
consumer.subscribe(["history"])
while True:
    consumer.poll(1)
"""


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


def write_many_segments(cluster):
    """Rolled segments with indexes, and a compacted log with gaps inside its segments."""
    for topic, policy in (("history", "delete"), ("latest", "compact")):
        cluster.create_topic(topic, 1, 2, {"cleanup.policy": policy, "index.interval.bytes": 100})
        for number in range(18):
            cluster.produce(topic, f"value {number}", key=f"key {number if number % 3 else 0}")
            if number in (5, 11):
                cluster.run_cleanup(topic)


def super_user(cluster):
    return AdminClient(cluster.client_config() | {"sasl.username": "root", "sasl.password": USERS["root"]})


def administer(cluster):
    """Change what only a Kafka client can: brokers' settings while they run, and a user's credentials."""
    admin = super_user(cluster)
    for broker, name in (("1", "log.cleaner.backoff.ms"), ("2", "message.max.bytes")):
        entry = ConfigEntry(name, "654321", incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource(ResourceType.BROKER, broker, incremental_configs=[entry])
        admin.incremental_alter_configs([resource])[resource].result(30)
    bob = UserScramCredentialUpsertion("bob", ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 5000), b"his")
    admin.alter_user_scram_credentials([bob])["bob"].result(30)


@contextmanager
def members_that_never_leave(cluster):
    classic = {"group.id": "busy-classic", "session.timeout.ms": 1_800_000, "max.poll.interval.ms": 1_800_000}
    modern = {"group.id": "busy-consumer", "group.protocol": "consumer"}
    common = cluster.client_config() | {"group.instance.id": "desk-1", "enable.auto.commit": False}
    processes = [
        subprocess.Popen([sys.executable, "-c", _MEMBER, json.dumps(common | each)])
        for each in (classic, modern)
    ]
    try:
        until(
            lambda: (
                sum(
                    bool(group["members"]) and group["state"] == "STABLE"
                    for group in describe(cluster)["groups"].values()
                )
                == 2
            )
        )
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def describe(cluster):
    """All that a client can learn of what the cluster stores, as JSON would give it back."""
    admin = super_user(cluster)

    def own_settings(kind, name):
        (reply,) = admin.describe_configs([ConfigResource(kind, name)]).values()
        entries = reply.result(30).values()
        if kind == ResourceType.TOPIC:  # What a topic inherits depends on which broker is asked.
            return {e.name: e.value for e in entries if e.source == ConfigSource.DYNAMIC_TOPIC_CONFIG.value}
        changed = ConfigSource.DYNAMIC_BROKER_CONFIG.value
        return {e.name: e.value for e in entries if e.source == changed or e.name in SETTINGS}

    def describe_topic(name, topic):
        (reply,) = admin.describe_topics(TopicCollection([name])).values()
        # Groups and transactions go on writing to the internal topics, and a timeout ends the open payment.
        records = [] if name.startswith("__") or name == "payments" else cluster.records(name)
        return {
            "id": str(reply.result(30).topic_id),
            "replicas": [topic.partitions[index].replicas for index in sorted(topic.partitions)],
            "settings": own_settings(ResourceType.TOPIC, name),
            "records": sorted(repr((r.partition, r.offset, r.timestamp, r.key, r.value)) for r in records),
        }

    def describe_group(name):
        group = admin.describe_consumer_groups([name])[name].result(30)
        offsets = admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(name)])[name].result(30)
        return {
            "type": group.type.name,
            "state": group.state.name,
            "members": [
                [
                    m.member_id,
                    m.group_instance_id,
                    [[p.topic, p.partition] for p in m.assignment.topic_partitions],
                ]
                for m in group.members
            ],
            "offsets": sorted([p.topic, p.partition, p.offset] for p in offsets.topic_partitions),
        }

    metadata = admin.list_topics(timeout=30)
    every_acl = AclBindingFilter(
        ResourceType.ANY, None, ResourcePatternType.ANY, None, None, AclOperation.ANY, AclPermissionType.ANY
    )
    return {
        "cluster_id": metadata.cluster_id,
        "brokers": {str(each): own_settings(ResourceType.BROKER, str(each)) for each in metadata.brokers},
        "topics": {name: describe_topic(name, topic) for name, topic in metadata.topics.items()},
        "groups": {
            g.group_id: describe_group(g.group_id) for g in admin.list_consumer_groups().result(30).valid
        },
        "acls": sorted(
            [
                a.restype.name,
                a.name,
                a.resource_pattern_type.name,
                a.principal,
                a.host,
                a.operation.name,
                a.permission_type.name,
            ]
            for a in admin.describe_acls(every_acl).result(30)
        ),
        "users": {
            name: sorted([each.mechanism.name, each.iterations] for each in user.scram_credential_infos)
            for name, user in admin.describe_user_scram_credentials().result(30).items()
        },
    }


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
        with Cluster(2, config=SETTINGS, users=USERS, data_dir=directory) as cluster:
            mqhost = Mqhost("--data-dir", directory)
            mqhost("acl create --allow-principal User:alice --operation all --topic * --group *")
            mqhost("acl create --allow-principal User:alice --operation all --transactional-id payer")
            mqhost("acl create --deny-principal User:alice --operation write --topic table")
            write_records(cluster, mqhost)
            write_many_segments(cluster)
            administer(cluster)
            commit_offsets(cluster)
            cluster.run_cleanup("__consumer_offsets")
            cluster.broker(1).restart()  # So that the logs have several leader epochs.
            cluster.wait_until_healthy()
            transact(cluster)
            with members_that_never_leave(cluster):
                description = describe(cluster)
            cluster.broker(2).kill()  # So that one broker's logs need recovery, and the other's do not.
        remove_paths(Path(directory))
        Path(directory, DESCRIPTION_FILE).write_text(json.dumps(description, indent=1))
        with tarfile.open(archive_path, "x:gz") as archive:
            archive.add(directory, ".", filter=without_owner)


if __name__ == "__main__":
    main(*sys.argv[1:])
