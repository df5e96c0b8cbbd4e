"""`consume --decode`. A record that cannot be decoded is printed as it is, so that it hides no later one."""

from collections.abc import Callable

from mqhost.cli.output import json_for_stdout, note
from mqhost.client.records import Record
from mqhost.client.registry import Registry
from mqhost.client.serdes import Decoder, as_json_line, as_json_text
from mqhost.schema_registry.formats import SchemaError
from mqhost.text import counted

_MOST_EXPLAINED = 10


class Decoding:
    def __init__(self, registry: Registry, render: Callable[[Record], bytes], *, as_json_lines: bool) -> None:
        self._decoder = Decoder(registry, as_json=True)
        self._render = render
        self._as_json_lines = as_json_lines
        self._failure_count = 0

    def __call__(self, record: Record) -> bytes:
        try:
            decoded = self._decoder.decode(record)
        except SchemaError as error:
            self._failure_count += 1
            if self._failure_count <= _MOST_EXPLAINED:
                note(str(error))
            return self._render(record)
        if self._as_json_lines:
            return json_for_stdout(as_json_line(decoded).decode()).encode() + b"\n"
        return self._render(as_json_text(decoded))

    def finish(self) -> bool:
        """Whether any record could not be decoded."""
        if self._failure_count:
            note(f"Printed {counted(self._failure_count, 'record')} without decoding.")
        return bool(self._failure_count)
