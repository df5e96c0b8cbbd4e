"""Reading, checking, layering and changing settings."""

import pytest

from mqhost.config.alter import Edit, EditKind, edit_broker, edit_topic
from mqhost.config.broker import BROKER_SETTINGS, BrokerConfig, Source
from mqhost.config.checks import check_group_settings
from mqhost.config.cluster import ClusterSpec, TopicSpec, parse_user
from mqhost.config.describe import describe_topic
from mqhost.config.setting import setting_text
from mqhost.config.topic import TopicConfig
from mqhost.errors import ConfigError
from mqhost.protocol.api_error import ApiError


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("num.partition", "1", "Did you mean 'num.partitions'?"),
        ("retention.ms", "1", "use log.retention.ms for all topics"),
        ("num.network.threads", "0", "use at least 1"),
        ("controller.quorum.voters", "kafka:9093", "write ID@HOST:PORT"),
        ("ssl.keystore.key", "x", "PEM files"),
        ("broker.id", "7", "numbers its brokers from 1"),
        ("listener.name.inside.ssl.client.auth", "none", "one value for all its listeners"),
        ("max.connections.per.ip", "0", "nobody could connect"),
        ("max.connections.per.ip.overrides", "a:1,b", "write HOST:COUNT"),
        ("ssl.keystore.type", "JKS", "choose from PEM"),
        ("log.preallocate", "yes", "use true or false"),
        ("num.partitions", "", "use a whole number"),
        ("num.partitions", "1_000", "use a whole number"),
        ("num.partitions", "0", "use at least 1"),
        ("num.partitions", "9" * 5000, "no larger than 2147483647"),
        ("delete.topic.enable", "yes", "use true or false"),
        ("log.cleaner.min.cleanable.ratio", "nan", "use at least 0"),
        ("log.cleanup.policy", "compact,shred", "choose from compact, delete"),
        ("default.replication.factor", "4", "start 4 brokers"),
        ("group.min.session.timeout.ms", "2000000", "is above group.max.session.timeout.ms"),
        ("broker.heartbeat.interval.ms", "3000", "must be below broker.session.timeout.ms"),
        ("sasl.enabled.mechanisms", "", "name at least one"),
        ("x\x1b[2J", "1", r"'x\x1b[2J'"),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_a_bad_setting_is_refused_in_one_short_line(name, text, words):
    with pytest.raises(ConfigError) as refusal:
        ClusterSpec(config={name: text}).check()
    message = str(refusal.value)
    assert words in message
    assert message.isprintable()
    assert len(message) < 250


@pytest.mark.parametrize("timings", ["fast", "kafka"])
def test_every_default_passes_the_checks_when_it_is_written_out(timings):
    defaults = {name: each.default_for(brokers=3, timings=timings) for name, each in BROKER_SETTINGS.items()}
    written = {name: setting_text(value) for name, value in defaults.items() if value is not None}
    ClusterSpec(config=written, timings=timings).check()
    assert BrokerConfig.resolve(written).values() == BrokerConfig.resolve(timings=timings).values()


def test_the_strongest_layer_wins_and_units_are_converted():
    def retention(topic=None, **layers):
        described = describe_topic(BrokerConfig.resolve(**layers), topic or {})
        return next((each.value, each.source) for each in described if each.name == "retention.ms")

    layers = {"static": {"log.retention.hours": "2"}}
    assert retention() == ("604800000", Source.DEFAULT)
    # Kafka gives the source as the default unless log.retention.ms itself is set.
    assert retention(static={"log.retention.hours": "-1"}) == ("-1", Source.DEFAULT)
    assert retention(**layers) == ("7200000", Source.DEFAULT)
    layers["static"]["log.retention.minutes"] = "1"
    assert retention(**layers) == ("60000", Source.DEFAULT)
    layers["cluster_dynamic"] = {"log.retention.ms": "3"}
    assert retention(**layers) == ("3", Source.CLUSTER_DYNAMIC)
    layers["broker_dynamic"] = {"log.retention.ms": "4"}
    assert retention(**layers) == ("4", Source.BROKER_DYNAMIC)
    assert retention({"retention.ms": "5"}, **layers) == ("5", Source.TOPIC)


@pytest.mark.parametrize(("value", "text"), [(0.5, "0.5"), (0.00001, "1.0E-5"), (0.000123, "1.23E-4")])
def test_fractions_are_written_as_java_writes_them(value, text):
    assert setting_text(value) == text
    assert TopicConfig.min_cleanable_dirty_ratio.parse(text) == value


def test_a_list_is_edited_from_its_default():
    broker = BrokerConfig.resolve()
    both = edit_topic({}, [Edit("cleanup.policy", EditKind.APPEND, "compact")], broker)
    assert both == {"cleanup.policy": "delete,compact"}
    assert edit_topic(both, [Edit("cleanup.policy", EditKind.SUBTRACT, "delete")], broker) == {
        "cleanup.policy": "compact"
    }


def test_a_setting_that_is_read_at_the_start_cannot_change_by_the_api():
    with pytest.raises(ApiError, match="cannot change while the cluster runs"):
        edit_broker(
            {}, [Edit("super.users", EditKind.SET, "User:me")], BrokerConfig.resolve(), whole_cluster=True
        )


@pytest.mark.parametrize(
    ("name", "bounds"),
    [
        (
            "consumer.session.timeout.ms",
            {
                "group.consumer.min.session.timeout.ms": 40_000,
                "group.consumer.max.session.timeout.ms": 50_000,
            },
        ),
        (
            "consumer.heartbeat.interval.ms",
            {"group.consumer.min.heartbeat.interval.ms": 10, "group.consumer.max.heartbeat.interval.ms": 900},
        ),
        (
            "consumer.assignment.interval.ms",
            {"group.consumer.min.assignment.interval.ms": 5, "group.consumer.max.assignment.interval.ms": 9},
        ),
    ],
)
def test_a_group_stays_within_the_brokers_bounds(name, bounds):
    broker = BrokerConfig.resolve({bound: str(value) for bound, value in bounds.items()})
    lowest, highest = bounds.values()
    for value in (lowest, highest):
        check_group_settings({name: str(value)}, broker)
    for value in (lowest - 1, highest + 1):
        with pytest.raises(ConfigError, match=f"use {lowest} to {highest}"):
            check_group_settings({name: str(value)}, broker)


def test_descriptions_merge_by_name_and_hide_passwords():
    file = ClusterSpec(5, topics=(TopicSpec("a", 6, config={"retention.ms": "1"}),), users={"ann": "sesame"})
    merged = file.overlay(ClusterSpec(port=0, topics=(TopicSpec.parse("a::2"),), users={"bob": "sesame"}))
    assert (merged.brokers, merged.port, list(merged.users)) == (5, 0, ["ann", "bob"])
    assert merged.topics == (TopicSpec("a", 6, 2, {"retention.ms": "1"}),)
    assert "sesame" not in repr(merged)


def test_a_password_may_hold_colons_or_come_from_the_environment():
    assert parse_user("ann:a:b", {}) == ("ann", "a:b")
    assert parse_user("shop-api", {"MQHOST_PASSWORD_SHOP_API": "x"}) == ("shop-api", "x")
    with pytest.raises(ConfigError, match="MQHOST_PASSWORD_ANN"):
        parse_user("ann:", {})
