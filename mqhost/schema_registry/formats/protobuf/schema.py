"""A Protobuf schema, from .proto text or from a base64 descriptor, with the files that it imports."""

import base64
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import islice
from typing import Self

import google.type  # noqa: F401  Without it, the extra is only half there, and the error should say so now.
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from mqhost.schema_registry.formats.errors import InvalidSchemaError, InvalidValueError
from mqhost.schema_registry.formats.limits import MAX_REPORTED_FAULTS, Budget, check_size, within_stack
from mqhost.schema_registry.formats.protobuf import built_in, comparison, normalization, parser, values
from mqhost.schema_registry.formats.protobuf.from_descriptor import file_from
from mqhost.schema_registry.formats.protobuf.linking import link
from mqhost.schema_registry.formats.protobuf.names import Names, Symbol, symbols_of
from mqhost.schema_registry.formats.protobuf.pools import pool_of
from mqhost.schema_registry.formats.protobuf.printer import printed
from mqhost.schema_registry.formats.protobuf.to_descriptor import DescriptorBuilder
from mqhost.schema_registry.formats.protobuf.tree import File
from mqhost.schema_registry.formats.schema import Fault, Reference, Schema


class ProtobufSchema(Schema):
    schema_type = "PROTOBUF"
    _file: File  # With every name in full.
    _imports: dict[str, "ProtobufSchema"]  # By path. One that nothing supplies is left out.

    def __init__(self, text: str, references: Sequence[Reference] = ()) -> None:
        super().__init__(references)
        self._referenced = {
            each.name: each.schema
            for each in self.all_references()
            if isinstance(each.schema, ProtobufSchema)
        }
        with within_stack():
            # Real .proto text always holds a brace or a semicolon, which base64 cannot.
            if re.fullmatch(r"[A-Za-z0-9+/]++={0,2}", text.strip()):
                # Printing and reading it again proves that the stored text can be read.
                text = self._text_of_descriptor(text.strip())
            self._file = parser.parse(text)
            self.text = printed(self._file)
            if not self.text:
                raise InvalidSchemaError("The schema is empty.")
            check_size(self.text)
            self._imports = self._found([*self._file.imports, *self._file.public_imports])
            imported = self._symbols_of(
                _with_their_imports(self._imports | self._referenced), normalized=False
            )
            self._names = Names(imported | symbols_of(self._file), _built_in_symbols)
            link(self._file, self._names)
            self._imports |= self._found(self._names.paths_used_without_import)

    def _text_of_descriptor(self, encoded: str) -> str:
        @cache
        def pool() -> DescriptorPool:
            imports = self._found(descriptor.dependency)
            own = _renamed(descriptor, "default")
            own.ClearField("public_dependency")
            own.dependency[:] = imports
            return pool_of([*_descriptors(imports), own])

        try:
            descriptor = FileDescriptorProto.FromString(base64.b64decode(encoded + "=="))
            return printed(file_from(descriptor, pool))
        # A string that is not UTF-8 comes out of a descriptor as bytes, hence the last two.
        except (DecodeError, ValueError, TypeError, AttributeError):
            raise InvalidSchemaError(
                "The schema is neither .proto text nor a descriptor in base64."
            ) from None

    def _found(self, paths: Iterable[str]) -> dict[str, "ProtobufSchema"]:
        known = [path for path in paths if path in self._referenced or path in built_in.PATHS]
        return {path: self._referenced.get(path) or _built_in(path) for path in known}

    @staticmethod
    def _symbols_of(files: dict[str, "ProtobufSchema"], *, normalized: bool) -> dict[str, Symbol]:
        return {
            name: symbol
            for path, each in files.items()
            for name, symbol in symbols_of(each._normalized_file if normalized else each._file, path).items()
        }

    @cached_property
    def _normalized_file(self) -> File:
        with within_stack():
            return normalization.normalized(self._file)

    def normalized(self) -> Self:
        return type(self)(printed(self._normalized_file) or self.text, self.references)

    @cached_property
    def meaning(self) -> str:
        return self.text + self._digest_of_references()

    def formatted(self, form: str | None) -> str:
        if (form or "").lower() != "serialized":
            return self.text
        return base64.b64encode(self._descriptor.SerializeToString()).decode()

    @cached_property
    def _descriptor(self) -> FileDescriptorProto:
        with within_stack():
            builder = DescriptorBuilder(self._file, self._names.symbols, list(self._imports))
            # Confluent takes files that Protobuf's library refuses. They are served without custom options.
            with suppress(InvalidSchemaError):
                if builder.custom_options:
                    builder.set_custom_options(pool_of([*_descriptors(self._imports), builder.descriptor]))
        return builder.descriptor

    @cached_property
    def _pool(self) -> DescriptorPool:
        return pool_of([*_descriptors(self._imports), self._descriptor])

    def faults_reading(self, writer: Self, budget: Budget, *, lenient: bool) -> list[Fault]:
        return list(islice(comparison.faults(self._side, writer._side, budget), MAX_REPORTED_FAULTS))

    @cached_property
    def _side(self) -> comparison.Side:
        files = _with_their_imports(self._imports | self._referenced) | {"": self}
        return comparison.Side(self._normalized_file, self._symbols_of(files, normalized=True))

    def encode(self, value: object, *, message: str | None = None) -> bytes:
        with within_stack(InvalidValueError, "The value"):
            return values.encode(value, self._descriptor, self._pool, message)

    def decode(self, payload: bytes, *, as_json: bool = False) -> object:
        with within_stack(InvalidValueError, "The value"):
            return values.decode(payload, self._descriptor, self._pool)


def _with_their_imports(files: dict[str, ProtobufSchema]) -> dict[str, ProtobufSchema]:
    """Each file comes after those that it imports."""
    result: dict[str, ProtobufSchema] = {}
    entered: set[str] = set()

    def add(path: str, schema: ProtobufSchema) -> None:
        if path not in entered:
            entered.add(path)
            for inner in schema._imports.items():
                add(*inner)
            result[path] = schema

    for each in files.items():
        add(*each)
    return result


def _descriptors(files: dict[str, ProtobufSchema]) -> list[FileDescriptorProto]:
    return [_renamed(schema._descriptor, path) for path, schema in _with_their_imports(files).items()]


def _renamed(descriptor: FileDescriptorProto, name: str) -> FileDescriptorProto:
    copy = FileDescriptorProto()
    copy.CopyFrom(descriptor)
    copy.name = name
    return copy


@cache
def _built_in(path: str) -> ProtobufSchema:
    if path in built_in.CONFLUENT_FILES:
        return ProtobufSchema(built_in.CONFLUENT_FILES[path])
    descriptor = built_in.google_descriptor(path)
    schema = ProtobufSchema(base64.b64encode(descriptor.SerializeToString()).decode())
    schema._descriptor = descriptor
    return schema


@cache
def _symbols_of_built_in(path: str) -> dict[str, Symbol]:
    return symbols_of(_built_in(path)._file, path)


def _built_in_symbols(full_name: str) -> Iterable[dict[str, Symbol]]:
    return map(_symbols_of_built_in, built_in.paths_in_package_of(full_name))
