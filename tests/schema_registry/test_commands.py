"""How people meet the registry: commands, `Cluster`, declared schemas, the dashboard, doctor and export."""

import json
import subprocess
import sys
from datetime import date
from decimal import Decimal
from uuid import UUID

import pytest

from mqhost import Cluster, ConfigError, MqhostError
from mqhost.client.registry import Registry
from tests.support.commands import Mqhost
from tests.support.dashboard import HOSTILE, assert_nothing_acted_on, top
from tools.waiting import until

pytestmark = pytest.mark.processes

ID, ITEM = {"name": "id", "type": "long"}, {"name": "item", "type": "string"}
PROTO = (
    'syntax = "proto3"; message Order { int32 id = 1; string item = 2; } message Refund { int32 cents = 1; }'
)
JSON_SCHEMA = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
DECLARED = [{"id": 1, "item": "tea"}, None]


def avro(*fields, name="Order"):
    return json.dumps({"type": "record", "name": name, "fields": fields})


def write(path, text):
    path.write_text(text)
    return path


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    directory = tmp_path_factory.mktemp("project")
    write(directory / "order.avsc", avro(ID, ITEM))
    write(directory / "key.avsc", '"string"')
    write(
        directory / "orders.jsonl",
        '{"key": "42", "value": {"id": 1, "item": "tea"}}\n{"key": "b", "value": null}',
    )
    write(
        directory / "mqhost.toml",
        'brokers = 1\n[topics.orders]\nvalue_schema = "order.avsc"\nkey_schema = "key.avsc"\n'
        'records_file = "orders.jsonl"\n',
    )
    return directory


@pytest.fixture(scope="module")
def cluster(project):
    with Cluster(config_file=project / "mqhost.toml") as started:
        yield started


@pytest.fixture
def register(mqhost, tmp_path):
    def register(subject, text, suffix=".avsc", *options):
        return int(
            mqhost("schema register", subject, write(tmp_path / f"schema{suffix}", text), *options).out
        )

    return register


def test_a_subject_is_registered_listed_read_and_deleted(mqhost, register, topic):
    subject = f"{topic}/a b"
    first, second = register(subject, avro(ID)), register(subject, avro(ID, ITEM | {"default": ""}))
    summary = {"type": "AVRO", "version": 2, "id": second, "versions": 2, "compatibility": "BACKWARD"}
    assert {"subject": subject} | summary in mqhost.json("schema list")
    assert [each["id"] for each in mqhost.json("schema list", subject)] == [first, second]
    assert json.loads(mqhost("schema get", subject, 1).out) == json.loads(avro(ID))
    assert mqhost.json("schema get", subject)["id"] == second
    assert f"Did you mean '{subject}'?" in mqhost.refusal("schema get", subject + "x")

    mqhost("schema delete", subject, 2)
    assert mqhost.json("schema get", subject)["id"] == first
    mqhost("schema delete", subject)
    assert mqhost.json("schema get --id", second)["id"] == second
    mqhost("schema delete --permanent", subject)
    assert "not found" in mqhost.refusal("schema get --id", second)


def test_check_names_the_field_and_changes_nothing(mqhost, tmp_path):
    bad = write(tmp_path / "bad.avsc", avro(ID, ITEM, {"name": "currency", "type": "string"}))
    result = mqhost.attempt("schema check orders-value", bad)
    assert result.status == 1 and "currency" in result.lines[0]
    assert "currency" in mqhost.refusal("schema register orders-value", bad)
    good = write(tmp_path / "good.json", avro(ID))
    assert mqhost.json("schema check orders-value", good) == {"is_compatible": True, "messages": []}
    assert "nothing to compare" in mqhost("schema check absent", good).err
    assert mqhost.attempt("schema check absent", write(tmp_path / "wrong.avsc", '"strin"')).status == 1
    assert len(mqhost.json("schema list orders-value")) == 1


def test_any_registry_is_reached_by_its_url_and_no_password_is_shown(cluster):
    anywhere = Mqhost("--registry", cluster.schema_registry_url + "/")
    assert anywhere.json("schema get orders-key")["schema"] == '"string"'
    assert anywhere("consume orders -e -n 1 --decode -b", cluster.bootstrap_servers).lines == [
        '{"id":1,"item":"tea"}'
    ]
    assert "--registry" in Mqhost().refusal("consume orders --decode -b", cluster.bootstrap_servers, status=2)
    wrong_protocol = cluster.schema_registry_url.replace("http://", "https://ada:secret@")
    for url in (wrong_protocol, "ada:secret@nowhere"):
        assert "secret" not in Mqhost("--registry", url).refusal("schema list")


@pytest.mark.parametrize(
    ("suffix", "text"), [(".avsc", avro(ID, ITEM)), (".proto", PROTO), (".json", json.dumps(JSON_SCHEMA))]
)
def test_json_goes_in_and_comes_out_in_each_format(cluster, mqhost, register, suffix, text):
    topic, line = f"round-trip{suffix}", b'{"id":7,"item":"caf\xc3\xa9"}'
    schema_id = register(f"{topic}-value", text, suffix)
    mqhost("produce -K : --key-schema orders-key --schema", f"{topic}-value", topic, stdin=b"42:" + line)
    assert cluster.records(topic)[0].value[:5] == b"\0" + schema_id.to_bytes(4)
    assert mqhost("consume -e --decode -f %k=%s", topic).out == b'"42"=' + line

    saved = mqhost("consume -e --decode --json", topic).out
    assert json.loads(saved)["value_schema_id"] == schema_id
    assert "give a schema" in mqhost.refusal("produce --json", topic, stdin=saved)
    mqhost("produce --json --key-schema orders-key --schema", f"{topic}-value", topic, stdin=saved)
    original, copy = cluster.records(topic)
    assert (copy.key, copy.value) == (original.key, original.value)


def test_a_file_with_a_line_that_does_not_fit_sends_nothing(cluster, mqhost, tmp_path):
    lines = write(tmp_path / "lines", '{"id": 1, "item": "a"}\n{"id": "2", "item": "b"}\n')
    message = mqhost.refusal("produce orders --schema orders-value", lines)
    assert "line 2" in message and "'id' must be long" in message
    assert len(cluster.records("orders")) == len(DECLARED)


def test_python_values_references_and_every_digit_of_a_decimal(cluster, mqhost, topic, tmp_path):
    amount = {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2}
    day = {"name": "day", "type": {"type": "int", "logicalType": "date"}}
    money = write(tmp_path / "money.avsc", avro({"name": "amount", "type": amount}, name="Money"))
    cluster.register_schema("money", money)
    order = write(tmp_path / "order.avsc", avro(day, {"name": "price", "type": "Money"}))
    schema_id = cluster.register_schema(topic, order, references={"Money": "money"})
    assert int(mqhost("schema register --reference Money=money", topic, order).out) == schema_id

    value = {"day": date(2026, 1, 31), "price": {"amount": Decimal("1234567890123456789.01")}}
    long_key = (20_000_000).to_bytes(8)
    cluster.produce(topic, value, long_key, schema=topic)
    line = b'{"day": "2026-01-31", "price": {"amount": 1234567890123456789.01}}'
    mqhost("produce -k plain --schema", topic, topic, stdin=line)
    found = [(each.key, each.value, each.value_schema_id) for each in cluster.records(topic, decode=True)]
    assert found == [(long_key, value, schema_id), (b"plain", value, schema_id)]
    with pytest.raises(MqhostError, match="'day' is missing"):
        cluster.produce(topic, {}, schema=topic)


def test_a_protobuf_message_is_chosen_and_an_id_may_come_in_a_header(cluster, register, topic):
    schema_id = register(topic, PROTO, ".proto")
    framed = cluster.produce(topic, {"cents": 5}, schema=topic, message="Refund").value
    guid = Registry.at_url(cluster.schema_registry_url)._ask("GET", ["schemas", "ids", schema_id])["guid"]
    cluster.produce(topic, framed[7:], headers={"__value_schema_id": b"\1" + UUID(guid).bytes + framed[5:7]})
    found = [(each.value, each.value_schema_id) for each in cluster.records(topic, decode=True)]
    assert found == [({"cents": 5}, schema_id), ({"cents": 5}, guid)]


def test_an_unknown_id_is_named_everywhere_and_hides_no_later_record(cluster, mqhost, topic):
    cluster.produce("numbers", (1_800_000_000_000).to_bytes(8), (20_000_000_000).to_bytes(8))
    assert not [each for each in cluster.findings() if each.name == "unknown_schema"]
    cluster.produce(topic, b"\0" + (9999).to_bytes(4) + b"\2")
    cluster.produce(topic, {"id": 2, "item": "later"}, schema="orders-value")
    result = mqhost.attempt("consume -e --decode --json", topic)
    assert result.status == 1 and "id 9999" in result.err
    assert json.loads(result.lines[1])["value"]["item"] == "later"
    with pytest.raises(MqhostError, match=r"offset 0 of .* id 9999"):
        cluster.records(topic, decode=True)
    (finding,) = [each for each in mqhost.json("doctor") if each["name"] == "unknown_schema"]
    assert finding["topic"] == topic and "9999, in 1 record, first at offset 0" in finding["evidence"]
    cluster.delete_topic(topic)


def test_a_reset_brings_back_the_declared_schemas_with_their_ids(cluster, mqhost):
    before = cluster.records("orders", decode=True)
    assert [(each.key, each.value) for each in before] == list(zip(["42", "b"], DECLARED, strict=True))
    mqhost("schema delete --permanent orders-value")
    cluster.reset()
    assert {each["subject"]: each["id"] for each in mqhost.json("schema list")} == {
        "orders-key": before[0].key_schema_id,
        "orders-value": before[0].value_schema_id,
    }
    assert [each.value for each in cluster.records("orders", decode=True)] == DECLARED


def test_up_refuses_a_declared_schema_that_became_incompatible(mqhost, project):
    write(project / "key.avsc", '"bytes"')  # Bytes can read a string, so this is a new version.
    mqhost("up -d --config-file", project / "mqhost.toml")
    write(project / "key.avsc", '{"type": "enum", "name": "Key", "symbols": ["b"]}')
    write(project / "other.toml", '[topics.orders]\nkey_schema = "key.avsc"')
    message = mqhost.refusal("up -d -n 1 --config-file", project / "other.toml")
    assert "key.avsc was not registered" in message and "mqhost schema delete orders-key" in message
    assert len(mqhost.json("schema list orders-key")) == 2

    write(project / "key.avsc", '"string"')
    mqhost("up -d --config-file", project / "mqhost.toml")
    mqhost("schema delete orders-key 2")


def test_the_dashboard_shows_subjects_and_decodes_records(cluster, register):
    cluster.produce("a-first", {"id": 3, "item": "biscuit" + HOSTILE}, schema="orders-value")
    register("a-first-value", avro(ID | {"doc": HOSTILE}, name="Shown"))
    with top(cluster) as terminal:
        terminal.press("6")
        terminal.wait_for("a-first-value", "orders-value", "Shown", "BACKWARD")
        terminal.press("4")
        terminal.wait_for('"item": "biscuit', "value: id")
    assert_nothing_acted_on(terminal.output)


def test_an_export_carries_the_schemas_but_never_into_a_registry_that_has_others(cluster, mqhost, tmp_path):
    with Cluster(1, schema_registry=True) as target:
        cluster.produce("exported", {"id": 1, "item": "a"}, schema="orders-value")
        target.produce("_schemas", None, '{"keytype":"NOOP","magic":0}')  # As Confluent's does at its start.
        command = "export -t exported -t _schemas --to", target.bootstrap_servers
        assert mqhost.json(*command)["topics"][0]["topic"] == "_schemas"
        there = Mqhost("--data-dir", target.data_dir)
        until(lambda: there.json("schema list") == mqhost.json("schema list"))
        assert target.records("exported", decode=True)[0].value == {"id": 1, "item": "a"}

        target.register_schema("its-own", write(tmp_path / "own.avsc", '"int"'))
        assert "schemas or settings of its own" in mqhost.refusal(*command)


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("a.avsc", b'{"type": "strin"}', "a.avsc: .*strin"),
        ("a.avsc", '"int"'.encode("utf-16"), "not UTF-8"),
        ("a.avsc", b"\n", "is empty"),
        ("a.json", b'{"schema": "\\"int\\""}', "request or reply"),
        ("a.avsc", b'\xef\xbb\xbf"int"\r\n', "line 1: the value does not fit its schema.*must be int"),
    ],
)
def test_a_bad_file_starts_nothing(tmp_path, name, content, problem):
    (tmp_path / name).write_bytes(content)
    write(tmp_path / "a.jsonl", '{"value": "text"}')
    file = write(tmp_path / "mqhost.toml", f'[topics.a]\nvalue_schema = "{name}"\nrecords_file = "a.jsonl"')
    with pytest.raises(ConfigError, match=problem):
        Cluster(config_file=file, data_dir=tmp_path / "data").start()
    assert not (tmp_path / "data").exists()


def test_what_uses_no_schema_imports_none_of_this():
    modules = (
        "cli.produce",
        "cli.consume",
        "cli.doctor",
        "cli.export",
        "cluster.handle",
        "tui.dashboard",
        "tui.tail",
    )
    script = f"import sys, {', '.join(f'mqhost.{name}' for name in modules)}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"mqhost.client.registry", "mqhost.schema_registry", "http.client"} & set(loaded)
