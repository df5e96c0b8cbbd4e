import json
import socket

import pytest

from mqhost.schema_registry.formats import (
    InvalidSchemaError,
    InvalidValueError,
    Reference,
    incompatibilities,
    parse,
)

TEXT, WHOLE, NUMBER, NULL = ({"type": name} for name in ("string", "integer", "number", "null"))
RECENT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def schema_of(document, references=None):
    return parse("JSON", json.dumps(document), [Reference(*each) for each in (references or {}).items()])


def opened(**properties):
    return {"type": "object", "properties": properties}


def closed(**properties):
    return opened(**properties) | {"additionalProperties": False}


def tuple_of(*items, rest=True):
    return {"type": "array", "items": list(items), "additionalItems": rest}


def faults(old, new, **options):
    return "".join(incompatibilities("BACKWARD", schema_of(new), [(1, schema_of(old))], **options)[:-3])


def test_only_whitespace_goes_until_the_schema_is_normalized():
    schema = parse("JSON", '{ "title": "Größe",\n "minimum": 2.50, "maximum": 25e3, "enum": [3, 2] }')
    assert schema.text == '{"title":"Größe","minimum":2.50,"maximum":2.5E+4,"enum":[3,2]}'
    assert schema.normalized().text == '{"enum":[3,2],"maximum":2.5E+4,"minimum":2.50,"title":"Größe"}'


@pytest.mark.parametrize(
    ("document", "reason"),
    [
        (opened(id={"type": "text"}), 'The type "text" at #/properties/id'),
        (opened(id=5), "must be an object or a boolean"),
        ({"required": True}, '"required" at # must be a list'),
        ({"minLength": 0.5}, "must be an integer"),
        ({"multipleOf": 0}, "cannot be 0"),
        ({"pattern": "[a-z"}, "missing ]"),
        ({"$ref": "#/$defs/gone"}, "leads to nothing"),
        ([TEXT], "must be an object or a boolean"),
    ],
)
def test_a_bad_schema_is_refused_with_the_reason(document, reason):
    with pytest.raises(InvalidSchemaError, match=reason):
        schema_of(document)


def test_a_ref_is_never_fetched_or_read(tmp_path):
    (tmp_path / "id.json").write_text("{}")
    with socket.create_server(("127.0.0.1", 0)) as server:
        for target in (f"http://127.0.0.1:{server.getsockname()[1]}/id", (tmp_path / "id.json").as_uri()):
            with pytest.raises(InvalidSchemaError, match="Nothing is fetched"):
                schema_of({"$ref": target})
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("strict", "loose", "rule"),
    [
        (WHOLE, NUMBER, "TYPE_NARROWED"),
        (TEXT, True, "TYPE_CHANGED"),
        (False, TEXT, "TYPE_CHANGED"),
        (TEXT, {"type": ["null", "string"]}, "TYPE_CHANGED"),
        (TEXT | {"enum": ["a"]}, TEXT, "TYPE_CHANGED"),
        (TEXT | {"enum": ["a"]}, TEXT | {"enum": ["b", "a"]}, "ENUM_ARRAY_NARROWED"),
        ({"enum": [1]}, {"enum": [1.0, True]}, "ENUM_ARRAY_NARROWED"),
        (TEXT | {"maxLength": 3}, TEXT | {"maxLength": 4}, "MAX_LENGTH_DECREASED"),
        (TEXT | {"pattern": "^(?!x)"}, TEXT, "PATTERN_ADDED"),
        (NUMBER | {"exclusiveMinimum": 0.5}, NUMBER | {"exclusiveMinimum": 0}, "EXCLUSIVE_MINIMUM_INCREASED"),
        (NUMBER | {"multipleOf": 0.3}, NUMBER | {"multipleOf": 0.1}, "MULTIPLE_OF_EXPANDED"),
        ({"uniqueItems": True}, {"uniqueItems": False}, "UNIQUE_ITEMS_ADDED"),
        (opened(id=TEXT), opened(), "PROPERTY_ADDED_TO_OPEN_CONTENT_MODEL"),
        (closed(), closed(id=TEXT), "PROPERTY_REMOVED_FROM_CLOSED_CONTENT_MODEL"),
        (closed(), opened(), "ADDITIONAL_PROPERTIES_REMOVED"),
        (opened() | {"additionalProperties": TEXT}, opened(), "ADDITIONAL_PROPERTIES_NARROWED"),
        (opened(id=TEXT) | {"required": ["id"]}, opened(id=TEXT), "REQUIRED_ATTRIBUTE_ADDED"),
        (
            opened(x_id=WHOLE) | {"patternProperties": {"^x_": NUMBER}},
            opened() | {"patternProperties": {"^x_": NUMBER}},
            "PROPERTY_ADDED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL",
        ),
        (opened() | {"dependencies": {"a": ["b"]}}, opened(), "DEPENDENCY_ARRAY_ADDED"),
        (RECENT | opened() | {"dependentSchemas": {"a": TEXT}}, opened(), "DEPENDENCY_SCHEMA_ADDED"),
        (tuple_of(TEXT, TEXT), tuple_of(TEXT), "ITEM_ADDED_TO_OPEN_CONTENT_MODEL"),
        (tuple_of(rest=False), tuple_of(TEXT, rest=False), "ITEM_REMOVED_FROM_CLOSED_CONTENT_MODEL"),
        (RECENT | {"prefixItems": [TEXT], "items": False}, tuple_of(TEXT), "ADDITIONAL_ITEMS_REMOVED"),
        ({"oneOf": [TEXT, NULL]}, {"oneOf": [NULL, WHOLE, TEXT]}, "SUM_TYPE_NARROWED"),
        ({"oneOf": [TEXT, NULL]}, {"anyOf": [TEXT, NULL]}, "COMBINED_TYPE_CHANGED"),
        ({"allOf": [opened(), closed()]}, {"allOf": [opened()]}, "PRODUCT_TYPE_EXTENDED"),
        ({"not": NUMBER}, {"not": WHOLE}, "NOT_TYPE_EXTENDED"),
    ],
)
def test_a_reader_may_loosen_and_not_tighten(strict, loose, rule):
    assert not faults(strict, loose)
    assert f"'{rule}'" in faults(loose, strict)


@pytest.mark.parametrize(
    ("old", "new", "rule"),
    [
        (TEXT, TEXT | {"title": "Id", "format": "uuid", "default": ""}, None),
        (WHOLE, WHOLE | {"format": "int32"}, None),
        (opened(), opened(anything={}), None),
        (closed(), closed(id=TEXT) | {"required": ["id"]}, "REQUIRED_PROPERTY_ADDED_TO_UNOPEN_CONTENT_MODEL"),
        (closed(), closed(id=TEXT | {"default": ""}) | {"required": ["id"]}, None),
        ({"const": 1}, {"enum": [1, 2]}, "TYPE_CHANGED"),
        ({"const": 1}, {"const": 2}, "ENUM_ARRAY_CHANGED"),
        ({"anyOf": [WHOLE, NUMBER]}, {"anyOf": [NUMBER, WHOLE]}, None),
        ({"anyOf": [WHOLE, NUMBER]}, {"anyOf": [NUMBER, TEXT]}, "COMBINED_TYPE_SUBSCHEMAS_CHANGED"),
        (opened(next={"$ref": "#"}, n=WHOLE), opened(next={"$ref": "#"}, n=NUMBER), None),
        ({"$ref": "#"}, {"$ref": "#"}, None),
    ],
)
def test_other_changes(old, new, rule):
    assert f"'{rule}'" in faults(old, new) if rule else not faults(old, new)


def test_lenient_waives_the_open_and_closed_rules_but_no_others():
    assert not faults(opened(a=TEXT), closed(b=TEXT), lenient=True)
    assert "'#/properties/a' is integer" in faults(opened(a=TEXT), opened(a=WHOLE), lenient=True)


@pytest.mark.parametrize("root", [{}, {"$id": "https://shop.example/order.json"}, RECENT])
def test_references_are_followed_in_comparisons_and_values(root):
    def order(cents):
        money = schema_of({"definitions": {"cents": cents}})
        line = schema_of(opened(price={"$ref": "money.json#/definitions/cents"}), {"money.json": money})
        return schema_of(root | opened(line={"$ref": "parts/line.json"}), {"parts/line.json": line})

    old, new = order(NUMBER), order(WHOLE)
    assert old.text == new.text and old.meaning != new.meaning
    assert "#/properties/line/properties/price" in incompatibilities("BACKWARD", new, [(1, old)])[0]
    assert old.decode(old.encode({"line": {"price": 0.5}})) == {"line": {"price": 0.5}}
    with pytest.raises(InvalidValueError, match=r"'line.price' is wrong: 0.5 is not of type 'integer'"):
        new.encode({"line": {"price": 0.5}})


def test_values_are_checked_as_the_decimals_that_they_are_written_as():
    assert schema_of({"multipleOf": 0.1}).encode(0.3) == b"0.3"
    with pytest.raises(InvalidValueError, match="not JSON"):
        schema_of(True).encode({"raw": b""})
