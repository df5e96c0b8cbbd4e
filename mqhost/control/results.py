"""From what `Cluster` returns to JSON's types. An object has the names of its Python attributes."""

import base64
import dataclasses
import json
import math
import os
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from enum import Enum
from typing import Any

from mqhost.bus.messages.faults import PlainFault
from mqhost.client.record_files import record_to_json
from mqhost.client.records import Record
from mqhost.cluster.apps import App
from mqhost.cluster.brokers import Broker
from mqhost.cluster.injection import Injection
from mqhost.faults import Fault
from mqhost.observe.events import Event
from mqhost.observe.snapshot import Finding, Snapshot


def to_json(value: Any) -> Any:
    match value:
        case Enum():
            return to_json(value.value)
        case None | str() | int():
            return value
        case float():
            return value if math.isfinite(value) else None
        case bytes():
            return base64.b64encode(value).decode()
        case os.PathLike():
            return os.fspath(value)
        case datetime():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
        case Record():
            return json.loads(record_to_json(value))
        case Fault():
            plain = PlainFault.of(value)
            return {"fault": plain.kind, **to_json(plain.arguments)}
        case Injection():
            return {"id": value.id, "hits": value.hits, **to_json(value.fault)}
        case Broker() | App():  # An app's output is long, so it has to be asked for.
            return _attributes(value, ["id", *(name for name in _properties(value) if name != "output")])
        case Mapping():
            return {str(key): to_json(each) for key, each in value.items()}
        case tuple() if hasattr(value, "_fields"):
            return _attributes(value, value._fields)
        case set() | frozenset():
            return list(map(to_json, sorted(value)))
        case list() | tuple():
            return list(map(to_json, value))
    names = [field.name for field in dataclasses.fields(value)]
    # A snapshot's properties only repeat its fields in another order.
    document = _attributes(value, names if isinstance(value, Snapshot) else names + _properties(value))
    return document | {"sentence": str(value)} if isinstance(value, Event | Finding) else document


def _properties(value: object) -> list[str]:
    return [name for name, member in vars(type(value)).items() if isinstance(member, property)]


def _attributes(value: object, names: Iterable[str]) -> dict[str, Any]:
    return {name: to_json(getattr(value, name)) for name in names if not name.startswith("_")}
