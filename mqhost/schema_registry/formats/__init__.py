"""Avro, JSON Schema and Protobuf, as Confluent's registry parses, prints and compares them.

Nothing here does IO. The caller looks up a schema's references and passes them in, so no schema can make
mqhost fetch a URL or open a file. A format's code and libraries are imported when it is first used.
"""

from collections.abc import Sequence

from mqhost.schema_registry.formats.compatibility import LEVELS, incompatibilities
from mqhost.schema_registry.formats.errors import (
    ComparisonTooLongError,
    InvalidSchemaError,
    InvalidValueError,
    MissingExtraError,
    SchemaError,
    SchemaTooLargeError,
)
from mqhost.schema_registry.formats.limits import check_size
from mqhost.schema_registry.formats.schema import Reference, Schema
from mqhost.schema_registry.formats.wire import Framed, frame, unframe

__all__ = [
    "LEVELS",
    "SCHEMA_TYPES",
    "ComparisonTooLongError",
    "Framed",
    "InvalidSchemaError",
    "InvalidValueError",
    "MissingExtraError",
    "Reference",
    "Schema",
    "SchemaError",
    "SchemaTooLargeError",
    "frame",
    "incompatibilities",
    "parse",
    "unframe",
]

SCHEMA_TYPES = ("JSON", "PROTOBUF", "AVRO")  # In the order of Confluent's `/schemas/types`.


def parse(schema_type: str, text: str, references: Sequence[Reference] = ()) -> Schema:
    """Read a schema. `references` are its direct ones, each of which holds its own."""
    if schema_type not in SCHEMA_TYPES:
        raise InvalidSchemaError(f"Invalid schema type {schema_type[:100]}: use AVRO, JSON or PROTOBUF.")
    check_size(text)
    for reference in references:
        if reference.schema.schema_type != schema_type:
            raise InvalidSchemaError(
                f"The reference '{reference.name}' is {reference.schema.schema_type}, not {schema_type}."
            )
    if schema_type == "AVRO":
        from mqhost.schema_registry.formats.avro.schema import AvroSchema

        return AvroSchema(text, references)
    if schema_type == "JSON":
        from mqhost.schema_registry.formats.json_schema.schema import JsonSchema

        return JsonSchema(text, references)
    try:
        from mqhost.schema_registry.formats.protobuf.schema import ProtobufSchema
    except ModuleNotFoundError as error:
        if not (error.name or "").startswith("google"):
            raise
        raise MissingExtraError(
            "Protobuf schemas need the extra mqhost[protobuf]: install mqhost again with [protobuf] after "
            "its name or path."
        ) from error
    return ProtobufSchema(text, references)
