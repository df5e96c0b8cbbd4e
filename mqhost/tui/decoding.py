"""Records that a schema wrote, as JSON text for the Records view to show and search."""

from mqhost.client.records import Record
from mqhost.client.registry import Registry, RegistryError
from mqhost.client.serdes import Decoder, as_json_text
from mqhost.schema_registry.formats import SchemaError


class Decoding:
    def __init__(self, registry: Registry) -> None:
        self._decoder = Decoder(registry, as_json=True)

    def readable(self, record: Record) -> tuple[Record, str]:
        """The record to show, and a note on its schemas. What cannot be decoded is shown as it is."""
        try:
            decoded = self._decoder.decode(record)
        except (SchemaError, RegistryError) as error:
            return record, str(error)
        ids = {"key": decoded.key_schema_id, "value": decoded.value_schema_id}
        return as_json_text(decoded), ", ".join(f"{part}: id {each}" for part, each in ids.items() if each)
