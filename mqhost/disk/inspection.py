"""Reading one of a log's files by itself, trusting nothing in it and changing nothing."""

import os
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import BinaryIO, NamedTuple

from mqhost.disk.index import LAYOUTS, AbortEntry, E, OffsetEntry, TimeEntry
from mqhost.disk.producer_snapshots import decode_snapshot
from mqhost.errors import MqhostError
from mqhost.layout import offsets_named
from mqhost.records.batch import HEADER_BYTES, MAGIC, BatchHeader, checksum, read_header

SUFFIXES = (".log", ".index", ".timeindex", ".txnindex", ".snapshot")


class Batch(NamedTuple):
    position: int
    header: BatchHeader
    data: bytes


class Entry(NamedTuple):
    """One entry of an index or a snapshot."""

    kind: str
    fields: dict[str, int]


class Damage(NamedTuple):
    position: int
    problem: str


def inspect(path: Path) -> Iterator[Batch | Entry | Damage]:
    """What a file with one of `SUFFIXES` holds. Reading goes on after damage wherever it can."""
    with path.open("rb") as file:
        match path.suffix:
            case ".log":
                yield from _batches(file)
            case ".index":
                yield from _offset_entries(file, path)
            case ".timeindex":
                yield from _time_entries(file, _base_offset(path))
            case ".txnindex":
                yield from _index(file, AbortEntry, _describe_abort)
            case _:
                yield from _producers(file)


def _batches(file: BinaryIO) -> Iterator[Batch | Damage]:
    file_bytes, position, next_offset = os.fstat(file.fileno()).st_size, 0, 0
    while position < file_bytes:
        header = _header_at(file, position)
        if header is None or not HEADER_BYTES <= header.size_bytes <= file_bytes - position:
            yield Damage(position, f"the last {file_bytes - position} bytes are not a whole batch")
            return
        data = os.pread(file.fileno(), header.size_bytes, position)
        if len(data) < header.size_bytes or header.magic != MAGIC or header.crc != checksum(data):
            yield Damage(position, f"the batch of {header.size_bytes} bytes fails its checksum")
        else:
            yield Batch(position, header, data)
            if header.base_offset < next_offset:  # The checksum does not cover it.
                yield Damage(position, f"offset {header.base_offset} follows offset {next_offset - 1}")
            next_offset = header.last_offset + 1
        position += header.size_bytes


def _header_at(file: BinaryIO, position: int) -> BatchHeader | None:
    data = os.pread(file.fileno(), HEADER_BYTES, position) if position >= 0 else b""
    return read_header(data) if len(data) == HEADER_BYTES else None


def _index(
    file: BinaryIO, kind: type[E], describe: Callable[[E], tuple[Entry, str]]
) -> Iterator[Entry | Damage]:
    """`describe` gives what to show of an entry, and what is wrong with it, if anything."""
    layout = LAYOUTS[kind]
    for position, data in zip(
        count(step=layout.size), iter(lambda: file.read(layout.size), b""), strict=False
    ):
        if len(data) < layout.size:
            yield Damage(position, "the last entry is cut short")
            return
        entry, problem = describe(kind._make(layout.unpack(data)))
        yield entry
        if problem:
            yield Damage(position, problem)


def _offset_entries(file: BinaryIO, path: Path) -> Iterator[Entry | Damage]:
    def describe(entry: OffsetEntry) -> tuple[Entry, str]:
        offset, header = base_offset + entry.relative_offset, _header_at(segment, entry.position)
        problem = f"no batch at position {entry.position} of the segment ends with offset {offset}"
        shown = Entry("offset_index", {"offset": offset, "position": entry.position})
        return shown, "" if header and header.last_offset == offset else problem

    base_offset = _base_offset(path)
    with path.with_suffix(".log").open("rb") as segment:
        yield from _index(file, OffsetEntry, describe)


def _time_entries(file: BinaryIO, base_offset: int) -> Iterator[Entry | Damage]:
    previous = TimeEntry(-1, -1)

    def describe(entry: TimeEntry) -> tuple[Entry, str]:
        nonlocal previous
        rises = entry.timestamp > previous.timestamp and entry.relative_offset > previous.relative_offset
        previous = entry
        shown = Entry(
            "time_index", {"timestamp": entry.timestamp, "offset": base_offset + entry.relative_offset}
        )
        return shown, "" if rises else "the timestamp and offset do not both rise"

    return _index(file, TimeEntry, describe)


def _describe_abort(entry: AbortEntry) -> tuple[Entry, str]:
    names = "producer_id", "first_offset", "last_offset", "last_stable_offset"  # As Kafka's tool calls them.
    return Entry("aborted", dict(zip(names, entry[1:], strict=True))), ""


def _producers(file: BinaryIO) -> Iterator[Entry | Damage]:
    producers = decode_snapshot(file.read())
    if producers is None:
        yield Damage(0, "the snapshot fails its checksum")
    for producer in producers or ():
        fields = {
            "producer_id": producer.producer_id,
            "producer_epoch": producer.epoch,
            "last_sequence": producer.last_sequence,
            "last_timestamp": producer.last_timestamp,
            "transaction_first_offset": producer.transaction_first_offset,
        }
        yield Entry("producer", fields)


def _base_offset(path: Path) -> int:
    for base_offset in offsets_named([path.name], path.suffix):
        return base_offset
    raise MqhostError(f"An index counts from the offset in its name. Give {path} back its name of 20 digits.")
