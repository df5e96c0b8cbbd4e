"""`mqhost dump`: what segment and index files hold. It needs no cluster."""

import json
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mqhost.cli.output import Styled, note, print_json, print_line
from mqhost.cli.parser import Parser
from mqhost.client.record_files import content_fields
from mqhost.coordinator.records import RecordTypes
from mqhost.disk.inspection import SUFFIXES, Batch, Damage, Entry, inspect
from mqhost.errors import MqhostError
from mqhost.layout import parse_partition_name
from mqhost.metadata.nodes import OFFSETS_TOPIC, SHARE_STATE_TOPIC, TRANSACTIONS_TOPIC
from mqhost.protocol.messages import (
    group_records,
    share_group_records,
    share_state_records,
    streams_group_records,
    transaction_records,
)
from mqhost.records.batch import iter_records
from mqhost.records.compression import Codec
from mqhost.records.markers import read_marker
from mqhost.records.record import Record
from mqhost.text import counted

Item = tuple[str, dict[str, Any]]  # A kind and its fields: one line of output.

_RECORD_TYPES = {
    OFFSETS_TOPIC: RecordTypes(group_records, share_group_records, streams_group_records),
    SHARE_STATE_TOPIC: RecordTypes(share_state_records),
    TRANSACTIONS_TOPIC: RecordTypes(transaction_records),
}
_CODECS = {codec.value: codec.name.lower() for codec in Codec}
_STYLES = {"batch": "cyan", "marker": "yellow", "damage": "red"}
_WITHIN_BATCH = ("record", "marker")


def define(parser: Parser) -> None:
    parser.runs(
        dump,
        example="mqhost dump .mqhost/broker-1/orders-0\n"
        "mqhost dump .mqhost/broker-1/orders-0/*.index\n"
        "mqhost dump .mqhost/broker-1/__consumer_offsets-* --json",
        json=True,
    )
    parser.intermixed = True
    parser.add_argument(
        "paths",
        nargs="+",
        type=Path,
        metavar="PATH",
        help=f"a file ({', '.join(SUFFIXES)}), or a partition's directory for all its segments",
    )
    parser.add_switch("--no-records", help="show batches without their records")


def dump(arguments: Namespace) -> int:
    damaged = set()
    for path in [file for given in arguments.paths for file in _files(given)]:
        name = str(path).encode(errors="surrogateescape").decode(errors="backslashreplace")
        if not arguments.json:
            print_line(Styled(name, "bold"))
        for kind, fields in _items(path, with_records=not arguments.no_records):
            if kind == "damage":
                damaged.add(path)
            if arguments.json:
                print_json({"file": name, "kind": kind, **fields}, one_line=True)
            else:
                _print_item(kind, fields)
    if damaged:
        note(f"mqhost: found damage in {counted(len(damaged), 'file')}, or a broker was writing just then.")
    return 1 if damaged else 0


def _files(path: Path) -> list[Path]:
    path.stat()  # Names a path that is missing.
    if path.is_dir():
        if segments := sorted(path.glob(f"{'[0-9]' * 20}.log")):
            return segments
        raise MqhostError(
            f"{path} holds no segment. Name a partition's directory, such as broker-1/orders-0."
        )
    if path.suffix not in SUFFIXES or not path.is_file():
        raise MqhostError(f"{path} is no segment or index. `dump` reads {', '.join(SUFFIXES)} files.")
    return [path]


def _items(path: Path, *, with_records: bool) -> Iterator[Item]:
    topic, _ = parse_partition_name(path.resolve().parent.name) or ("", 0)
    for found in inspect(path):
        match found:
            case Entry(kind, fields):
                yield kind, fields
            case Damage():
                yield "damage", found._asdict()
            case Batch():
                yield "batch", _batch_fields(found)
                try:
                    yield from _contents(found, topic) if with_records else ()
                except ValueError as error:
                    yield "damage", Damage(found.position, str(error))._asdict()


def _batch_fields(batch: Batch) -> dict[str, Any]:
    header = batch.header
    return {
        "base_offset": header.base_offset,
        "last_offset": header.last_offset,
        "record_count": header.record_count,
        "position": batch.position,
        "size_bytes": header.size_bytes,
        "leader_epoch": header.leader_epoch,
        "max_timestamp": header.max_timestamp,
        "log_append_time": header.has_log_append_time,
        "compression": _CODECS.get(header.codec, str(header.codec)),
        "producer_id": None if header.producer_id < 0 else header.producer_id,
        "producer_epoch": None if header.producer_id < 0 else header.producer_epoch,
        "base_sequence": None if header.base_sequence < 0 else header.base_sequence,
        "transactional": header.is_transactional,
        "control": header.is_control,
        "delete_horizon_ms": header.delete_horizon_ms,
    }


def _contents(batch: Batch, topic: str) -> Iterator[Item]:
    for record in iter_records(batch.data):
        place = {"offset": record.offset, "timestamp": record.timestamp}
        if batch.header.is_control:
            committed, coordinator_epoch = read_marker(batch.data)
            outcome = "commit" if committed else "abort"
            yield "marker", place | {"outcome": outcome, "coordinator_epoch": coordinator_epoch}
        else:
            yield "record", place | _record_fields(record, topic)


def _record_fields(record: Record, topic: str) -> dict[str, Any]:
    types = _RECORD_TYPES.get(topic)
    if types and (described := types.describe(record.key or b"", record.value)):
        return described
    return content_fields(record.key, record.value, record.headers)


def _print_item(kind: str, fields: dict[str, Any]) -> None:
    """Values are JSON, so that no record can pass for a field or a line. Unset ones are left out."""
    pairs = (
        f"{name}={json.dumps(value, ensure_ascii=False)}"
        for name, value in fields.items()
        if name == "value" or not (value is None or value is False or value == [])
    )
    indent = "    " if kind in _WITHIN_BATCH else "  "
    print_line(Styled(indent + kind, _STYLES.get(kind, "dim")), *pairs)
