"""Reading one of a log's files by itself, trusting nothing in it and changing nothing."""

import os
from collections.abc import Iterator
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
        if path.suffix in _INDEXES:
            entries, entry_bytes = _INDEXES[path.suffix]
            yield from entries(file, path)
            if spare_bytes := file.tell() % entry_bytes:
                yield Damage(file.tell() - spare_bytes, "the last entry is cut short")
        else:
            yield from _batches(file) if path.suffix == ".log" else _producers(file)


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


def _entries(file: BinaryIO, kind: type[E]) -> Iterator[tuple[int, E]]:
    """The position of each whole entry of an index, and the entry."""
    layout = LAYOUTS[kind]
    while len(data := file.read(layout.size)) == layout.size:
        yield file.tell() - layout.size, kind._make(layout.unpack(data))


def _offset_entries(file: BinaryIO, path: Path) -> Iterator[Entry | Damage]:
    base_offset = _base_offset(path)
    with path.with_suffix(".log").open("rb") as segment:
        for place, (relative_offset, position) in _entries(file, OffsetEntry):
            offset = base_offset + relative_offset
            yield Entry("offset_index", {"offset": offset, "position": position})
            header = _header_at(segment, position)
            if header is None or header.last_offset != offset:
                yield Damage(
                    place, f"no batch at position {position} of the segment ends with offset {offset}"
                )


def _time_entries(file: BinaryIO, path: Path) -> Iterator[Entry | Damage]:
    base_offset, previous = _base_offset(path), TimeEntry(-1, -1)
    for place, entry in _entries(file, TimeEntry):
        yield Entry(
            "time_index", {"timestamp": entry.timestamp, "offset": base_offset + entry.relative_offset}
        )
        if entry.timestamp <= previous.timestamp or entry.relative_offset <= previous.relative_offset:
            yield Damage(place, "the timestamp and offset do not both rise")
        previous = entry


def _abort_entries(file: BinaryIO, path: Path) -> Iterator[Entry | Damage]:
    names = "producer_id", "first_offset", "last_offset", "last_stable_offset"  # As Kafka's tool calls them.
    for _, entry in _entries(file, AbortEntry):
        yield Entry("aborted", dict(zip(names, entry[1:], strict=True)))


_INDEXES = {
    ".index": (_offset_entries, LAYOUTS[OffsetEntry].size),
    ".timeindex": (_time_entries, LAYOUTS[TimeEntry].size),
    ".txnindex": (_abort_entries, LAYOUTS[AbortEntry].size),
}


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
