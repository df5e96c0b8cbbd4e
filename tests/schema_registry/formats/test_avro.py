import json
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pytest

from mqhost.schema_registry.formats import (
    InvalidSchemaError,
    InvalidValueError,
    Reference,
    incompatibilities,
    parse,
)


def avro(schema, **references):
    return parse("AVRO", json.dumps(schema), [Reference(*each) for each in references.items()])


def record(name="Order", /, **fields):
    """Each field is its type, or a pair of its type and further keys."""
    pairs = {key: value if isinstance(value, tuple) else (value, {}) for key, value in fields.items()}
    listed = [{"name": key, "type": its_type, **more} for key, (its_type, more) in pairs.items()]
    return {"type": "record", "name": name, "fields": listed}


def enum(symbols, **more):
    return {"type": "enum", "name": "State", "symbols": list(symbols), **more}


def logical(stored_as, name, /, **more):
    return {"type": stored_as, "logicalType": name, **more}


def test_a_schema_is_printed_in_javas_order_without_redundant_namespaces():
    schema = parse(
        "AVRO",
        """\ufeff/* A licence. */
        {"aliases": ["shop.Sale"], "team": "http://x", "name": "shop.Order", // Ours.
        "fields": [{"z": 1, "a": 2, "default": 1e-5, "type": {"type": "double"}, "name": "tax"},
        {"name": "id", "type": {"size": 4, "type": "fixed", "name": "Id", "namespace": "shop"}}],
        "doc": "\\u00fc\\u001f", "type": "record"}""",
    )
    assert schema.text == (
        '{"type":"record","name":"Order","namespace":"shop","doc":"ü\\u001F","fields":['
        '{"name":"tax","type":"double","default":1.0E-5,"z":1,"a":2},'
        '{"name":"id","type":{"type":"fixed","name":"Id","size":4}}],"team":"http://x","aliases":["Sale"]}'
    )
    assert schema.normalized().text == schema.text.replace('"z":1,"a":2', '"a":2,"z":1')


def test_normalizing_writes_a_floating_default_with_its_point():
    schema = avro(record(weight=("float", {"default": 3}), count=("int", {"default": 3})))
    assert schema.normalized().text == schema.text.replace('"default":3', '"default":3.0', 1)


def test_a_type_may_be_used_early_or_defined_twice_alike():
    plain = avro(record(before=enum("AB"), after="State")).text
    assert avro(record(before="State", after=enum("AB"))).text == plain
    assert avro(record(before=enum("AB"), after=enum("AB"))).text == plain


@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        (record(id=("long", {"default": "none"})), "default \"none\" of the field 'id'"),
        (record(id=("int", {"default": 2**31})), "is not of its type"),
        (record(id=("int", {"default": True})), "is not of its type"),
        (record(**{"order-id": "int"}), "not an Avro name"),
        (record("my-shop.Order"), "not an Avro name"),
        (record(buyer="Customer"), '"Customer" is not defined'),
        (record(line=record("shop.Line", order="Order")), '"shop.Order" is not defined'),
        (record(one=enum("A"), other=enum("B")), "defined twice"),
        (["null", "long", "null"], "branch 'null' twice"),
        (["null", ["long"]], "another union"),
        (enum("AA"), "symbol 'A' twice"),
        (enum("A", default="B"), "not one of its symbols"),
        ({"type": "array"}, '"items"'),
        (7, "not an Avro type"),
    ],
)
def test_a_bad_schema_is_refused_with_the_reason(schema, reason):
    with pytest.raises(InvalidSchemaError, match=reason):
        avro(schema)


def test_references_are_transitive_and_mean_the_same_as_their_inline_form():
    money, line = record("shop.Money", cents="long"), record("shop.Line", price="Money")
    order = avro(record("shop.Order", line="Line", total="Money"), Line=avro(line, Money=avro(money)))
    inline = avro(record("shop.Order", line=record("Line", price=money), total="Money"))
    assert "cents" not in order.text
    assert order.formatted("resolved") == inline.text
    assert order.formatted("unheard-of") == order.text
    assert order.meaning == inline.meaning != avro({**json.loads(inline.text), "doc": "More."}).meaning


@pytest.mark.parametrize(
    ("old", "new", "rule"),
    [
        ("int", "double", None),
        ("bytes", "string", None),
        ("double", "float", "TYPE_MISMATCH"),
        (["int", "long"], "long", None),
        (["null", "string"], ["string"], "MISSING_UNION_BRANCH"),
        ({"type": "map", "values": "long"}, {"type": "map", "values": "int"}, "TYPE_MISMATCH"),
        (enum("ABC"), enum("CA"), "MISSING_ENUM_SYMBOLS"),
        (enum("ABC"), enum("CA", default="C"), None),
        (record("a.Order"), record("b.Order"), None),
        (record("a.Order"), record("a.Sale"), "NAME_MISMATCH"),
        (record("a.Order"), {**record("a.Sale"), "aliases": ["Order"]}, None),
        (record(id="int"), record(key=("long", {"aliases": ["id"]})), None),
        (record(id="int"), record(note=("string", {"default": ""})), None),
        (record(), record(note=["null", "string"]), "READER_FIELD_MISSING_DEFAULT_VALUE"),
        (record(next=["null", "Order"], n="long"), record(next=["null", "Order"], n="int"), "TYPE_MISMATCH"),
    ],
)
def test_what_a_new_reader_can_read(old, new, rule):
    messages = incompatibilities("BACKWARD", avro(new), [(1, avro(old))])
    assert rule in messages[0] if rule else not messages


def test_a_message_names_the_field_even_inside_a_union():
    old, new = (record(buyer=["null", record("Buyer", age=age)]) for age in ("long", "int"))
    messages = incompatibilities("BACKWARD", avro(new), [(1, avro(old))])
    assert "the field 'buyer.age' at path '/fields/0/type/1/fields/0/type' in the new" in messages[1]


@pytest.mark.parametrize(
    ("schema", "value", "as_json", "data"),
    [
        ("long", -65, -65, b"\x81\x01"),
        ("bytes", b"\xff!", "ÿ!", b"\xff!"),
        (["null", "string"], "é", "é", b"\x02\x04\xc3\xa9"),
        (["float", "double", "long"], 3, 3, b"\x04\x06"),
        ("double", float("inf"), "Infinity", b"\0\0\0\0\0\0\xf0\x7f"),
        ({"type": "map", "values": enum("AB")}, {"k": "B"}, {"k": "B"}, b"\x02\x02k\x02\0"),
        (logical("int", "date"), date(1970, 1, 3), "1970-01-03", b"\x04"),
        (logical("int", "date"), 2**30, 2**30, b"\x80\x80\x80\x80\x08"),
        (logical("int", "time-millis"), time(0, 0, 1), "00:00:01", b"\xd0\x0f"),
        (
            logical("long", "timestamp-millis"),
            datetime(1969, 12, 31, 23, 59, 59, tzinfo=UTC),
            "1969-12-31T23:59:59+00:00",
            b"\xcf\x0f",
        ),
        ([logical("bytes", "decimal", precision=5, scale=2)], Decimal("-1.28"), "-1.28", b"\0\x02\x80"),
        (logical("fixed", "uuid", name="Id", size=16), UUID(int=1), str(UUID(int=1)), UUID(int=1).bytes),
    ],
)
def test_python_and_json_values_are_written_and_read(schema, value, as_json, data):
    schema = avro(schema)
    assert schema.encode(value) == schema.encode(as_json) == data
    assert (schema.decode(data), schema.decode(data, as_json=True)) == (value, as_json)


def test_missing_fields_take_their_defaults_and_a_union_may_name_its_branch():
    schema = avro(record(count=("int", {"default": 1}), note=["null", "string"], id=["int", "long"]))
    assert schema.encode({"id": {"long": 2}}) == b"\x02" + b"\0" + b"\x02\x04"


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ({}, "'lines' is missing"),
        ({"lines": [], "line": 1}, "Did you mean 'lines'"),
        ({"lines": [{"price": 1}, {"price": "1.005"}]}, r"'lines\[1\].price' must be decimal.* 2 of them"),
        ({"lines": [{"price": True}]}, "must be decimal, not true"),
        ([], "The value must be the record Order"),
    ],
)
def test_a_value_that_does_not_fit_is_refused_with_its_field(value, reason):
    line = record("Line", price=["null", logical("bytes", "decimal", precision=4, scale=2)])
    with pytest.raises(InvalidValueError, match=reason):
        avro(record(lines={"type": "array", "items": line})).encode(value)


@pytest.mark.parametrize(
    ("schema", "data", "reason"),
    [
        ("string", b"\x08ab", "ends sooner"),
        ("int", b"\x02\x02", "past its schema's end"),
        (["null"], b"\x01", "picks number -1"),
        ({"type": "array", "items": "null"}, b"\xfe\xff\xff\xff\x7f\0", "far more values"),
        (record(itself="Order"), b"", "nested too deeply"),
    ],
)
def test_data_that_another_schema_wrote_is_refused(schema, data, reason):
    with pytest.raises(InvalidValueError, match=reason):
        avro(schema).decode(data)
