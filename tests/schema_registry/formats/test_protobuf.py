import base64
import sys
from importlib import import_module
from pathlib import Path

import google.type.date_pb2
import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from mqhost.schema_registry.formats import (
    InvalidSchemaError,
    InvalidValueError,
    MissingExtraError,
    Reference,
    incompatibilities,
    parse,
)

WRITTEN = """
// Every kind of statement, out of order.
syntax = 'proto3'; option java_package = "shop" ".v1";
import public "google/type/date.proto"; import "confluent/meta.proto"; package shop;
enum State { PAID = 1; /* Soon. */ NEW = 0x0 [deprecated = true]; }
service Till { rpc Ring(stream Order) returns (Order.Line) { option deprecated = true; } }
message Order {
  message Line { reserved 9 to max; State state = 1; }
  oneof payment { string card = 6; string cash = 5; }
  map<string, Line> lines = 3 [json_name = "items", deprecated = true];
  optional google.type.Date due = 2 [(confluent.field_meta).tags = "it's\\tprivate"];
  reserved "old"; reserved 8, 4;
}
message Empty {}
"""
STORED = """\
syntax = "proto3";
package shop;

import "confluent/meta.proto";
import public "google/type/date.proto";

option java_package = "shop.v1";

message Order {
  reserved "old";
  reserved 8, 4;

  map<string, Line> lines = 3 [
    deprecated = true,
    json_name = "items"
  ];
  optional google.type.Date due = 2 [(confluent.field_meta).tags = "it\\'s\\tprivate"];

  oneof payment {
    string card = 6;
    string cash = 5;
  }

  message Line {
    reserved 9 to max;
\x20\x20
    State state = 1;
  }
}
message Empty {}
enum State {
  PAID = 1;
  NEW = 0 [deprecated = true];
}

service Till {
  rpc Ring (stream Order) returns (Order.Line) {
    option deprecated = true;
  };
}
"""


def proto(body, syntax="proto3", **references):
    named = [Reference(f"{name}.proto", schema) for name, schema in references.items()]
    return parse("PROTOBUF", f'syntax = "{syntax}"; {body}', named)


def descriptor_of(schema):
    return FileDescriptorProto.FromString(base64.b64decode(schema.formatted("serialized")))


def test_text_is_stored_in_confluents_layout():
    assert parse("PROTOBUF", WRITTEN).text == parse("PROTOBUF", STORED).text == STORED


def test_a_file_and_its_descriptor_are_the_same_once_normalized():
    written = parse("PROTOBUF", WRITTEN)
    described = parse("PROTOBUF", written.formatted("serialized"))
    assert descriptor_of(written).name == "default"
    assert "repeated .shop.Order.LinesEntry lines" in described.text
    assert "oneof _due" not in described.text
    assert described.normalized().text == written.normalized().text
    assert not incompatibilities("FULL", described, [(1, written)])
    assert (
        'reserved 4;\n  reserved 8;\n  reserved "old";\n\n'
        "  optional .google.type.Date due = 2 [(confluent.field_meta) = {\n"
        '    tags: "it\\\'s\\tprivate"\n  }];\n'
        "  map<string, .shop.Order.Line> lines = 3"
    ) in written.normalized().text


def test_googles_own_files_become_what_protoc_made_of_them():
    """googleapis-common-protos ships each .proto file beside the descriptor that protoc compiled from it."""
    root = Path(google.type.date_pb2.__file__).parents[2]
    sources = {str(path.relative_to(root)): path for path in root.glob("google/*/*.proto")}
    parsed = {}

    def from_text(name):
        if name not in parsed:
            module = import_module(name.replace(".proto", "_pb2").replace("/", "."))
            compiled = FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
            references = [Reference(path, from_text(path)) for path in compiled.dependency if path in sources]
            parsed[name] = schema = parse("PROTOBUF", sources[name].read_text(), references)
            described = parse("PROTOBUF", base64.b64encode(compiled.SerializeToString()).decode(), references)
            again = parse("PROTOBUF", schema.formatted("serialized"), references)
            assert schema.normalized().text == described.normalized().text == again.normalized().text
            assert outline(descriptor_of(schema).message_type) == outline(compiled.message_type)
        return parsed[name]

    def outline(messages):
        return {
            message.name: (
                {f.number: (f.name, f.label, f.type, f.type_name, f.oneof_index) for f in message.field},
                [oneof.name for oneof in message.oneof_decl],
                outline(message.nested_type),
            )
            for message in messages
        }

    for name in sources:
        if name.startswith(("google/api/", "google/rpc/", "google/type/")):
            from_text(name)
    assert len(parsed) > 40


@pytest.mark.parametrize(
    "body",
    [
        "message A { int32 a = 1 [(nobody.declares) = { this: [1, -2.5e-3] }]; }",
        "message A { int32 a = 1; int32 b = 1; }",
        'import "unused.proto"; message A {}',
        "message A { google.protobuf.Timestamp at = 1; confluent.type.Decimal price = 2; }",
    ],
)
def test_what_protoc_refuses_and_confluent_takes_is_taken(body):
    assert descriptor_of(proto(body)).message_type[0].name == "A"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('syntax = "proto3";\nmessage A { int32 a = 1 }', "line 2, column 25: expected ';'"),
        ('syntax = "proto3"; message A { Money m = 1; }', "'Money', used in A, is not defined"),
        ('syntax = "proto3"; message A { required int32 a = 1; }', "no required fields"),
        ('syntax = "proto3"; message A { int32 a = 0; }', "a number from 1"),
        ("message A { int32 a = 1; }", "needs optional, required or repeated"),
        ("message A { optional bool a = 1; optional bool a = 2; }", "the field 'a' twice"),
        ("message A {} enum A {}", "defined twice"),
        ('edition = "2023";', "editions are not supported"),
        ("message A { /* never closed }", "expected a name"),
        ("banana", "neither .proto text nor a descriptor"),
        (" ", "empty"),
    ],
)
def test_a_bad_schema_is_refused_with_the_reason(text, reason):
    with pytest.raises(InvalidSchemaError, match=reason):
        parse("PROTOBUF", text)


def test_an_import_is_never_read_from_disk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("money.proto").write_text('syntax = "proto3"; message Money {}')
    with pytest.raises(InvalidSchemaError, match="needs a reference"):
        proto('import "money.proto"; message Order { Money total = 1; }')


@pytest.mark.parametrize(
    ("old", "new", "rule"),
    [
        ("uint64 a = 1; string b = 2;", "E renamed = 1; bytes b = 2; bool c = 3; enum E { Z = 0; }", None),
        ("fixed32 a = 1;", "sfixed32 a = 1;", None),
        ("fixed32 a = 1;", "fixed64 a = 1;", "FIELD_SCALAR_KIND_CHANGED"),
        ("float a = 1;", "double a = 1;", "FIELD_SCALAR_KIND_CHANGED"),
        ("string a = 1;", "A a = 1;", "FIELD_KIND_CHANGED"),
        ("A a = 1; message B {}", "B a = 1; message B {}", "FIELD_NAMED_TYPE_CHANGED"),
        ("message B {}", "", "MESSAGE_REMOVED"),
        ("message B { int32 n = 1; }", "message B { string n = 1; }", "'n' at path '#/A/B/1'"),
        ("map<string, int32> m = 1;", "", None),
        ("map<string, int32> m = 1;", "map<string, int64> m = 1;", None),
        ("map<string, int32> m = 1;", "map<int32, int32> m = 1;", "FIELD_SCALAR_KIND_CHANGED"),
        ("optional int32 a = 1;", "repeated int32 a = 1;", "FIELD_NUMERIC_LABEL_CHANGED"),
        ("optional string a = 1;", "repeated string a = 1;", None),
        ("bool a = 1;", "oneof o { bool a = 1; bool b = 2; }", None),
        ("bool a = 1; bool b = 2;", "oneof o { bool a = 1; bool b = 2; }", "MULTIPLE_FIELDS_MOVED_TO_ONEOF"),
        ("oneof o { bool a = 1; } bool b = 2;", "oneof o { bool a = 1; bool b = 2; }", "TO_EXISTING_ONEOF"),
        ("oneof o { bool a = 1; bool b = 2; }", "oneof o { bool a = 1; } bool b = 2;", "ONEOF_FIELD_REMOVED"),
        ("oneof o { bool a = 1; bool b = 2; }", "bool a = 1; bool b = 2;", None),
    ],
)
def test_what_a_new_reader_can_read(old, new, rule):
    messages = incompatibilities(
        "BACKWARD", proto(f"message A {{{new}}}"), [(1, proto(f"message A {{{old}}}"))]
    )
    assert rule in messages[0] if rule else not messages


def test_a_required_field_and_the_package_are_for_ever():
    old, new = proto("message A {}", "proto2"), proto("message A { required bool b = 1; }", "proto2")
    removed, added = incompatibilities("FULL", new, [(1, old)])[:2]
    assert "REQUIRED_FIELD_REMOVED" in removed and "REQUIRED_FIELD_ADDED" in added
    assert "PACKAGE_CHANGED" in incompatibilities("BACKWARD", proto("package p; message A {}"), [(1, old)])[0]


def order_with(money):
    money = proto(f"package bank; message Money {{ {money} }}")
    line = proto('import "money.proto"; message Line { bank.Money price = 1; }', money=money)
    return proto('import "line.proto"; message Order { repeated Line lines = 1; }', line=line)


def test_imported_types_are_compared_written_and_read():
    old, new = order_with("int32 cents = 1;"), order_with("string cents = 1;")
    assert "'cents' at path '#/bank/Money/1'" in incompatibilities("BACKWARD", new, [(1, old)])[0]
    value = {"lines": [{"price": {"cents": 5}}]}
    assert old.encode(value) == b"\0" + b"\n\x04\n\x02\x08\x05"
    assert old.decode(old.encode(value)) == value


def test_a_record_starts_with_the_path_to_its_message():
    schema = proto(
        "package p; message A {} message B { message Inner { int32 item_count = 1; bool b = 2; } }"
    )
    data = schema.encode({"itemCount": 3}, message="p.B.Inner")
    assert data == b"\x04\x02\0" + b"\x08\x03"
    assert schema.decode(data) == {"item_count": 3, "b": False}
    with pytest.raises(InvalidValueError, match='no field named "count"'):
        schema.encode({"count": 3}, message="B.Inner")
    with pytest.raises(InvalidValueError, match=r"Did you mean 'B\.Inner'"):
        schema.encode({}, message="Inner")
    with pytest.raises(InvalidValueError, match="a message that its schema does not have"):
        schema.decode(b"\x02\x04")


@pytest.mark.parametrize("library", ["google.type", "google.protobuf.descriptor_pb2"])
def test_without_its_libraries_the_error_names_the_extra(monkeypatch, library):
    monkeypatch.delitem(sys.modules, "mqhost.schema_registry.formats.protobuf.schema", raising=False)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(MissingExtraError, match=r"mqhost\[protobuf\]"):
        proto("message A {}")
