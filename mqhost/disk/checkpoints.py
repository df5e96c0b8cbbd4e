"""The small files of a partition's directory, which hold what its batches do not reveal."""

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
    """Kafka keeps each of these in a file for the whole broker. Here one write saves a log's four."""

    log_start_offset: int = 0
    recovery_point: int = 0
    high_watermark: int = 0
    first_dirty_offset: int = 0

    @property
    def has_flushed_records(self) -> bool:
        return self.log_start_offset < self.recovery_point

    def write(self, files: Files, directory: str) -> None:
        files.write(f"{directory}/{CHECKPOINT_FILE}", 0, encode_numbers(self._asdict()))


_CHECKPOINT_BYTES = len(encode_numbers(Checkpoint()._asdict()))


def read_checkpoint(files: Files, directory: str) -> Checkpoint | None:
    """None if it is damaged. A power cut can leave a new file short or zeroed, which counts as missing."""
    data = files.read_all(f"{directory}/{CHECKPOINT_FILE}")
    if numbers := decode_numbers(data):
        return Checkpoint(*(numbers.get(name, 0) for name in Checkpoint._fields))
    return None if len(data) >= _CHECKPOINT_BYTES and any(data) else Checkpoint()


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


def is_same_topic_id(stored: bytes, topic_id: bytes) -> bool:
    """Whether a stored id is this topic's, perhaps with a flipped bit: Kafka's file for it has no checksum.

    Taking it for an earlier topic's would delete the log. Ids are random, so the chance that two different
    topics agree in half of their 16 bytes is below one in 10^15.
    """
    return stored == topic_id or sum(a == b for a, b in zip(stored, topic_id, strict=True)) >= 8
