"""A topic's `key_schema` and `value_schema`: checked before a start or reset, and registered after it."""

from pathlib import Path
from typing import NamedTuple

from mqhost.client.records import NewRecord
from mqhost.client.registry import INCOMPATIBLE, Registry, RegistryError, SchemaText
from mqhost.client.schema_files import read_schema_file
from mqhost.client.serdes import Encoder
from mqhost.config.cluster import TopicSpec
from mqhost.errors import ConfigError
from mqhost.schema_registry.formats import SchemaError, frame, parse
from mqhost.text import shell_command

# A `records_file` is encoded before there is a registry to give an id. Its records carry this one meanwhile.
_ID_TO_COME = 2**31 - 1
_START_WITHOUT_ID = frame(_ID_TO_COME, b"")


class DeclaredSchema(NamedTuple):
    part: str  # "key" or "value".
    subject: str
    path: str
    text: SchemaText
    encoder: Encoder

    def register(self, registry: Registry, records: list[NewRecord]) -> list[NewRecord]:
        """Return the topic's records with the id that the schema got."""
        try:
            start = frame(registry.register(self.subject, self.text), b"")
        except RegistryError as error:
            advice = ""
            if error.code == INCOMPATIBLE:
                advice = (
                    " To drop the earlier versions, start with --schema-registry and without this line, "
                    f"and run `{shell_command('mqhost schema delete', self.subject)}`."
                )
            cause = str(error).partition(", {oldSchemaVersion")[0].removesuffix(".")
            raise ConfigError(
                f"The {self.part}_schema {self.path} was not registered. {cause}.{advice}"
            ) from None

        def with_id(data: bytes | None) -> bytes | None:
            if data is None or not data.startswith(_START_WITHOUT_ID):  # Null, or given in base64.
                return data
            return start + data.removeprefix(_START_WITHOUT_ID)

        if self.part == "key":
            return [record._replace(key=with_id(record.key)) for record in records]
        return [record._replace(value=with_id(record.value)) for record in records]


def read_declared_schemas(topic: TopicSpec) -> list[DeclaredSchema]:
    found = []
    for part, path in topic.schema_files.items():
        text = read_schema_file(Path(path))
        try:
            schema = parse(text.schema_type, text.text)
        except SchemaError as error:
            raise ConfigError(f"{path}: {error}") from None
        found.append(DeclaredSchema(part, f"{topic.name}-{part}", path, text, Encoder(_ID_TO_COME, schema)))
    return found
