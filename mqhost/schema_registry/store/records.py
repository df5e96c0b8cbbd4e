"""The records of `_schemas`, in Confluent's format, and what each does to the state.

    {"keytype":"SCHEMA","subject":"a","version":1,"magic":1}   a version; a soft delete writes it again
    {"keytype":"DELETE_SUBJECT","subject":"a","magic":0}       every version up to a number is soft-deleted
    {"keytype":"CONFIG","subject":"a","magic":0}               no subject means the default context
    {"keytype":"MODE","subject":"a","magic":0}

A null value deletes what the key names. The topic is compacted, and compaction compares keys as bytes, so
the order of a key's fields must be Confluent's, with no spaces.
"""

import orjson

from mqhost.schema_registry import subjects
from mqhost.schema_registry.config import Config
from mqhost.schema_registry.documents import Document, as_object, boolean_in, integer_in, text_in, wrong_type
from mqhost.schema_registry.store.state import MODES, State
from mqhost.schema_registry.versions import Content, Version, metadata_in, references_in

KeyValue = tuple[bytes, bytes | None]

NO_OPERATION: KeyValue = (b'{"keytype":"NOOP","magic":0}', None)


def version_record(version: Version, *, deleted: bool = False) -> KeyValue:
    value = {"subject": version.subject, "version": version.number, "id": version.id}
    return _version_key(version), orjson.dumps(value | version.content.to_document() | {"deleted": deleted})


def version_tombstone(version: Version) -> KeyValue:
    return _version_key(version), None


def subject_deletion(subject: str, up_to_number: int) -> KeyValue:
    return _subject_record("DELETE_SUBJECT", subject, {"version": up_to_number})


def config_record(scope: str, config: Config | None) -> KeyValue:
    return _subject_record("CONFIG", scope, None if config is None else config.to_document())


def mode_record(scope: str, mode: str | None) -> KeyValue:
    return _subject_record("MODE", scope, None if mode is None else {"mode": mode})


def _version_key(version: Version) -> bytes:
    return orjson.dumps(
        {"keytype": "SCHEMA", "subject": version.subject, "version": version.number, "magic": 1}
    )


def _subject_record(keytype: str, scope: str, value: Document | None) -> KeyValue:
    named = {"subject": scope} if scope else {}
    return orjson.dumps({"keytype": keytype, **named, "magic": 0}), None if value is None else orjson.dumps(
        named | value
    )


def replay(state: State, key_bytes: bytes, value_bytes: bytes | None, time_ms: int) -> Version | None:
    """Apply one record, and return the version that it stores, if any. Unknown types are skipped.

    A malformed record changes nothing, and raises a `Refusal` or a `JSONDecodeError`.
    """
    key = as_object(orjson.loads(key_bytes), "key")
    keytype, subject = key.get("keytype"), subjects.qualify(text_in(key, "subject") or "")
    if keytype not in ("SCHEMA", "DELETE_SUBJECT", "CONFIG", "MODE"):
        return None
    value = None if value_bytes is None else as_object(orjson.loads(value_bytes), "value")
    match keytype, value:
        case "SCHEMA", None:
            state.remove(subject, _number(key, "version"))
        case "SCHEMA", dict(stored):
            version = _read_version(subject, _number(key, "version"), stored, time_ms)
            state.put(version)
            return version
        case "DELETE_SUBJECT", dict(stored):
            up_to_number = _number(stored, "version")
            for each in state.versions(subject):
                each.is_deleted = each.number <= up_to_number
        case "CONFIG", None:
            state.configs.pop(subject, None)
        case "CONFIG", dict(stored):
            state.configs[subject] = Config.from_document(stored)
        case "MODE", None:
            state.modes.pop(subject, None)
        case "MODE", dict(stored):
            if stored.get("mode") not in MODES:
                raise wrong_type("mode", " or ".join(MODES))
            state.modes[subject] = stored["mode"]
    return None


def _read_version(subject: str, number: int, value: Document, time_ms: int) -> Version:
    text = text_in(value, "schema")
    if text is None:
        raise wrong_type("schema", "a string")
    content = Content(text_in(value, "schemaType") or "AVRO", text, references_in(value), metadata_in(value))
    return Version(
        subject, number, _number(value, "id"), content, bool(boolean_in(value, "deleted")), time_ms
    )


def _number(document: Document, name: str) -> int:
    number = integer_in(document, name)
    if number is None:
        raise wrong_type(name, "a whole number")
    return number
