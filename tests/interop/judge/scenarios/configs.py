"""Settings of topics, brokers and groups."""

from tests.interop.judge.cases import scenario
from tests.interop.judge.session import BROKER_RESOURCE, GROUP_RESOURCE, TOPIC_RESOURCE, configs
from tests.interop.judge.steps import (
    APPEND,
    DELETE,
    SET,
    SUBTRACT,
    batch,
    change_configs,
    describe_configs,
    produce,
    replace_configs,
)

BROKER_LOGGER_RESOURCE, CLIENT_METRICS_RESOURCE = 8, 16


@scenario
def all_of_a_topics_settings(s):
    topic = s.topic(retention_ms=1000, cleanup_policy="compact, delete", min_cleanable_dirty_ratio="0.00001")
    describe_configs(s, topic.name, include_synonyms=True, include_documentation=True)


@scenario
def some_of_a_topics_settings(s):
    topic = s.topic(internal_segment_bytes=5000)
    describe_configs(s, topic.name, "retention.ms", "no.such", "retention.ms", "internal.segment.bytes")
    resource = {"resource_type": TOPIC_RESOURCE, "resource_name": topic.name}
    s.ask("DescribeConfigs", resources=[resource | {"configuration_keys": []}])
    s.ask("DescribeConfigs", resources=[resource | {"configuration_keys": ["segment.ms"]}] * 2)


@scenario(once=True)
def settings_of_internal_topics(s):
    describe_configs(s, "__consumer_offsets")
    describe_configs(s, "__transaction_state")


@scenario
def settings_of_things_that_are_not_there(s):
    for name in (s.name("missing"), "bad name!", ""):
        describe_configs(s, name)
        change_configs(s, name, (SET, "retention.ms", "1"))
        replace_configs(s, name, {"retention.ms": 1})
    for kind in (0, 1, 99):
        describe_configs(s, "1", kind=kind)
        change_configs(s, "1", (SET, "retention.ms", "1"), kind=kind)
        replace_configs(s, "1", {"retention.ms": 1}, kind=kind)


@scenario
def setting_and_deleting(s):
    topic = s.topic(retention_ms=10**9)
    change_configs(s, topic.name, (SET, "max.message.bytes", " 10 "), (DELETE, "retention.ms", None))
    change_configs(s, topic.name, (SET, "segment.ms", "1000"), validate_only=True)
    change_configs(s, topic.name, (DELETE, "flush.ms", None))
    change_configs(s, topic.name, (DELETE, "no.such", None))
    change_configs(s, topic.name)
    describe_configs(s, topic.name, "max.message.bytes", "retention.ms", "segment.ms", include_synonyms=True)
    produce(s, topic, batch(s))


@scenario
def appending_and_subtracting(s):
    topic = s.topic()
    for how, value in [
        (APPEND, "compact"),
        (APPEND, "compact"),
        (SUBTRACT, "delete,x"),
        (SUBTRACT, "compact"),
    ]:
        change_configs(s, topic.name, (how, "cleanup.policy", value))
        describe_configs(s, topic.name, "cleanup.policy")
    change_configs(s, topic.name, (APPEND, "cleanup.policy", "shred"))
    change_configs(s, topic.name, (APPEND, "retention.ms", "1"))
    change_configs(s, topic.name, (SUBTRACT, "no.such", "1"))


@scenario
def changes_that_are_refused_whole(s):
    topic = s.topic()
    for change in [
        (SET, "no.such", "1"),
        (SET, "flush.ms", None),
        (9, "flush.ms", "1"),
        (SET, "segment.ms", "2"),
    ]:
        change_configs(s, topic.name, (SET, "segment.ms", "1000"), change)
    resource = {
        "resource_type": TOPIC_RESOURCE,
        "resource_name": topic.name,
        "configs": configs({"flush.ms": 1}),
    }
    s.ask("IncrementalAlterConfigs", resources=[resource] * 2)
    s.ask("AlterConfigs", resources=[resource | {"configs": resource["configs"] * 2}])
    describe_configs(s, topic.name, "segment.ms", "flush.ms")


@scenario(once=True)
def values_at_the_edge_of_their_type(s):
    values = {
        "retention.ms": ["", "-2", "+5", "1_000", "1e3", "1.0", "0x10", str(2**63 - 1), str(2**63)],
        "max.message.bytes": ["0", "-1", str(2**31)],
        "min.cleanable.dirty.ratio": ["1", ".5", "1e-2", "1.1", "inf", "0,5"],
        "unclean.leader.election.enable": ["TRUE", " false ", "yes", "1"],
        "cleanup.policy": ["", "delete,delete", "Delete", "delete,"],
        "compression.type": ["none", "GZIP", " gzip"],
        "compression.gzip.level": ["0", "10"],
        "message.timestamp.type": ["logappendtime"],
        "segment.index.bytes": ["3", "4"],
    }
    topic = s.topic()
    for key, texts in values.items():
        for text in texts:
            reply = change_configs(s, topic.name, (SET, key, text), validate_only=True, noted=False)
            s.note(f"{key}={text}", {"error_code": reply.responses[0].error_code})


@scenario
def replacing_all_settings(s):
    topic = s.topic(retention_ms=10**9, segment_ms=1000)
    for settings, validate_only in [
        ({"segment.ms": 2000}, False),
        ({"segment.ms": 3000}, True),
        ({"no.such": 1}, False),
        ({"segment.ms": None}, False),
        ({}, False),
    ]:
        replace_configs(s, topic.name, settings, validate_only=validate_only)
        describe_configs(s, topic.name, "retention.ms", "segment.ms")


@scenario
def settings_that_clients_read_from_a_broker(s):
    keys = ["auto.create.topics.enable", "num.partitions", "default.replication.factor", "message.max.bytes"]
    keys += ["log.retention.ms", "log.retention.hours", "log.cleanup.policy", "min.insync.replicas"]
    keys += ["transaction.max.timeout.ms", "offsets.retention.minutes", "delete.topic.enable", "node.id"]
    describe_configs(s, "1", *keys, kind=BROKER_RESOURCE, include_synonyms=True)
    describe_configs(s, "", kind=BROKER_RESOURCE, include_synonyms=True)


@scenario
def settings_of_the_wrong_broker(s):
    for name in ("2", "9", "one", "-1"):
        describe_configs(s, name, "num.partitions", kind=BROKER_RESOURCE)
        change = (SET, "log.retention.bytes", "1000000")
        change_configs(s, name, change, kind=BROKER_RESOURCE, validate_only=True)


@scenario
def a_topic_inherits_from_the_broker_then_the_cluster(s):
    topic, key = s.topic(), "log.retention.bytes"
    for name, how, value in [
        ("", SET, "7000000"),
        ("1", SET, "8000000"),
        ("", DELETE, None),
        ("1", DELETE, None),
    ]:
        change_configs(s, name, (how, key, value), kind=BROKER_RESOURCE)
        describe_configs(s, name, key, kind=BROKER_RESOURCE, include_synonyms=True)
        for broker_id in (1, 2):
            describe_configs(s, topic.name, "retention.bytes", include_synonyms=True, to=broker_id)


@scenario
def settings_that_have_a_form_for_each_unit(s):
    topic = s.topic()
    keys = ["log.retention.ms", "log.retention.minutes", "log.roll.ms", "log.flush.interval.ms"]
    for how, value in [(SET, str(10**9)), (DELETE, None)]:
        change_configs(
            s, "", *[(how, key, value) for key in keys if key.endswith("ms")], kind=BROKER_RESOURCE
        )
        describe_configs(s, "1", *keys, kind=BROKER_RESOURCE, include_synonyms=True)
        describe_configs(s, topic.name, "retention.ms", "segment.ms", "flush.ms", include_synonyms=True)


@scenario
def broker_settings_that_cannot_be_changed(s):
    for name in ("", "1"):
        for key, value in [
            ("delete.topic.enable", "false"),
            ("log.retention.ms", "x"),
            ("log.retention.hours", "1"),
        ]:
            change_configs(s, name, (SET, key, value), kind=BROKER_RESOURCE, validate_only=True)
            replace_configs(s, name, {key: value}, kind=BROKER_RESOURCE, validate_only=True)


@scenario(once=True)
def settings_that_no_app_can_observe(s):
    topic = s.topic()
    for key, value in [
        ("preallocate", "true"),
        ("local.retention.ms", "5"),
        ("local.retention.bytes", "-3"),
        ("remote.storage.enable", "true"),
        ("leader.replication.throttled.replicas", "0:1,1:2"),
        ("follower.replication.throttled.replicas", "0:1,*"),
        ("message.format.version", "2.8"),
    ]:
        change_configs(s, topic.name, (SET, key, value))
        describe_configs(s, topic.name, key, include_synonyms=True)
    for key, value in [("num.io.threads", "9"), ("num.io.threads", "0"), ("log.dirs", "/elsewhere")]:
        change_configs(s, "", (SET, key, value), kind=BROKER_RESOURCE, validate_only=True)


@scenario(once=True)
def settings_that_would_do_nothing(s):
    change_configs(s, "", (SET, "no.such", "1"), kind=BROKER_RESOURCE, validate_only=True)
    describe_configs(s, "1", "num.io.threads", kind=BROKER_RESOURCE)
    describe_configs(s, "1", "root", kind=BROKER_LOGGER_RESOURCE)
    describe_configs(s, "metrics", "interval.ms", kind=CLIENT_METRICS_RESOURCE)


@scenario
def settings_of_a_group(s):
    group, key = s.name("group"), "consumer.session.timeout.ms"
    describe_configs(
        s, group, key, "consumer.heartbeat.interval.ms", kind=GROUP_RESOURCE, include_synonyms=True
    )
    for change in [(key, "50000"), (key, "100"), (key, "99999999"), (key, "x"), ("no.such", "1")]:
        change_configs(s, group, (SET, *change), kind=GROUP_RESOURCE)
    describe_configs(s, group, key, kind=GROUP_RESOURCE, include_synonyms=True)
    describe_configs(s, "", kind=GROUP_RESOURCE)
    change_configs(s, "", (SET, key, "50000"), kind=GROUP_RESOURCE)


@scenario
def listing_what_has_settings(s):
    s.topic()
    change_configs(s, s.name("group"), (SET, "consumer.session.timeout.ms", "50000"), kind=GROUP_RESOURCE)
    for kinds in ([TOPIC_RESOURCE], [BROKER_RESOURCE, GROUP_RESOURCE], [CLIENT_METRICS_RESOURCE], [99], []):
        s.ask("ListConfigResources", resource_types=kinds)
