"""UpdateFeatures and AlterReplicaLogDirs."""

from contextlib import contextmanager

from tests.interop.judge.cases import scenario
from tests.interop.judge.scenarios.logins import SOFTWARE

UPGRADE, SAFE_DOWNGRADE, UNSAFE_DOWNGRADE = 1, 2, 3


def update(s, levels, kind=UPGRADE, **arguments):
    how = {"upgrade_type": kind, "allow_downgrade": kind != UPGRADE}
    updates = [{"feature": name, "max_version_level": level} | how for name, level in levels.items()]
    s.ask("UpdateFeatures", feature_updates=updates, **arguments)
    if s.stage.is_kafka:
        s.let_metadata_spread()


def note_levels(s):
    reply = s.arrange("ApiVersions", **SOFTWARE)
    s.note("levels", {each.name: each.max_version_level for each in reply.finalized_features})


@contextmanager
def lowered(s, name, level, newest):
    update(s, {name: level}, SAFE_DOWNGRADE)
    update(s, {name: level}, SAFE_DOWNGRADE, version=1)  # Version 0 can lower nothing.
    try:
        note_levels(s)
        yield
    finally:
        update(s, {name: newest})


@scenario(secured=True)
def updates_that_change_nothing(s):
    for levels in ({}, {"group.version": 1, "metadata.version": 33}, {"unknown": 0}, {"kraft.version": 0}):
        update(s, levels)
    for name, level in [("group.version", 0), ("group.version", 2), ("unknown", 1), ("metadata.version", 99)]:
        update(s, {name: level})
    for levels in ({"group.version": -1}, {"metadata.version": 32}, {"group.version": 0, "unknown": 1}):
        update(s, levels, UNSAFE_DOWNGRADE)
    update(s, {"group.version": 1}, user="alice")
    note_levels(s)


@scenario(secured=True, once=True)
def validating(s):
    update(s, {"group.version": 1}, kind=0)
    update(s, {"group.version": 0}, SAFE_DOWNGRADE, validate_only=True)
    update(s, {"eligible.leader.replicas.version": 0}, SAFE_DOWNGRADE, validate_only=True)
    note_levels(s)


@scenario(secured=True)
def without_the_consumer_protocol(s):
    with lowered(s, "group.version", 0, 1):
        update(s, {"group.version": 1}, SAFE_DOWNGRADE)
        s.ask("ConsumerGroupHeartbeat", group_id=s.name("group"), member_id="one")
        s.ask("ConsumerGroupDescribe", group_ids=[s.name("group")])


@scenario(secured=True, once=True)
def without_share_groups(s):
    group = {"group_id": s.name("group")}
    with lowered(s, "share.version", 0, 2):
        for api in ("ShareGroupHeartbeat", "ShareFetch", "ShareAcknowledge"):
            s.ask(api, member_id="one", **group)
        s.ask("ShareGroupDescribe", group_ids=[s.name("group")])
        s.ask("DescribeShareGroupOffsets", groups=[group])
        s.ask("AlterShareGroupOffsets", **group)
        s.ask("DeleteShareGroupOffsets", **group)


@scenario(secured=True, once=True)
def without_streams_groups(s):
    with lowered(s, "streams.version", 0, 1):
        s.ask("StreamsGroupHeartbeat", group_id=s.name("group"), member_id="one")
        s.ask("StreamsGroupDescribe", group_ids=[s.name("group")])


@scenario(secured=True, once=True)
def older_transactions(s):
    for level in (1, 0):
        with lowered(s, "transaction.version", level, 2):
            topic, fields = s.topic(f"topic{level}"), {"transactional_id": s.name(f"shop{level}")}
            producer = s.ask("InitProducerId", transaction_timeout_ms=60_000, **fields)
            identity = {"producer_id": producer.producer_id, "producer_epoch": producer.producer_epoch}
            added = fields | identity | {"topics": [{"name": topic.name, "partitions": [0]}]}
            s.ask("AddPartitionsToTxn", version=3, **{f"v3_and_below_{k}": v for k, v in added.items()})
            s.ask("EndTxn", version=4, committed=True, **fields | identity)
            s.ask("InitProducerId", transaction_timeout_ms=60_000, **fields)


@scenario
def moving_replicas_between_log_directories(s):
    topic = s.topic(replicas=[[1], [2]])
    own = s.arrange("DescribeLogDirs", topics=[]).results[0].log_dir
    topics = [{"name": topic.name, "partitions": [0, 1, 2]}, {"name": s.name("missing"), "partitions": [0]}]
    for path in (own, own + "/", "/elsewhere", ""):
        s.ask("AlterReplicaLogDirs", dirs=[{"path": path, "topics": topics}])
    s.ask("AlterReplicaLogDirs", dirs=[{"path": own, "topics": [{"name": topic.name}]}])
    s.ask("AlterReplicaLogDirs", dirs=[])


@scenario(secured=True)
def moving_a_replica_without_the_right(s):
    topics = [{"name": s.topic().name, "partitions": [0]}]
    s.ask("AlterReplicaLogDirs", dirs=[{"path": "/elsewhere", "topics": topics}], user="alice")
