"""The small files of a partition's directory, and the names of all of them."""

import base64
from typing import NamedTuple

from mqhost.disk.files import Files
from mqhost.layout import CHECKPOINT_FILE, TOPIC_ID_FILE
from mqhost.records.batch import crc32c


def encode_numbers(numbers: dict[str, int]) -> bytes:
    """Named numbers as text of a fixed length, with a checksum, so that it can be overwritten in place."""
    text = "".join(f"{name} {number:20d}\n" for name, number in numbers.items()).encode()
    return text + b"crc %08x\n" % crc32c(text)


def decode_numbers(data: bytes) -> dict[str, int] | None:
    """None for a file that is missing, torn or damaged."""
    text, _, crc = data.rpartition(b"crc ")
    if crc != b"%08x\n" % crc32c(text):
        return None
    words = text.decode().split()
    return dict(zip(words[::2], map(int, words[1::2]), strict=True))


class Checkpoint(NamedTuple):
    """The offsets that a log's batches do not reveal. Each log has its own file, so one write saves them."""

    log_start_offset: int = 0
    recovery_point: int = 0
    high_watermark: int = 0
    first_dirty_offset: int = 0

    def write(self, files: Files, directory: str) -> None:
        files.write(f"{directory}/{CHECKPOINT_FILE}", 0, encode_numbers(self._asdict()))


def read_checkpoint(files: Files, directory: str) -> Checkpoint:
    numbers = decode_numbers(files.read_all(f"{directory}/{CHECKPOINT_FILE}")) or {}
    return Checkpoint(*(numbers.get(name, 0) for name in Checkpoint._fields))


def write_topic_id(files: Files, directory: str, topic_id: bytes) -> None:
    text = b"version: 0\ntopic_id: " + base64.urlsafe_b64encode(topic_id).rstrip(b"=")
    files.write_all(f"{directory}/{TOPIC_ID_FILE}", text)


def read_topic_id(files: Files, directory: str) -> bytes | None:
    text = files.read_all(f"{directory}/{TOPIC_ID_FILE}").partition(b"topic_id: ")[2].strip()
    try:
        topic_id = base64.urlsafe_b64decode(text + b"==")
    except ValueError:
        return None
    return topic_id if len(topic_id) == 16 else None
