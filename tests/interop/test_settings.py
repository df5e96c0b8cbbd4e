"""mqhost's list of settings, held against the one in Kafka's jars."""

import re
from pathlib import Path
from typing import NamedTuple

import pytest

from mqhost.config.broker import BROKER_SETTINGS
from mqhost.config.kafka_settings import NOT_OBEYED, OLDER, OLDER_FOR_TOPICS, REASSIGNMENT_THROTTLES
from mqhost.config.kinds import sort_settings, sort_topic_settings
from mqhost.config.topic import TopicConfig
from mqhost.errors import ConfigError
from tools.reference_kafka import jars, java_command, run_checked

SOURCE = Path(__file__).parent / "drivers/java/ListSettings.java"
# Kafka's authorizer reads the first two, apart from the broker's list. The others are mqhost's own.
NOT_IN_KAFKAS_LIST = {
    *("super.users", "allow.everyone.if.no.acl.found"),
    *("replica.lag.max.messages", "internal.log.segment.bytes"),
    *(name for name in BROKER_SETTINGS if name.startswith("sasl.oauthbearer.unsecured.")),
}
OLDER_AND_OBSERVABLE = {
    *("port", "host.name", "advertised.port", "advertised.host.name"),
    *("quota.consumer.default", "quota.producer.default", "group.share.enable", "group.share.max.groups"),
}
TEXTS = ["", "x", "true", "0.25", "1.5", "broker", "SSL", "es256", "*", "0:1,1:2", "host:9093", "1@host:9093"]


class InKafka(NamedTuple):
    type: str
    default: str
    validator: str
    accepts: dict[str, bool]


def list_settings(values=(), jar_directory=None):
    printed = run_checked(java_command(str(SOURCE), *values, jar_directory=jar_directory))
    listed = {"broker": {}, "topic": {}}
    for line in printed.splitlines():
        scope, name, value_type, default, validator, *verdicts = line.split("\t")
        accepts = {value: verdict == "true" for value, verdict in zip(values, verdicts, strict=True)}
        listed[scope][name] = InKafka(value_type, default, validator, accepts)
    return listed


@pytest.fixture(scope="module")
def kafka():
    """Each setting, tried with some texts and with the numbers around every bound that any has."""
    validators = " ".join(each.validator for scope in list_settings().values() for each in scope.values())
    bounds = {*map(int, re.findall(r"-?\d+", validators)), 2**15, 2**31, 2**63}
    return list_settings([*TEXTS, *{str(bound + step) for bound in bounds for step in (-1, 0, 1)}])


def accepts(setting, text):
    try:
        setting.check(text)
    except ConfigError:
        return False
    return True


def test_every_setting_of_kafka_has_one_kind_and_none_is_made_up(kafka):
    assert not BROKER_SETTINGS.keys() & NOT_OBEYED.keys()
    listed = {*BROKER_SETTINGS, *NOT_OBEYED} - {*OLDER, *REASSIGNMENT_THROTTLES, *NOT_IN_KAFKAS_LIST}
    assert listed - OLDER_AND_OBSERVABLE == set(kafka["broker"])
    assert set(TopicConfig.DECLARED) == set(kafka["topic"])


def test_types_are_kafkas(kafka):
    for scope, declared in (("broker", {**BROKER_SETTINGS, **NOT_OBEYED}), ("topic", TopicConfig.DECLARED)):
        theirs = {name: each.type for name, each in kafka[scope].items()}
        assert {name: declared[name].value_type.name for name in theirs} == theirs


def test_what_is_not_obeyed_has_kafkas_default_and_takes_what_kafka_takes(kafka):
    without_effect = {
        name: each for name, each in TopicConfig.DECLARED.items() if "no_effect" in each.options
    }
    differences = []
    for scope, declared in (("broker", NOT_OBEYED), ("topic", without_effect)):
        for name in declared.keys() & kafka[scope].keys():
            ours, theirs = declared[name], kafka[scope][name]
            if ours.default != (ours.parse(theirs.default) if has_text_default(theirs) else None):
                differences.append((name, "default", theirs.default))
            if theirs.type != "CLASS":  # Kafka loads the class, to see that it exists.
                differences += [
                    (name, text) for text, verdict in theirs.accepts.items() if accepts(ours, text) != verdict
                ]
    assert differences == []


def has_text_default(theirs):
    """A number that is unset by default has no text to parse."""
    return theirs.default or theirs.type in ("STRING", "LIST", "CLASS", "PASSWORD")


@pytest.mark.parametrize("version", ["2.8.2", "3.9.1"])
def test_every_setting_of_an_older_kafka_is_known(version):
    listed = list_settings(jar_directory=jars(["kafka_2.13"], version))
    assert len(listed["broker"]) > 200
    for sort, scope in ((sort_settings, "broker"), (sort_topic_settings, "topic")):
        problems = sort({name: each.default for name, each in listed[scope].items()}).problems
        assert [name for name, problem in problems.items() if "Unknown" in problem] == []
    for older, scope in ((OLDER, "broker"), (OLDER_FOR_TOPICS, "topic")):
        for name in older.keys() & listed[scope].keys():
            assert older[name].value_type.name == listed[scope][name].type
