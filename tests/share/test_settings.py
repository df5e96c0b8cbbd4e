import pytest

from mqhost.config.broker import BrokerConfig
from mqhost.config.checks import check_group_settings
from mqhost.config.group import reset_duration_ms
from mqhost.config.kinds import sort_settings
from mqhost.errors import ConfigError
from mqhost.protocol.api_error import ApiError
from mqhost.share.sessions import ShareSessions

BOUNDS = {
    "share.session.timeout.ms": {
        "group.share.min.session.timeout.ms": 9000,
        "group.share.session.timeout.ms": 9500,
        "group.share.max.session.timeout.ms": 10_000,
    },
    "share.heartbeat.interval.ms": {
        "group.share.min.heartbeat.interval.ms": 10,
        "group.share.heartbeat.interval.ms": 20,
        "group.share.max.heartbeat.interval.ms": 30,
    },
    "share.assignment.interval.ms": {
        "group.share.min.assignment.interval.ms": 10,
        "group.share.assignment.interval.ms": 20,
        "group.share.max.assignment.interval.ms": 30,
    },
    "share.record.lock.duration.ms": {
        "group.share.min.record.lock.duration.ms": 2000,
        "group.share.record.lock.duration.ms": 3000,
        "group.share.max.record.lock.duration.ms": 90_000,
    },
    "share.delivery.count.limit": {
        "group.share.min.delivery.count.limit": 3,
        "group.share.delivery.count.limit": 4,
        "group.share.max.delivery.count.limit": 20,
    },
    "share.partition.max.record.locks": {
        "group.share.min.partition.max.record.locks": 200,
        "group.share.partition.max.record.locks": 300,
        "group.share.max.partition.max.record.locks": 9000,
    },
}


@pytest.mark.parametrize("name", BOUNDS)
def test_a_group_takes_the_brokers_value_and_keeps_within_its_bounds(name):
    given = {broker_name: str(value) for broker_name, value in BOUNDS[name].items()}
    assert sort_settings(given).obeyed == given
    broker, attribute = BrokerConfig.resolve(given), name.replace(".", "_")
    lowest, default, highest = BOUNDS[name].values()
    assert getattr(broker.group_config(), attribute) == default
    for bound, beyond in [(lowest, lowest - 1), (highest, highest + 1)]:
        check_group_settings({name: str(bound)}, broker)
        with pytest.raises(ConfigError, match=f"use {lowest} to {highest}"):
            check_group_settings({name: str(beyond)}, broker)
        assert getattr(broker.group_config({name: str(beyond)}), attribute) == bound


def test_durations_are_read_as_java_reads_them():
    durations = {"PT2H": 7_200_000, "p1dt1m": 86_460_000, "PT0.25S": 250}
    assert {text: reset_duration_ms(f"by_duration:{text}") for text in durations} == durations
    for strategy in ["none", "by_duration", "by_duration:P", "by_duration:PT", "by_duration:-PT1H", "x:PT1H"]:
        with pytest.raises(ConfigError, match="by_duration:PT2H"):
            check_group_settings({"share.auto.offset.reset": strategy}, BrokerConfig.resolve())


def test_a_full_cache_of_sessions_evicts_nobody():
    sessions = ShareSessions()
    limit = BrokerConfig.resolve({"group.share.max.share.sessions": "1"}).group_share_max_share_sessions
    first = sessions.open("g", "a", None, limit)
    with pytest.raises(ApiError, match="1 share sessions"):
        sessions.open("g", "b", None, limit)
    assert first.is_open
    assert sessions.open("g", "a", None, limit).is_open and not first.is_open
