"""Writes and reads Protobuf records. Values take Protobuf's JSON form, with fields named as in the .proto.

A file may hold many messages, so a record starts with the path to its own: [1, 0] is the first message inside
the second. The path is written as its length and then its steps, except that [0] is a single 0.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from google.protobuf import json_format
from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError, EncodeError

from mqhost.schema_registry.formats.errors import InvalidValueError
from mqhost.schema_registry.formats.protobuf.pools import new_message
from mqhost.schema_registry.formats.varints import Cursor, varint
from mqhost.text import did_you_mean


def encode(value: Any, file: FileDescriptorProto, pool: DescriptorPool, message_name: str | None) -> bytes:
    paths = dict(_messages(file.message_type, "", ()))
    name = next(iter(paths), "") if message_name is None else message_name.removeprefix(".")
    name = name if name in paths else name.removeprefix(f"{file.package}.")
    if name not in paths:
        raise InvalidValueError(f"The schema has no message {name}. {did_you_mean(name, paths)}".strip())
    message = new_message(pool, f"{file.package}.{name}")
    if not isinstance(value, dict) and file.package != "google.protobuf":
        raise InvalidValueError(f"The value must be an object with the fields of {name}.")
    try:
        data = json_format.ParseDict(value, message, descriptor_pool=pool).SerializeToString()
    except (json_format.Error, EncodeError, TypeError, ValueError, OverflowError) as error:
        raise InvalidValueError(
            f"The value does not fit {name}: {' '.join(str(error)[:500].split())}"
        ) from None
    path = paths[name]
    return (b"\0" if path == (0,) else b"".join(map(varint, (len(path), *path)))) + data


def decode(payload: bytes, file: FileDescriptorProto, pool: DescriptorPool) -> object:
    cursor = Cursor(payload)
    name = file.package
    messages: Sequence[DescriptorProto] = file.message_type
    steps = cursor.varint()
    for _ in range(max(steps, 1)):
        index = cursor.varint() if steps else 0
        if steps < 0 or not 0 <= index < len(messages):
            raise InvalidValueError("The data names a message that its schema does not have.")
        name, messages = f"{name}.{messages[index].name}", messages[index].nested_type
    message = new_message(pool, name)
    try:
        message.ParseFromString(cursor.take(cursor.bytes_left))
        return json_format.MessageToDict(
            message,
            preserving_proto_field_name=True,
            always_print_fields_with_no_presence=True,
            descriptor_pool=pool,
        )
    except (DecodeError, json_format.Error, TypeError, ValueError) as error:
        raise InvalidValueError(f"The data cannot be read as {name.removeprefix('.')}: {error}") from None


def _messages(
    messages: Sequence[DescriptorProto], prefix: str, path: tuple[int, ...]
) -> Iterator[tuple[str, tuple[int, ...]]]:
    for index, message in enumerate(messages):
        yield prefix + message.name, (*path, index)
        yield from _messages(message.nested_type, f"{prefix}{message.name}.", (*path, index))
