"""Schemas in files: Avro (.avsc), Protobuf (.proto) and JSON Schema (.json)."""

import json
from pathlib import Path

from mqhost.client.registry import SchemaText
from mqhost.errors import ConfigError

_TYPES_BY_SUFFIX = {".avsc": "AVRO", ".proto": "PROTOBUF"}


def read_schema_file(path: Path, schema_type: str | None = None) -> SchemaText:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"Cannot read the schema in {path}: {error.strerror}.") from None
    return schema_from_bytes(data, str(path), schema_type or _TYPES_BY_SUFFIX.get(path.suffix.lower()))


def schema_from_bytes(data: bytes, source: str, schema_type: str | None) -> SchemaText:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError(f"{source} is not UTF-8 text. Save it as UTF-8.") from None
    if not text.strip():
        raise ConfigError(f"{source} is empty. Put a schema in it.")
    return SchemaText(schema_type or _type_of(text, source), text)


def _type_of(text: str, source: str) -> str:
    """Teams keep Avro in .json files too, so that suffix alone does not mean JSON Schema."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ConfigError(
            f"{source} is not JSON ({error}). If it is Protobuf, end its name in .proto, or give --type."
        ) from None
    match document:
        case {"schema": str()} if "type" not in document:
            # As a JSON Schema this would be valid, and would let every value through.
            raise ConfigError(
                f'{source} is a registry\'s request or reply. Keep only the text of its "schema".'
            )
        case str() | list() | {"type": "record" | "enum" | "fixed" | "map"}:
            return "AVRO"
        case {"$schema": _} | {"properties": _} | {"type": "object"}:
            return "JSON"
    if source.lower().endswith(".json"):
        return "JSON"
    raise ConfigError(
        f"{source} could be Avro or JSON Schema. End its name in .avsc or .json, or give --type."
    )
