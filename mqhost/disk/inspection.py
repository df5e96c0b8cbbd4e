"""Reading one of a log's files by itself, trusting nothing in it and changing nothing."""

import os
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from struct import Struct
from typing import BinaryIO, NamedTuple

from mqhost.disk.index import ABORT_ENTRY, OFFSET_ENTRY, TIME_ENTRY
from mqhost.disk.producer_state import Producers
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
                yield from _abort_entries(file)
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


def _rows(file: BinaryIO, layout: Struct) -> Iterator[tuple[int, tuple[int, ...] | None]]:
    """Each entry with its position. One that is cut short is None."""
    for position in count(step=layout.size):
        if not (data := file.read(layout.size)):
            return
        yield position, layout.unpack(data) if len(data) == layout.size else None


def _cut_short(position: int) -> Damage:
    return Damage(position, "the last entry is cut short")


def _offset_entries(file: BinaryIO, path: Path) -> Iterator[Entry | Damage]:
    base_offset = _base_offset(path)
    with path.with_suffix(".log").open("rb") as segment:
        for position, row in _rows(file, OFFSET_ENTRY):
            if row is None:
                yield _cut_short(position)
                return
            offset = base_offset + row[0]
            yield Entry("offset_index", {"offset": offset, "position": row[1]})
            header = _header_at(segment, row[1])
            if header is None or header.last_offset != offset:
                yield Damage(
                    position, f"no batch at position {row[1]} of the segment ends with offset {offset}"
                )


def _time_entries(file: BinaryIO, base_offset: int) -> Iterator[Entry | Damage]:
    previous = -1, -1
    for position, row in _rows(file, TIME_ENTRY):
        if row is None:
            yield _cut_short(position)
            return
        yield Entry("time_index", {"timestamp": row[0], "offset": base_offset + row[1]})
        if row[0] <= previous[0] or row[1] <= previous[1]:
            yield Damage(position, "the timestamp and offset do not both rise")
        previous = row[0], row[1]


def _abort_entries(file: BinaryIO) -> Iterator[Entry | Damage]:
    names = "producer_id", "first_offset", "last_offset", "last_stable_offset"
    for position, row in _rows(file, ABORT_ENTRY):
        yield Entry("aborted", dict(zip(names, row[1:], strict=True))) if row else _cut_short(position)


def _producers(file: BinaryIO) -> Iterator[Entry | Damage]:
    producers = Producers.decode(file.read())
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
