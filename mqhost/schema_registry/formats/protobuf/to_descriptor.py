"""Turns a linked .proto file into the `FileDescriptorProto` that protoc would make of it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from google.protobuf import descriptor_pb2 as descriptors
from google.protobuf import text_encoding, text_format
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import Message as Proto

from mqhost.schema_registry.formats.protobuf.names import Symbol
from mqhost.schema_registry.formats.protobuf.normalization import merged_options
from mqhost.schema_registry.formats.protobuf.pools import new_message
from mqhost.schema_registry.formats.protobuf.printer import value_text
from mqhost.schema_registry.formats.protobuf.tree import (
    SCALARS,
    Enum,
    Field,
    File,
    Message,
    Option,
    Scope,
    Span,
    camel_case,
)

_Field = descriptors.FieldDescriptorProto


class DescriptorBuilder:
    """Custom options are set last, since the file itself may declare them."""

    def __init__(self, file: File, symbols: Mapping[str, Symbol], imports: list[str]) -> None:
        self._symbols = symbols
        self._is_proto3 = file.syntax == "proto3"
        self.custom_options: list[tuple[Proto, Option]] = []
        self.descriptor = target = descriptors.FileDescriptorProto(
            name="default",  # What Confluent calls every file.
            package=file.package or None,
            syntax="proto3" if self._is_proto3 else None,
            dependency=imports,
            public_dependency=[index for index, path in enumerate(imports) if path in file.public_imports],
        )
        for message in file.messages:
            self._message(message, target.message_type.add(), file.prefix)
        self._rest_of_scope(file, target)
        for service in file.services:
            added = target.service.add(name=service.name)
            self._options(service.options, added.options)
            for each in service.methods:
                method = added.method.add(name=each.name, input_type=each.request, output_type=each.response)
                if each.streams_requests:
                    method.client_streaming = True
                if each.streams_responses:
                    method.server_streaming = True
                self._options(each.options, method.options)

    def set_custom_options(self, pool: DescriptorPool) -> None:
        """A descriptor holds options by number, so one that nothing declares is left out."""
        for target, (name, value) in self.custom_options:
            with suppress(text_format.ParseError, KeyError):
                parsed = new_message(pool, target.DESCRIPTOR.full_name)
                text_format.Merge(f"[{name[1:-1]}]: {value_text(value)}", parsed, descriptor_pool=pool)
                target.MergeFromString(parsed.SerializePartialToString())

    def _rest_of_scope(self, scope: Scope, target: Any) -> None:
        for enum in scope.enums:
            self._enum(enum, target.enum_type.add())
        for extend in scope.extends:
            for field in extend.fields:
                self._field(field, target.extension.add(extendee=extend.extended))
        self._options(scope.options, target.options)

    def _message(self, message: Message, target: descriptors.DescriptorProto, prefix: str) -> None:
        target.name = message.name
        prefix = f"{prefix}.{message.name}"
        for inner in message.messages:
            self._message(inner, target.nested_type.add(), prefix)
        for oneof in message.oneofs:
            self._options(oneof.options, target.oneof_decl.add(name=oneof.name).options)
        taken_names = {each.name for each in message.all_fields} | {each.name for each in message.oneofs}
        for field in message.fields:
            added = target.field.add()
            self._field(field, added)
            if field.map_key:
                entry = self._map_entry(field, target)
                added.label, added.type = _Field.LABEL_REPEATED, _Field.TYPE_MESSAGE
                added.type_name = f"{prefix}.{entry}"
            elif added.proto3_optional:  # It needs a oneof of its own, after all the real ones.
                name = field.name if field.name.startswith("_") else f"_{field.name}"
                while name in taken_names:
                    name = f"X{name}"
                taken_names.add(name)
                added.oneof_index = len(target.oneof_decl)
                target.oneof_decl.add(name=name)
        for index, oneof in enumerate(message.oneofs):
            for field in oneof.fields:
                self._field(field, target.field.add(oneof_index=index))
        for spans in message.extensions:
            for span in spans:
                target.extension_range.add(start=span.first, end=span.last + 1)
        _reserve(message.reserved, target, past_last=1)
        self._rest_of_scope(message, target)

    def _map_entry(self, field: Field, message: descriptors.DescriptorProto) -> str:
        entry = message.nested_type.add(name=f"{camel_case(f'_{field.name}')}Entry")
        entry.options.map_entry = True
        self._field(Field("", field.map_key, "key", 1), entry.field.add())
        self._field(Field("", field.type, "value", 2), entry.field.add())
        return entry.name

    def _field(self, field: Field, target: descriptors.FieldDescriptorProto) -> None:
        target.name, target.number = field.name, field.number
        target.label = _Field.Label.Value(f"LABEL_{field.label.upper() or 'OPTIONAL'}")
        if self._is_proto3 and field.label == "optional":
            target.proto3_optional = True
        if field.type in SCALARS:
            target.type = _Field.Type.Value(f"TYPE_{field.type.upper()}")
        else:
            is_enum = isinstance(self._symbols[field.type].definition, Enum)
            target.type, target.type_name = _Field.TYPE_ENUM if is_enum else _Field.TYPE_MESSAGE, field.type
        # These two are written as options, but have their own places in a descriptor.
        for name, value in merged_options([o for o in field.options if o.name in ("default", "json_name")]):
            text = value.decode(errors="replace") if isinstance(value, bytes) else value_text(value)
            if name == "json_name":
                target.json_name = text
            elif field.type == "bytes" and isinstance(value, bytes):
                target.default_value = text_encoding.CEscape(value, as_utf8=False)
            else:
                target.default_value = text
        self._options([o for o in field.options if o.name not in ("default", "json_name")], target.options)

    def _enum(self, enum: Enum, target: descriptors.EnumDescriptorProto) -> None:
        target.name = enum.name
        constants = enum.constants
        if self._is_proto3:  # Zero must come first, and normalizing sorts any negative numbers before it.
            constants = sorted(constants, key=lambda constant: constant.number != 0)
        for constant in constants:
            self._options(
                constant.options, target.value.add(name=constant.name, number=constant.number).options
            )
        _reserve(enum.reserved, target, past_last=0)
        self._options(enum.options, target.options)

    def _options(self, options: list[Option], target: Proto) -> None:
        for option in merged_options(options):
            if option.name.startswith("("):
                self.custom_options.append((target, option))
            else:
                with suppress(text_format.ParseError):
                    text_format.Merge(f"{option.name}: {value_text(option.value)}", target)


def _reserve(statements: list[list[Span | bytes]], target: Any, past_last: int) -> None:
    """A message's range ends one past its last number, and an enum's ends at it."""
    for statement in statements:
        for item in statement:
            if isinstance(item, bytes):
                target.reserved_name.append(item.decode(errors="replace"))
            else:
                target.reserved_range.add(start=item.first, end=item.last + past_last)
