"""Turns a `FileDescriptorProto`, which most serializers send, into the .proto file that it describes."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from google.protobuf import descriptor_pb2 as descriptors
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import Message as Proto
from google.protobuf.unknown_fields import UnknownFieldSet

from mqhost.schema_registry.formats.errors import InvalidSchemaError
from mqhost.schema_registry.formats.protobuf.pools import new_message
from mqhost.schema_registry.formats.protobuf.tokens import Tokens
from mqhost.schema_registry.formats.protobuf.tree import (
    MAX_FIELD_NUMBER,
    Constant,
    Enum,
    Extend,
    Field,
    File,
    Message,
    Method,
    Oneof,
    Option,
    Service,
    Span,
    Value,
)

_Field = descriptors.FieldDescriptorProto


def file_from(descriptor: descriptors.FileDescriptorProto, pool: Callable[[], DescriptorPool]) -> File:
    """`pool` is called only to name custom options, which a descriptor holds by number."""
    if descriptor.syntax == "editions":
        raise InvalidSchemaError(
            "Editions are not supported, as in Confluent's registry: use proto2 or proto3."
        )
    return _Converter(descriptor.syntax == "proto3", pool).file(descriptor)


class _Converter:
    def __init__(self, is_proto3: bool, pool: Callable[[], DescriptorPool]) -> None:
        self._is_proto3 = is_proto3
        self._pool = pool

    def file(self, source: descriptors.FileDescriptorProto) -> File:
        public = set(source.public_dependency)
        return File(
            source.syntax,
            source.package,
            [path for index, path in enumerate(source.dependency) if index not in public],
            [path for index, path in enumerate(source.dependency) if index in public],
            [self._service(service) for service in source.service],
            messages=[self._message(message) for message in source.message_type],
            enums=[self._enum(enum) for enum in source.enum_type],
            extends=self._extends(source.extension),
            options=self._options(source.options),
        )

    def _message(self, source: descriptors.DescriptorProto) -> Message:
        message = Message(
            source.name,
            reserved=[[Span(r.start, min(r.end - 1, MAX_FIELD_NUMBER))] for r in source.reserved_range],
            extensions=[[Span(r.start, min(r.end - 1, MAX_FIELD_NUMBER))] for r in source.extension_range],
            messages=[self._message(inner) for inner in source.nested_type],
            enums=[self._enum(enum) for enum in source.enum_type],
            extends=self._extends(source.extension),
            options=self._options(source.options),
        )
        message.reserved += [[name.encode()] for name in source.reserved_name]
        oneofs = [Oneof(oneof.name, options=self._options(oneof.options)) for oneof in source.oneof_decl]
        for field in source.field:
            # A proto3 `optional` field sits alone in a oneof that nobody wrote.
            if not field.HasField("oneof_index") or field.proto3_optional:
                message.fields.append(self._field(field))
            elif 0 <= field.oneof_index < len(oneofs):
                oneofs[field.oneof_index].fields.append(self._field(field, in_oneof=True))
            else:
                raise InvalidSchemaError(
                    f"The descriptor puts the field '{field.name}' in a oneof that it lacks."
                )
        message.oneofs = [oneof for oneof in oneofs if oneof.fields]
        return message

    def _field(self, source: descriptors.FieldDescriptorProto, *, in_oneof: bool = False) -> Field:
        if source.type == _Field.TYPE_GROUP:
            raise InvalidSchemaError(f"The field '{source.name}' is a group. Use a nested message instead.")
        label = _Field.Label.Name(source.label).removeprefix("LABEL_").lower()
        if in_oneof or (label == "optional" and self._is_proto3 and not source.proto3_optional):
            label = ""
        type_name = source.type_name or _Field.Type.Name(source.type).removeprefix("TYPE_").lower()
        options = self._options(source.options)
        if source.HasField("default_value"):
            default: Value = source.default_value
            if type_name == "string":
                default = source.default_value.encode()
            elif type_name == "bytes":
                default = Tokens(f'"{source.default_value}"').string()
            options.append(Option("default", default))
        if source.HasField("json_name"):
            options.append(Option("json_name", source.json_name.encode()))
        return Field(label, type_name, source.name, source.number, options)

    def _extends(self, fields: Iterable[descriptors.FieldDescriptorProto]) -> list[Extend]:
        extends: dict[str, Extend] = {}
        for field in fields:
            extends.setdefault(field.extendee, Extend(field.extendee)).fields.append(self._field(field))
        return list(extends.values())

    def _enum(self, source: descriptors.EnumDescriptorProto) -> Enum:
        constants = [Constant(each.name, each.number, self._options(each.options)) for each in source.value]
        enum = Enum(source.name, constants, self._options(source.options))
        enum.reserved += [[Span(each.start, each.end)] for each in source.reserved_range]
        enum.reserved += [[name.encode()] for name in source.reserved_name]
        return enum

    def _service(self, source: descriptors.ServiceDescriptorProto) -> Service:
        methods = [
            Method(
                m.name,
                m.input_type,
                m.output_type,
                m.client_streaming,
                m.server_streaming,
                self._options(m.options),
            )
            for m in source.method
        ]
        return Service(source.name, methods, self._options(source.options))

    def _options(self, source: Proto) -> list[Option]:
        if len(UnknownFieldSet(source)) or any(field.is_extension for field, _ in source.ListFields()):
            with suppress(KeyError):  # Then nothing that the file imports can declare a custom option.
                named = new_message(self._pool(), source.DESCRIPTOR.full_name)
                named.ParseFromString(source.SerializePartialToString())
                source = named
        options = []
        for field, value in sorted(source.ListFields(), key=lambda item: _place(item[0])):
            name = f"({field.full_name})" if field.is_extension else field.name
            converted = _value(field, value)
            options += [
                Option(name, each) for each in (converted if isinstance(converted, list) else [converted])
            ]
        return options


def _place(field: Any) -> tuple[bool, int]:
    """Confluent prints the standard options in the order that descriptor.proto declares them."""
    return (True, field.number) if field.is_extension else (False, field.index)


def _value(field: Any, value: Any) -> Value:
    if isinstance(value, Proto):
        return {f"[{f.full_name}]" if f.is_extension else f.name: _value(f, v) for f, v in value.ListFields()}
    if isinstance(value, str | bytes):
        return value.encode() if isinstance(value, str) else value
    if isinstance(value, int) and field.enum_type and value in field.enum_type.values_by_number:
        return str(field.enum_type.values_by_number[value].name)
    if isinstance(value, float) and field.type == _Field.TYPE_FLOAT:
        return f"{value:.7g}"  # Further digits come from widening it to a double.
    if isinstance(value, int | float):
        return str(value).lower()
    if field.message_type and field.message_type.GetOptions().map_entry:
        key_field, value_field = field.message_type.fields
        return [{"key": _value(key_field, k), "value": _value(value_field, value[k])} for k in sorted(value)]
    return [_value(field, item) for item in value]
