"""Unmodified Schema Registry clients, in Python, JavaScript, Go and Java.

Each driver reads one JSON object: the registry's `url`, and `schemas`, in which a customer refers to an
address in each format. Those with serializers also write `value`, and decode the records in `read`, or else
their own. They print the records that they wrote, in hexadecimal, and the values that they read.
"""

import json

import pytest

import mqhost
from tests.interop.clients import DRIVERS, go_programs, node, python, python_with
from tests.support.registry import Registry, record
from tools.reference_kafka import cached, java_command, maven_jars, run_checked

pytestmark = pytest.mark.processes


def json_object(title, **properties):
    return json.dumps({"title": title, "type": "object", "properties": properties})


def proto(body):
    return f'syntax = "proto3"; package shop; {body}'


SCHEMAS = {
    "AVRO": {
        "address": record("shop.Address", city="string"),
        "incompatible": record("shop.Address", city="long"),
        "reference": "shop.Address",
        "customer": record("shop.Customer", home="shop.Address").replace(
            "[", '[{"name":"name","type":"string"},'
        ),
    },
    "JSON": {
        "address": json_object("Address", city={"type": "string"}),
        "incompatible": json_object("Address", city={"type": "integer"}),
        "reference": "address.json",
        "customer": json_object("Customer", name={"type": "string"}, home={"$ref": "address.json"}),
    },
    "PROTOBUF": {
        "address": proto("message Address { string city = 1; }"),
        "incompatible": proto("message Address { int64 city = 1; }"),
        "reference": "shop/address.proto",
        "customer": proto(
            'import "shop/address.proto"; message Customer { string name = 1; Address home = 2; }'
        ),
    },
}
# KafkaJS's client finds a referenced JSON Schema only by its `$id`.
SCHEMAS["JSON"]["address"] = json.dumps(json.loads(SCHEMAS["JSON"]["address"]) | {"$id": "address.json"})
VALUE = {"name": "Zoë", "home": {"city": "Kraków"}}


@pytest.fixture
def cluster():
    with mqhost.Cluster(1, schema_registry=True) as cluster:
        yield cluster


def run(command, cluster, read=None):
    job = {"url": cluster.schema_registry_url, "schemas": SCHEMAS, "value": VALUE, "read": read or {}}
    return run_checked(command, stdin=json.dumps(job), timeout_seconds=120)


def serializers():
    return python("with_confluent_serializers.py", python_with("confluent-kafka[avro,json,protobuf]"))


def test_confluents_python_serializers(cluster):
    assert json.loads(run(serializers(), cluster))["values"] == dict.fromkeys(SCHEMAS, VALUE)
    registry = Registry(cluster.schema_registry_url)
    for schema_type, given in SCHEMAS.items():
        assert registry(f"GET /subjects/python-{schema_type}-value/versions") == [1]
        references = registry(f"GET /subjects/python-{schema_type}-value/versions/1")["references"]
        assert [each["name"] for each in references] == [given["reference"]]


def test_kafkajs_and_python_read_each_others_records(cluster):
    def portable(outcome):
        """KafkaJS's client neither writes nor reads the message path of a Protobuf record."""
        assert outcome["values"] == dict.fromkeys(SCHEMAS, VALUE)
        return {schema_type: outcome["written"][schema_type] for schema_type in ("AVRO", "JSON")}

    records = {}
    for command in (node("registry.js"), serializers(), node("registry.js")):
        records = portable(json.loads(run(command, cluster, records)))
    assert Registry(cluster.schema_registry_url)("GET /config/node-full") == {"compatibilityLevel": "FULL"}


def test_franz_go(cluster):
    assert sorted(run([go_programs() / "driver", "sr", "registry"], cluster).split()) == sorted(SCHEMAS)


def test_confluents_java_rest_client(cluster):
    """Confluent publishes no jar on Maven Central, but Flink's holds the 7.5.3 client under another name."""
    jars = maven_jars("registry-client", ["org.apache.flink:flink-sql-avro-confluent-registry:2.1.0"])
    source = DRIVERS / "java/RegistryDriver.java"

    def compile_into(directory):
        run_checked(["javac", "-proc:none", "-cp", f"{jars}/*", "-d", directory, source])

    classes = cached("registry-driver", f"{jars} {source.read_text()}", compile_into)
    command = java_command("RegistryDriver", class_path=[classes], jar_directory=jars)
    assert run(command, cluster).split() == list(SCHEMAS)
