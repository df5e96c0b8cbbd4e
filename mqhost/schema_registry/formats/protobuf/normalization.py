"""Rewrites a linked .proto file so that different spellings of one schema become the same.

Imports, options, fields, constants and reserved numbers are sorted. A map's entry message, which descriptors
spell out, becomes `map<K, V>` again. Messages keep their order, because a record names its message by
position.
"""

import re
from dataclasses import replace
from operator import attrgetter

from mqhost.schema_registry.formats.protobuf.tokens import integer
from mqhost.schema_registry.formats.protobuf.tree import (
    MAP_KEYS,
    Enum,
    Extend,
    Field,
    File,
    Message,
    Oneof,
    Option,
    Span,
    Value,
    camel_case,
)


def normalized(file: File) -> File:
    return replace(
        file,
        syntax="" if file.syntax == "proto2" else file.syntax,
        imports=sorted(set(file.imports)),
        public_imports=sorted(set(file.public_imports)),
        options=merged_options(file.options),
        messages=[_message(message, file.prefix) for message in file.messages],
        enums=[_enum(enum) for enum in file.enums],
        extends=_extends(file.extends),
        services=[
            replace(
                service,
                options=merged_options(service.options),
                methods=[replace(each, options=merged_options(each.options)) for each in service.methods],
            )
            for service in file.services
        ],
    )


def _message(message: Message, prefix: str) -> Message:
    prefix = f"{prefix}.{message.name}"
    entries = {f"{prefix}.{inner.name}": inner for inner in message.messages if _is_map_entry(inner)}
    fields, folded = [], set()
    for field in message.fields:
        if field.label == "repeated" and field.type in entries:
            key, value = _fields(entries[field.type].fields)
            folded.add(entries[field.type].name)
            field = replace(field, label="", map_key=key.type, type=value.type)
        fields.append(field)
    oneofs = [Oneof(each.name, _fields(each.fields), merged_options(each.options)) for each in message.oneofs]
    return Message(
        message.name,
        _fields(fields),
        sorted((oneof for oneof in oneofs if oneof.fields), key=lambda oneof: oneof.fields[0].number),
        _reserved(message.reserved),
        [[span] for span in sorted(span for spans in message.extensions for span in spans)],
        messages=[_message(inner, prefix) for inner in message.messages if inner.name not in folded],
        enums=[_enum(enum) for enum in message.enums],
        extends=_extends(message.extends),
        options=merged_options(message.options),
    )


def _is_map_entry(message: Message) -> bool:
    if Option("map_entry", "true") not in message.options:
        return False
    fields = _fields(message.fields)
    return [field.number for field in fields] == [1, 2] and fields[0].type in MAP_KEYS


def _fields(fields: list[Field]) -> list[Field]:
    result = []
    for field in sorted(fields, key=attrgetter("number")):
        # Some languages' descriptors state every field's JSON name, and others' do not.
        implied = Option("json_name", camel_case(field.name).encode())
        result.append(replace(field, options=merged_options([o for o in field.options if o != implied])))
    return result


def _enum(enum: Enum) -> Enum:
    constants = [replace(each, options=merged_options(each.options)) for each in enum.constants]
    constants.sort(key=attrgetter("number", "name"))
    return Enum(enum.name, constants, merged_options(enum.options), _reserved(enum.reserved))


def _extends(extends: list[Extend]) -> list[Extend]:
    fields: dict[str, list[Field]] = {}
    for extend in extends:
        fields.setdefault(extend.extended, []).extend(extend.fields)
    return [Extend(extended, _fields(each)) for extended, each in fields.items()]


def _reserved(statements: list[list[Span | bytes]]) -> list[list[Span | bytes]]:
    items = [item for statement in statements for item in statement]
    return [[item] for item in sorted(items, key=lambda item: (isinstance(item, bytes), item))]


def merged_options(options: list[Option]) -> list[Option]:
    """Sorted, with `(a).b = 1, (a).c = 2` as `(a) = {b: 1, c: 2}`."""
    values = _grouped([(re.findall(r"\(.*?\)|[^.]+", name), value) for name, value in options])
    names = sorted(values, key=lambda name: name.strip("()"))
    return [Option(name, _value(value)) for name in names for value in values[name]]


def _grouped(assignments: list[tuple[list[str], Value]]) -> dict[str, list[Value]]:
    """The values of each first step of these paths. Longer paths that share it make one value."""
    values: dict[str, list[Value]] = {}
    deeper: dict[str, list[tuple[list[str], Value]]] = {}
    for (first, *rest), value in assignments:
        if rest:
            deeper.setdefault(first, []).append((rest, value))
        else:
            values.setdefault(first, []).append(value)
    for first, inner in deeper.items():
        # Inside a value, an extension's name goes in square brackets.
        fields = {key.replace("(", "[").replace(")", "]"): each for key, each in _grouped(inner).items()}
        values.setdefault(first, []).append(dict(fields))
    return values


def _value(value: Value) -> Value:
    if isinstance(value, dict):
        return {key: _value(value[key]) for key in sorted(value)}
    if isinstance(value, list):
        return _value(value[0]) if len(value) == 1 else [_value(item) for item in value]
    if isinstance(value, str) and (number := integer(re.sub(r"\.0*$", "", value))) is not None:
        return str(number)
    return value
