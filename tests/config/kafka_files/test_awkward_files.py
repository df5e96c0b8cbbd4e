"""What public projects write and Kafka takes, though no manual shows it."""

import pytest

from mqhost.errors import ConfigError
from tests.config.kafka_files.test_compose import compose, said

SASL_SSL = "listeners=SASL_SSL://:9093\nsasl.enabled.mechanisms=PLAIN\n"
AUTHORIZER = "authorizer.class.name=kafka.security.authorizer.AclAuthorizer\n"


def test_a_voter_may_have_no_host(read):
    spec = read(compose(image="bitnami/kafka", environment=["KAFKA_CFG_CONTROLLER_QUORUM_VOTERS=1@:9093"]))
    assert "controller.quorum.voters" in spec.no_effect


def test_ids_that_swarm_fills_in_count_from_one(read):
    spec = read(compose(environment={"KAFKA_BROKER_ID": "{{.Task.Slot}}"}, deploy={"replicas": 2}))
    assert [each.id for each in spec.broker_ports] == [1, 2]


def test_a_listed_topic_whose_name_is_an_unset_variable_is_left_out(read):
    spec = read(compose(environment={"KAFKA_CREATE_TOPICS": "${NOT_SET}:1:1,orders:2:1"}))
    assert [topic.name for topic in spec.topics] == ["orders"]
    assert "no name in KAFKA_CREATE_TOPICS" in said(spec)


@pytest.mark.parametrize("options", ["--topic ${NOT_SET}", "--topic orders --partitions ${NOT_SET}"])
def test_an_option_is_not_taken_for_the_value_of_an_unset_variable(read, options):
    command = f"kafka-topics --create {options} --replication-factor 1"
    spec = read(compose({"setup": {"image": "confluentinc/cp-kafka", "command": command}}))
    assert spec.topics == ()
    assert "add them with --topic" in said(spec)


@pytest.mark.parametrize(
    ("text", "asked", "is_widened"),
    [
        (SASL_SSL + "ssl.client.auth=required", None, False),
        (SASL_SSL + "listener.name.sasl_ssl.ssl.client.auth=required", "required", False),
        ("listeners=SSL://:9093\nssl.client.auth=required", "required", False),
        ("listeners=SSL://:9093,SASL_SSL://:9094\nssl.client.auth=required", "required", True),
    ],
)
def test_sasl_clients_need_a_certificate_only_where_kafka_asks_for_one(read, text, asked, is_widened):
    spec = read(text, "server.properties")
    assert spec.config.get("ssl.client.auth") == asked
    assert ("holds for SASL_SSL too" in said(spec)) == is_widened


@pytest.mark.parametrize(("listener", "obeyed"), [("sasl_ssl.plain", "60000"), ("controller", None)])
def test_a_listeners_own_time_to_log_in_again(read, listener, obeyed):
    spec = read(f"{SASL_SSL}listener.name.{listener}.connections.max.reauth.ms=60000", "server.properties")
    assert spec.config.get("connections.max.reauth.ms") == obeyed


def test_a_super_user_comes_first(read):
    users = 'sasl.jaas.config=PlainLoginModule required user_ada="a" user_root="r";\n'
    spec = read(SASL_SSL + users + AUTHORIZER + "super.users=User:broker; User:root", "server.properties")
    assert list(spec.users) == ["root", "ada"]


@pytest.mark.parametrize("is_open", [False, True])
def test_an_authorizer_that_would_deny_the_app_gets_a_notice(read, is_open):
    spec = read(f"{AUTHORIZER}allow.everyone.if.no.acl.found={is_open}", "server.properties")
    assert ("no ACLs" in said(spec)) != is_open


@pytest.mark.parametrize(("more", "causes"), [("", 2), ("num.io.threads=many", 3)])
def test_rules_that_span_settings_join_the_one_message(read, more, causes):
    text = f"log.retention.hours=0\ngroup.min.session.timeout.ms=9\ngroup.max.session.timeout.ms=3\n{more}"
    with pytest.raises(ConfigError, match=f"{causes} things are wrong"):
        read(text, "server.properties").check()
