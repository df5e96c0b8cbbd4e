"""The data commands pass the same tests against Apache Kafka, by `-b`, as against mqhost."""

import pytest
from confluent_kafka import Consumer

from tests.cli.data_commands import *  # noqa: F403
from tests.cli.support import Mqhost, until
from tools.reference_kafka import ReferenceKafka

PLAIN_LOGIN = 'org.apache.kafka.common.security.plain.PlainLoginModule required user_ann="secret";'
SCRAM_LOGIN = "org.apache.kafka.common.security.scram.ScramLoginModule required;"


@pytest.fixture(scope="module")
def kafka():
    config = {
        "group.initial.rebalance.delay.ms": 0,
        "listener.name.secured.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        "listener.name.secured.plain.sasl.jaas.config": PLAIN_LOGIN,
        "listener.name.secured.scram-sha-512.sasl.jaas.config": SCRAM_LOGIN,
    }
    user = ["--add-scram", "SCRAM-SHA-512=[name=ann,password=secret]"]
    with ReferenceKafka(1, config, listeners={"SECURED": "SASL_PLAINTEXT"}, format_arguments=user) as kafka:
        yield kafka


@pytest.fixture
def servers(kafka):
    return kafka.bootstrap_servers


@pytest.fixture
def mqhost(servers):
    return Mqhost("-b", servers)


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_eviction_logs_in_as_the_other_commands_do(kafka, mechanism):
    secured_servers = kafka.addresses("SECURED")
    login = {
        "security.protocol": "SASL_PLAINTEXT",
        "sasl.mechanism": mechanism,
        "sasl.username": "ann",
        "sasl.password": "secret",
    }
    mqhost = Mqhost("-b", secured_servers, *(f"-X{key}={value}" for key, value in login.items()))
    mqhost("produce", mechanism, stdin=b"a")
    member = Consumer({"bootstrap.servers": secured_servers, "group.id": mechanism, **login})
    member.subscribe([mechanism])
    until(lambda: member.poll(0.1) or member.assignment())
    mqhost("group evict", mechanism)
    assert mqhost.json("group describe", mechanism)["members"] == []
    member.close()
    wrong = Mqhost(*mqhost.options, "-Xsasl.password=wrong")
    assert "sasl.password" in wrong.refusal("topic list")
