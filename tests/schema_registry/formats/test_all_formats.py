"""Levels, limits and framing, which the formats share."""

import base64
import json
import random
import re
import subprocess
import sys
from contextlib import suppress
from uuid import UUID

import pytest

from mqhost.schema_registry.formats import (
    LEVELS,
    ComparisonTooLongError,
    InvalidSchemaError,
    InvalidValueError,
    Reference,
    SchemaError,
    SchemaTooLargeError,
    frame,
    incompatibilities,
    limits,
    parse,
    unframe,
)
from tests.schema_registry.formats.test_protobuf import WRITTEN


@pytest.mark.parametrize(
    ("history", "refusing"),
    [
        ("int int", ""),
        ("int long", "FORWARD FORWARD_TRANSITIVE FULL FULL_TRANSITIVE"),
        ("long int", "BACKWARD BACKWARD_TRANSITIVE FULL FULL_TRANSITIVE"),
        ("int long long", "FORWARD_TRANSITIVE FULL_TRANSITIVE"),
        ("long int int", "BACKWARD_TRANSITIVE FULL_TRANSITIVE"),
    ],
)
def test_each_level_compares_its_own_pairs(history, refusing):
    *earlier, (_, new) = enumerate((parse("AVRO", f'"{name}"') for name in history.split()), 1)
    assert [level for level in LEVELS if incompatibilities(level, new, earlier)] == refusing.split()


def test_messages_end_with_the_old_version_its_text_and_the_level():
    fault, *rest = incompatibilities("FORWARD", parse("AVRO", '"long"'), [(4, parse("AVRO", '"int"'))])
    assert "in the old schema is int, which cannot read the new schema's long" in fault
    assert rest[:2] == ["{oldSchemaVersion: 4}", "{oldSchema: '\"int\"'}"]
    assert "compatibility: 'FORWARD'" in rest[2]


def test_types_do_not_mix():
    avro, json_schema = parse("AVRO", '"int"'), parse("JSON", "true")
    assert [level for level in LEVELS if not incompatibilities(level, json_schema, [(1, avro)])] == ["NONE"]
    with pytest.raises(InvalidSchemaError, match="is AVRO, not JSON"):
        parse("JSON", "{}", [Reference("int", avro)])


def test_a_record_names_its_schema_in_its_first_bytes_or_in_a_header():
    guid = UUID(int=7)
    assert frame(258, b"data") == b"\0\0\0\1\2data"
    assert unframe(b"\0\0\0\1\2data") == (258, None, b"data")
    assert unframe(b"data", b"\1" + guid.bytes + b"path") == (None, str(guid), b"pathdata")
    for plain in (b"", b"\0\0", b'{"id": 1}'):
        with pytest.raises(InvalidValueError):
            unframe(plain)


NESTED = {
    "AVRO": lambda depth: '{"type":"array","items":' * depth + '"int"' + "}" * depth,
    "JSON": lambda depth: '{"items":' * depth + "true" + "}" * depth,
    "PROTOBUF": lambda depth: "message A {" * depth + "}" * depth,
}


@pytest.mark.parametrize("schema_type", NESTED)
def test_a_schema_works_up_to_the_limits_and_is_refused_past_them(schema_type):
    deepest = limits.MAX_PROTOBUF_NESTING if schema_type == "PROTOBUF" else limits.MAX_NESTING
    schema = parse(schema_type, NESTED[schema_type](deepest))
    assert not incompatibilities("FULL", schema.normalized(), [(1, schema)])
    for depth in (deepest + 1, 20_000):
        with pytest.raises(SchemaTooLargeError, match=f"limit of {deepest} levels"):
            parse(schema_type, NESTED[schema_type](depth))
    with pytest.raises(SchemaTooLargeError, match="bytes"):
        parse(schema_type, schema.text + " " * limits.MAX_SCHEMA_BYTES)


def test_a_comparison_gives_up_at_its_limit_but_a_wide_union_that_grew_is_cheap(monkeypatch):
    def choice(numbers):
        return parse("JSON", json.dumps({"oneOf": [{"const": number} for number in numbers]}))

    monkeypatch.setattr(limits, "MAX_STEPS", 10_000)
    assert not incompatibilities("BACKWARD", choice(range(-1, 500)), [(1, choice(range(500)))])
    with pytest.raises(ComparisonTooLongError):
        incompatibilities("BACKWARD", choice(range(500, 1000)), [(1, choice(range(500)))])


def test_a_long_history_alone_never_reaches_the_limit_of_a_comparison(monkeypatch):
    events = [
        {"type": "record", "name": f"Event{n}", "fields": [{"name": "id", "type": "int"}]} for n in range(50)
    ]
    schema = parse("AVRO", json.dumps(events))
    monkeypatch.setattr(limits, "MAX_STEPS", 100)
    assert not incompatibilities("FULL_TRANSITIVE", schema, [(version, schema) for version in range(1, 30)])


@pytest.mark.processes
def test_a_format_is_imported_only_when_it_is_used():
    program = (
        "import sys; from mqhost.schema_registry.formats import parse; parse('AVRO', '\"int\"');"
        "print(sorted({'google.protobuf', 'jsonschema', 'referencing', 're2'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


SAMPLES = {
    "AVRO": """{"type": "record", "name": "a.R", "aliases": ["Q"], "fields": [
        {"name": "n", "type": ["null", "R", {"type": "map", "values": "float"}], "default": null},
        {"name": "e", "type": {"type": "enum", "name": "E", "symbols": ["X"]}, "default": "X"},
        {"name": "d", "default": "ab", "order": "ignore", "type":
            {"type": "fixed", "name": "F", "size": 2, "logicalType": "decimal", "precision": 3}}]}""",
    "JSON": """{"$id": "http://a.example/r", "type": ["object", "null"], "definitions": {"x": {"$id": "#x"}},
        "properties": {"n": {"$ref": "#x"}, "e": {"items": [{"enum": [1.5]}], "maxItems": 2},
        "d": {"oneOf": [{"not": {"$ref": "#/definitions/x"}}, {"multipleOf": 2}]}},
        "patternProperties": {"^a": true}, "dependencies": {"n": ["e"]}}""",
    "PROTOBUF": WRITTEN,
}


def damaged(text, generator):
    """The text with a word or two replaced, most often by another of its own."""
    pieces = re.findall(r'"[^"]*"|\w+|.', text, re.DOTALL)
    words = [index for index, piece in enumerate(pieces) if len(piece) > 1 or piece.isalnum()]
    oddities = ["", "[]", "{}", "null", "-1", "1e999", '"\\ud800"', '"http://["', "[[1]]", ".", "(a)"]
    for index in generator.sample(words, generator.randint(1, 2)):
        pieces[index] = generator.choice([generator.choice(oddities), pieces[generator.choice(words)]])
    return "".join(pieces)


def use_in_every_way(schema_type, text, original, generator):
    """Only our own errors may come out, and stored text must read back as itself."""
    try:
        schema = parse(schema_type, text)
    except SchemaError:
        return False
    for stored in (schema.text, schema.normalized().text):
        assert parse(schema_type, stored).text == stored
    assert schema.meaning and schema.formatted("serialized") and schema.formatted("resolved")
    incompatibilities("FULL", schema, [(1, original)])
    with suppress(SchemaError):
        schema.decode(schema.encode(generator.choice([{}, {"n": {"e": 1}, "d": 4}, {"e": [1], "a": "b"}])))
    with suppress(SchemaError):
        schema.decode(b"\0" + generator.randbytes(3), as_json=True)
    return True


@pytest.mark.parametrize("schema_type", SAMPLES)
def test_a_damaged_schema_is_refused_or_works(schema_type, tries=400):
    generator, original = random.Random(1), parse(schema_type, SAMPLES[schema_type])
    texts = [damaged(SAMPLES[schema_type], generator) for _ in range(tries)]
    taken = sum(use_in_every_way(schema_type, text, original, generator) for text in texts)
    assert tries / 20 < taken < tries


def test_a_damaged_descriptor_is_refused_or_works(tries=200):
    generator, original = random.Random(1), parse("PROTOBUF", WRITTEN)
    taken = 0
    for _ in range(tries):
        data = bytearray(base64.b64decode(original.formatted("serialized")))
        data[generator.randrange(len(data))] = generator.randrange(256)
        taken += use_in_every_way("PROTOBUF", base64.b64encode(data).decode(), original, generator)
    assert 0 < taken < tries


@pytest.mark.parametrize(
    ("schema_type", "text"), [("AVRO", '"int"'), ("JSON", "{}"), ("PROTOBUF", 'syntax = "proto3";')]
)
def test_a_chain_of_references_has_a_limit(schema_type, text):
    schema = parse(schema_type, text)
    for level in range(100):
        schema = parse(schema_type, text, [Reference(f"level{level}", schema)])
    with pytest.raises(SchemaTooLargeError, match="references are nested deeper"):
        parse(schema_type, text, [Reference("last", schema)])
