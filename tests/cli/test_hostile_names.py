"""No name can forge a line or steer a terminal, and a suggested command works for any name."""

import re
import subprocess
from contextlib import closing

import pytest
from confluent_kafka import Consumer, TopicPartition

from mqhost import MqhostError
from mqhost.cli.main import build_parser
from mqhost.observe.events import Event
from mqhost.observe.snapshot import Finding
from mqhost.security.acls import Operation, ResourceType
from mqhost.security.authorizer import _denial
from mqhost.text import shell_command
from tests.support.commands import Mqhost
from tools.waiting import until

FORGERY = "\nFORGED\r\x1b[2J\x9b\u2028\u202e[red]"
NAMES = ["plain", "-rf", "--", "--json", "a b", "it's", "$(exit 1)", "a`b", "é\n1\\!'", FORGERY]


def words_of(command):
    """What a real shell passes to the program."""
    printed = subprocess.run(["bash", "-c", f"printf '%s\\0' {command}"], capture_output=True, check=True)
    return printed.stdout.decode().split("\0")[1:-1]


def parsed(command):
    assert command.isprintable() and "`" not in command
    return build_parser().parse_args(words_of(command))


def test_an_error_an_event_and_a_finding_are_each_one_plain_line():
    event = Event("kind", FORGERY, FORGERY, group=FORGERY)
    finding = Finding("name", FORGERY, FORGERY, FORGERY, group=FORGERY)
    for each in (MqhostError(FORGERY), event, finding):
        assert str(each).isprintable()
        assert str(each).startswith("\\nFORGED\\r\\x1b[2J")
    assert event.group == finding.group == FORGERY


@pytest.mark.processes
@pytest.mark.parametrize("name", NAMES)
def test_a_suggested_command_brings_back_the_same_name(name):
    seek = parsed(shell_command("mqhost group seek", name, options={"--topic": name, "--to": "start"}))
    assert (seek.name, seek.topic) == (name, [name])
    assert parsed(shell_command("mqhost consume -e", name, "other")).topics == [name, "other"]
    assert parsed(shell_command("mqhost produce", name)).topic == name
    denial = _denial(f"User:{name}", Operation.READ, ResourceType.GROUP, name, None)
    acl = parsed(denial.cause.partition("this would: ")[2])
    assert (acl.allow_principal, acl.group) == ([f"User:{name}"], [name])


def test_no_command_is_suggested_that_a_shell_would_cut_short():
    assert _denial("User:ada", Operation.READ, ResourceType.GROUP, "a\0b", None).cause == "no ACL allows it"


def test_what_a_client_calls_itself_stays_text_everywhere(cluster):
    mqhost = Mqhost("--data-dir", cluster.data_dir)
    group = f"billing-service-group-of-the-shop{FORGERY}"
    cluster.create_topic("-orders", 1)
    cluster.produce("-orders", "skipped")
    settings = cluster.client_config() | {"group.id": group, "client.id": f"app{FORGERY}", "log_level": 0}
    with closing(Consumer(settings | {"enable.auto.commit": False})) as consumer:
        consumer.subscribe(["-orders", "-rf"])
        until(lambda: consumer.poll(0.05) is None and len(cluster.findings()) >= 2)
        consumer.commit(offsets=[TopicPartition("-orders", 0, 1)], asynchronous=False)
        results = [
            mqhost("doctor"),
            mqhost("events"),
            mqhost("group list"),
            mqhost("group describe", group),
            mqhost.attempt("group describe billing-service-group-of-the-shop"),
            mqhost.attempt("group delete", group),
        ]
    for result in results:
        shown = result.out.decode() + result.err
        assert "\\nFORGED" in shown
        assert "\nFORGED" not in shown and shown.replace("\n", "").isprintable()

    suggestions = re.findall(r"`(mqhost [^`]*)`", results[0].out.decode())
    assert len(suggestions) == 2
    for command in suggestions:
        Mqhost()("--data-dir", cluster.data_dir, *words_of(command))
    assert cluster.partition("-rf").topic == "-rf"
    assert cluster.group(group).lag == 1
