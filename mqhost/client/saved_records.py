"""Other tools' names for a record's fields: those of `kcat -J`, `rpk topic consume` and web UIs."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from mqhost.client.json_objects import Number

_OUR_NAMES = {"payload": "value", "content": "value", "ts": "timestamp", "partition_id": "partition"}
# These say where a record was, or how large, and are no part of it.
_REMARKS = {
    *("tstype", "broker", "timestampType", "timestamp_type", "leaderEpoch", "__confluent_index"),
    *("keySize", "valueSize", "headersSize", "serializedKeySize", "serializedValueSize"),
}
_DECODED = ("key_schema_id", "value_schema_id", "key_error", "payload_error")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def is_saved_record(value: object) -> bool:
    """Whether a tool saved this. Each says where the record was, which an app's own JSON does not."""
    return isinstance(value, dict) and "offset" in value and ("partition" in value or "partition_id" in value)


def in_our_names(saved: dict[str, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in saved.items():
        if name in _DECODED:
            raise ValueError(
                f'"{name}" shows that kcat decoded the bytes, or `consume --decode` did. '
                "Save the records without -s or --decode, or give a schema with which to encode them again"
            )
        if name in _REMARKS:
            continue
        ours = _OUR_NAMES.get(name, name)
        if ours != name and (ours in saved or ours in fields):
            raise ValueError(f'"{name}" gives the {ours} a second time. Keep one')
        fields[ours] = value
    headers = fields.get("headers")
    if isinstance(headers, list):
        fields["headers"] = _listed_headers(headers)
    if type(timestamp := fields.get("timestamp")) is str:
        with suppress(ValueError):  # The caller refuses what is still text.
            # A time with no zone could be any of 24 hours.
            if (moment := datetime.fromisoformat(timestamp)).tzinfo is not None:
                fields["timestamp"] = Number((moment - _EPOCH) // timedelta(milliseconds=1))
    return fields


def _listed_headers(headers: list[Any]) -> list[Any]:
    if not any(isinstance(each, dict) for each in headers) and len(headers) % 2 == 0:
        # kcat lists names and values in turn.
        return [
            {"key": name, "value": value} for name, value in zip(headers[::2], headers[1::2], strict=True)
        ]
    return [
        {"key": each["key"], "value": each["stringValue"]}
        if isinstance(each, dict) and each.keys() == {"key", "stringValue"}
        else each
        for each in headers
    ]
