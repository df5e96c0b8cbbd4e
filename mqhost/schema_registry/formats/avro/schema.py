"""An Avro schema, with the types that its references define."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

from mqhost.schema_registry.formats.avro import decoder, parser
from mqhost.schema_registry.formats.avro.encoder import Encoder
from mqhost.schema_registry.formats.avro.printer import printed
from mqhost.schema_registry.formats.avro.resolution import Resolution
from mqhost.schema_registry.formats.avro.types import Type
from mqhost.schema_registry.formats.errors import InvalidValueError
from mqhost.schema_registry.formats.limits import Budget, check_size, within_stack
from mqhost.schema_registry.formats.schema import Fault, Reference, Schema
from mqhost.schema_registry.formats.varints import Cursor, varint


class AvroSchema(Schema):
    schema_type = "AVRO"
    _root: Type
    _defined: dict[str, Type]

    def __init__(self, text: str, references: Sequence[Reference] = ()) -> None:
        super().__init__(references)
        referenced = [each.schema for each in self.all_references() if isinstance(each.schema, AvroSchema)]
        # Only a reference's outermost type is printed as a name. Java writes out the types inside it.
        self._referenced_names = [schema._root.full_name for schema in referenced]
        types = {name: each for schema in reversed(referenced) for name, each in schema._defined.items()}
        with within_stack():
            self._root, self._defined = parser.parse(text, types)
            self.text = printed(self._root, self._referenced_names)
            if self.text != text:
                # Printing moves a definition to its first use, which can nest it deeper. What is stored
                # must be readable again, so find out now.
                check_size(self.text)
                parser.parse(self.text, types)

    def normalized(self) -> Self:
        with within_stack():
            return type(self)(printed(self._root, self._referenced_names, normalize=True), self.references)

    @cached_property
    def meaning(self) -> str:
        with within_stack():
            return printed(self._root, normalize=True)

    def formatted(self, form: str | None) -> str:
        with within_stack():
            return printed(self._root) if (form or "").lower() == "resolved" else self.text

    def faults_reading(self, writer: Self, budget: Budget, *, lenient: bool) -> list[Fault]:
        return Resolution(budget).faults(self._root, writer._root)

    def encode(self, value: object, *, message: str | None = None) -> bytes:
        with within_stack(InvalidValueError, "The value"):
            data = Encoder().encode(value, self._root)
        if self._root.kind == "bytes":  # Confluent's serializers leave out the length of bare bytes.
            cursor = Cursor(data)
            return cursor.take(cursor.varint())
        return data

    def decode(self, payload: bytes, *, as_json: bool = False) -> object:
        if self._root.kind == "bytes":
            payload = varint(len(payload)) + payload
        with within_stack(InvalidValueError, "The value"):
            return decoder.decode(payload, self._root, as_json=as_json)
