"""Whether a reader's Protobuf schema can read all that a writer's can write, by Confluent's rules.

Protobuf data holds each field's number and wire type, and no names. So fields match by number, renaming one
is free, and a reader skips the numbers that it does not know:

    writer  message Order { int32 id = 1; string note = 2; }
    reader  message Order { int64 order_id = 1; bool paid = 3; }

A type may change only to one that is encoded alike. A oneof keeps only the last of its fields that it reads,
so fields that a writer could set together may not move into one.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from mqhost.schema_registry.formats.limits import Budget
from mqhost.schema_registry.formats.protobuf.names import Symbol
from mqhost.schema_registry.formats.protobuf.tree import SCALARS, Enum, Field, File, Message, scopes
from mqhost.schema_registry.formats.schema import Fault

_ENCODED_ALIKE = (
    ("int32", "int64", "uint32", "uint64", "bool"),
    ("sint32", "sint64"),
    ("string", "bytes"),
    ("fixed32", "sfixed32"),
    ("fixed64", "sfixed64"),
    ("float",),
    ("double",),
)
_ENCODINGS = {name: group[0] for group in _ENCODED_ALIKE for name in group}


class Side(NamedTuple):
    """A normalized file, and the normalized types that it can use."""

    file: File
    symbols: Mapping[str, Symbol]

    def encoding(self, type_name: str) -> str:
        if type_name in SCALARS:
            return _ENCODINGS[type_name]
        symbol = self.symbols.get(type_name)
        return "int32" if symbol and isinstance(symbol.definition, Enum) else "message"


def faults(reader: Side, writer: Side, budget: Budget) -> Iterator[Fault]:
    if reader.file.package != writer.file.package:
        packages = f"'{reader.file.package}' in the <reader> schema, but '{writer.file.package}'"
        yield Fault("PACKAGE_CHANGED", f"The package is {packages} in the <writer> schema")
        return
    own = {name for name, _ in scopes(reader.file, reader.file.prefix)}
    waiting = [name for name, scope in scopes(writer.file, writer.file.prefix) if isinstance(scope, Message)]
    seen = set(waiting)
    for name in waiting:  # Imported messages join the list when a field is found to use them.
        budget.spend()
        path = "#" + name.removeprefix(writer.file.prefix).replace(".", "/")
        read, written = reader.symbols.get(name), writer.symbols.get(name)
        if written is None or not isinstance(written.definition, Message):
            continue
        if not written.path and name not in own:
            yield Fault(
                "MESSAGE_REMOVED", f"The <reader> schema lacks the <writer> schema's message at path '{path}'"
            )
        elif read and isinstance(read.definition, Message):
            read_fields = {field.number: field for field in read.definition.all_fields}
            written_fields = {field.number: field for field in written.definition.all_fields}
            budget.spend(len(read_fields) + len(written_fields))
            yield from _oneof_faults(read.definition, written.definition, path)
            for number in sorted(read_fields | written_fields):
                pair = read_fields.get(number), written_fields.get(number)
                yield from _field_faults(reader, writer, *pair, f"{path}/{number}")
                if pair[0] and pair[1] and pair[0].type == pair[1].type and pair[0].type not in seen:
                    seen.add(pair[0].type)
                    waiting.append(pair[0].type)


def _field_faults(
    reader: Side, writer: Side, read: Field | None, written: Field | None, path: str
) -> Iterator[Fault]:
    if read is None or written is None:
        for field, rule, has, lacks in (
            (read, "ADDED", "reader", "writer"),
            (written, "REMOVED", "writer", "reader"),
        ):
            if field and field.label == "required":
                problem = f"is required in the <{has}> schema, and missing in the <{lacks}> schema"
                yield Fault(f"REQUIRED_FIELD_{rule}", f"The field '{field.name}' at path '{path}' {problem}")
        return
    encodings = reader.encoding(read.type), writer.encoding(written.type)
    if bool(read.map_key) != bool(written.map_key) or encodings.count("message") == 1:
        rule = "FIELD_KIND_CHANGED"
    elif encodings[0] != encodings[1] or _ENCODINGS.get(read.map_key) != _ENCODINGS.get(written.map_key):
        rule = "FIELD_SCALAR_KIND_CHANGED"
    elif encodings[0] == "message" and read.type != written.type:
        rule = "FIELD_NAMED_TYPE_CHANGED"
    elif encodings[0] not in ("message", "string") and read.label and written.label not in ("", read.label):
        rule = "FIELD_NUMERIC_LABEL_CHANGED"  # Repeated numbers are packed, which changes their wire type.
    else:
        return
    problem = f"is {_declared(read)} in the <reader> schema, but {_declared(written)} in the <writer> schema"
    yield Fault(rule, f"The field '{read.name}' at path '{path}' {problem}")


def _oneof_faults(reader: Message, writer: Message, path: str) -> Iterator[Fault]:
    written_oneofs = {oneof.name: oneof for oneof in writer.oneofs}
    outside = {field.number for field in writer.fields}
    inside = {field.number for oneof in writer.oneofs for field in oneof.fields}
    for oneof in reader.oneofs:
        numbers = {field.number for field in oneof.fields}
        place = f"The oneof at path '{path}/{oneof.name}' in the <reader> schema"
        moved = [f"'{field.name}'" for field in oneof.fields if field.number in outside]
        if len(moved) > 1 or (moved and not numbers.isdisjoint(inside)):
            rule = "MULTIPLE_FIELDS_MOVED_TO_ONEOF" if len(moved) > 1 else "FIELD_MOVED_TO_EXISTING_ONEOF"
            yield Fault(
                rule, f"{place} holds {', '.join(moved)}, which the <writer> schema has outside a oneof"
            )
        written = written_oneofs.pop(oneof.name, None)
        for field in written.fields if written else ():
            if field.number not in numbers:
                yield Fault(
                    "ONEOF_FIELD_REMOVED", f"{place} lacks the <writer> schema's field '{field.name}'"
                )


def _declared(field: Field) -> str:
    type_name = field.type.removeprefix(".")
    return f"map<{field.map_key}, {type_name}>" if field.map_key else f"{field.label} {type_name}".lstrip()
