"""The data commands pass the same tests against Apache Kafka, by `-b`, as against mqhost."""

import pytest
from confluent_kafka import Consumer

from tests.cli.data_commands import *  # noqa: F403
from tests.support.commands import COMMAND, Mqhost
from tests.support.dashboard import line_with
from tools.reference_kafka import ReferenceKafka
from tools.virtual_terminal import VirtualTerminal
from tools.waiting import until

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


def test_top_shows_apache_kafka(mqhost, servers):
    mqhost("topic create watched -p 2")
    mqhost("produce watched -p 1 -k 鍵", stdin=b'{"total":1.10}')
    mqhost("consume watched -e -g watcher")
    with VirtualTerminal([*COMMAND, "top", "-b", servers]) as terminal:
        terminal.wait_for("● healthy")
        terminal.press("/", "watched-1", "enter")
        terminal.wait_until(lambda: line_with(terminal, " watched-1  ").split()[1:4] == ["●", "1", "1"])
        terminal.press("enter", "enter")
        terminal.wait_for("鍵", '"total": 1.10')
        mqhost("produce watched -p 0", stdin=b"just now")
        terminal.wait_for("just now")
        terminal.press("3", "/", "watcher", "enter")
        terminal.wait_until(lambda: line_with(terminal, " watched-1  ").split()[1:4] == ["1", "1", "0"])
        mqhost("topic create newcomer")
        terminal.press("5")
        terminal.wait_for("Topic newcomer was created")
        terminal.press("q")
        assert terminal.wait_for_exit() == 0
