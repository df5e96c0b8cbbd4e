"""The three kinds of setting: obeyed, without effect, and refused."""

import logging
import socket
import subprocess
import sys

import pytest

from mqhost import Cluster
from mqhost.config.alter import Edit, EditKind, edit_broker, edit_topic
from mqhost.config.broker import STANDARD_AUTHORIZER, BrokerConfig
from mqhost.config.cluster import ClusterSpec, TopicSpec
from mqhost.config.describe import describe_broker, describe_cluster_defaults
from mqhost.config.file import read_config_file
from mqhost.config.kafka_settings import NOT_OBEYED
from mqhost.config.kinds import sort_settings
from mqhost.config.setting import setting_text
from mqhost.errors import ConfigError
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.messages.api_versions import ApiVersionsRequest
from tests.support.commands import Mqhost
from tools.waiting import until
from tools.wire import Client


def read(tmp_path, name, text, **given):
    (tmp_path / name).write_text(text)
    return read_config_file(tmp_path / name, ClusterSpec(**given))


def test_all_that_no_app_can_observe_is_in_one_notice_and_is_not_kept(tmp_path):
    text = '[config]\nnum.io.threads = 9\nssl.key.password = "sesame"\n[topics.a.config]\npreallocate = true'
    flags = {"zookeeper.connect": "zk:2181", "confluent.balancer.enable": "false", "num.partitions": "2"}
    spec = read(tmp_path, "mqhost.toml", text).overlay(ClusterSpec(config=flags))
    spec.check()
    assert spec.all_notices() == [
        "These have no effect here: num.io.threads, ssl.key.password, preallocate, zookeeper.connect, "
        "confluent.balancer.enable."
    ]
    assert (spec.config, spec.file.config) == ({"num.partitions": "2"}, {})
    assert spec.topics[0].config == {"preallocate": "true"}


def test_all_refusals_come_in_one_message_and_show_no_secret():
    config = {
        "create.topic.policy.class.name": "com.example.Policy",
        "sasl.enabled.mechanisms": "PLAIN,GSSAPI",
        "authorizer.class.name": "com.example.Ranger",
        "ssl.keystore.key": "sesame",
        "listener.name.outside.plain.sasl.jaas.config": 'x required password="sesame";',
        "num.io.threads": "0",
        "num.io.thread": "1",
    }
    topic = TopicSpec("a", 0, config={"retention": "1", "local.retention.ms": "-3"})
    with pytest.raises(ConfigError, match=r"^10 things are wrong") as refusal:
        ClusterSpec(config=config, topics=(topic,)).check()
    message = str(refusal.value)
    assert all(name in message for name in [*config, *topic.config])
    assert "Did you mean 'num.io.threads'?" in message
    assert "sesame" not in message


def test_kafkas_defaults_are_never_refused():
    defaults = {name: setting_text(each.default) for name, each in NOT_OBEYED.items() if each.default}
    sorted_settings = sort_settings(defaults)
    assert (sorted_settings.problems, sorted_settings.obeyed) == ({}, {})
    named = " ".join([*sorted_settings.no_effect, *sorted_settings.notices])
    assert [name for name in defaults if name not in named] == []


def test_kerberos_is_refused_only_where_kafka_would_use_it():
    kerberos = {"sasl.kerberos.service.name": "kafka"}
    assert "no Kerberos" in sort_settings(kerberos).problems["sasl.kerberos.service.name"]
    assert sort_settings(kerberos | {"sasl.enabled.mechanisms": "PLAIN"}).no_effect == [*kerberos]


def test_an_absent_feature_has_a_notice_of_its_own():
    spec = ClusterSpec(config={"unstable.api.versions.enable": "true", "log.dirs": "/data"})
    assert spec.config == {}
    absent, no_effect = sorted(spec.all_notices(), key=lambda notice: "log.dirs" in notice)
    assert "unreleased API versions" in absent and "unstable.api.versions.enable" in absent
    assert "unstable" not in no_effect


def test_an_unknown_name_is_a_notice_only_in_a_file_written_for_kafka(tmp_path):
    spec = read(tmp_path, "server.properties", "num.partition=4\nretention.ms=1\nlog.dirs=${DATA}\n")
    unknown, no_effect = spec.all_notices()
    assert "'num.partition' (Did you mean 'num.partitions'?)" in unknown
    assert "log.retention.ms" in unknown
    assert (no_effect, spec.config) == ("These have no effect here: log.dirs.", {})
    with pytest.raises(ConfigError, match=r"Unknown setting 'num\.partition'"):
        read(tmp_path, "mqhost.toml", "[config]\nnum.partition = 4")


def test_thousands_of_unknown_names_give_a_short_notice():
    [notice] = sort_settings({f"no.such.{n}": "1" for n in range(5000)}, written_for_kafka=True).notices
    assert notice.endswith("and 4,980 more.")


def test_a_flag_overrides_what_a_file_is_refused_for(tmp_path):
    text = "num.partitions=2\ncreate.topic.policy.class.name=com.example.Policy\n"
    with pytest.raises(ConfigError, match="no Java plug-ins"):
        read(tmp_path, "server.properties", text)
    spec = read(tmp_path, "server.properties", text, config={"create.topic.policy.class.name": ""})
    assert spec.config == {"num.partitions": "2"}


@pytest.mark.parametrize(
    ("written", "obeyed"),
    [
        (
            {"authorizer.class.name": "kafka.security.authorizer.AclAuthorizer"},
            {"authorizer.class.name": STANDARD_AUTHORIZER},
        ),
        (
            {"log.message.timestamp.after.max.ms": "1", "log.message.timestamp.difference.max.ms": "5"},
            {"log.message.timestamp.after.max.ms": "1", "log.message.timestamp.before.max.ms": "5"},
        ),
        ({"ssl.enabled.protocols": "TLSv1.2,TLSv1.1,TLSv1"}, {"ssl.enabled.protocols": "TLSv1.2"}),
        ({"log.cleaner.threads": "0"}, {"log.cleaner.enable": "false"}),
        ({"log.segment.bytes": "1000"}, {"internal.log.segment.bytes": "1000"}),
        (
            {"broker.heartbeat.interval.ms": "4000"},
            {"broker.heartbeat.interval.ms": "4000", "broker.session.timeout.ms": "9000"},
        ),
    ],
)
def test_what_a_file_for_another_kafka_means_here(written, obeyed):
    sorted_settings = sort_settings(written, written_for_kafka=True)
    assert (sorted_settings.obeyed, sorted_settings.problems, sorted_settings.no_effect) == (obeyed, {}, [])


def test_small_segments_for_all_topics_give_way_to_a_topics_own_size():
    broker = BrokerConfig.resolve({"internal.log.segment.bytes": "1000"})
    assert broker.topic_config().segment_bytes == 1000
    assert broker.topic_config({"segment.bytes": "2000000"}).segment_bytes == 2_000_000


def test_a_declared_topic_may_have_older_settings_and_a_clients_may_not():
    older = {"message.format.version": "2.8", "remote.storage.enable": "true"}
    spec = ClusterSpec(topics=(TopicSpec("a", config=older),))
    spec.check()
    assert (spec.topics[0].config, spec.no_effect) == ({}, tuple(older))
    for name, text in older.items():
        with pytest.raises(ApiError, match=name):
            edit_topic({}, [Edit(name, EditKind.SET, text)], BrokerConfig.resolve())
    tiered = BrokerConfig.resolve({"remote.log.storage.system.enable": "true"})
    assert edit_topic({}, [Edit("remote.storage.enable", EditKind.SET, "true")], tiered)


def test_a_client_may_change_what_has_no_effect_on_a_broker_and_reads_it_back():
    def edit(name, text):
        return edit_broker({}, [Edit(name, EditKind.SET, text)], BrokerConfig.resolve(), whole_cluster=True)

    broker = BrokerConfig.resolve(cluster_dynamic=edit("leader.replication.throttled.rate", "100"))
    for described in (describe_broker(broker, 1), describe_cluster_defaults(broker)):
        assert ("leader.replication.throttled.rate", "100") in [each[:2] for each in described]
    for name, text, words in [("num.io.threads", "0", "at least 1"), ("log.dirs", "/a", "cannot change")]:
        with pytest.raises(ApiError, match=words):
            edit(name, text)


@pytest.mark.processes
def test_a_start_with_only_obeyed_settings_does_not_load_the_tables():
    code = (
        "import sys; from mqhost.config.cluster import *;"
        "ClusterSpec(config={'num.partitions': '2'}, topics=(TopicSpec('a', config={'retention.ms': '1'}),))"
        ".check(); assert 'mqhost.config.kafka_settings' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.processes
def test_a_running_cluster(caplog):
    config = {"log.cleaner.enable": False, "num.io.threads": 9, "log.cleanup.policy": "compact"}
    with caplog.at_level(logging.WARNING), Cluster(1, topics=["prices"], config=config) as cluster:
        assert caplog.messages == ["These have no effect here: num.io.threads."]
        for value in "12":
            cluster.produce("prices", value, key="tea")
        cluster.run_cleanup("prices")
        assert len(cluster.records("prices")) == 2

        mqhost = Mqhost("--data-dir", cluster.data_dir)
        mqhost("topic create logs -c local.retention.ms=5 -c preallocate=true")
        described = mqhost.json("topic describe logs")["config"]
        assert described == {"local.retention.ms": "5", "preallocate": "true"}


@pytest.mark.processes
@pytest.mark.parametrize(
    "config",
    [
        {"max.connections.per.ip": 2},
        {"max.connections.per.ip": 0, "max.connections.per.ip.overrides": "10.0.0.1:9, localhost:2"},
    ],
)
def test_the_limit_on_connections_from_one_address(config):
    with Cluster(1, config=config) as cluster:
        host, port = cluster.bootstrap_servers.split(":")
        with Client(cluster.bootstrap_servers) as wire:
            first, second = wire.any_broker(), wire.any_broker()
            assert [each.call(ApiVersionsRequest(), 0).error_code for each in (first, second)] == [0, 0]
            with socket.create_connection((host, int(port)), timeout=20) as third:
                assert third.recv(1) == b""
            assert first.call(ApiVersionsRequest(), 0).error_code == 0
        [event] = until(lambda: [each for each in cluster.events() if each.kind == "connection_refused"])
        assert event.cause == "max.connections.per.ip allows 2 from 127.0.0.1"
