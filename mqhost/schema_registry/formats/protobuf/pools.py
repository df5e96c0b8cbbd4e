"""Descriptor pools, which turn descriptors into message classes. Each schema has its own."""

from collections.abc import Iterable

from google.protobuf import message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import Message

from mqhost.schema_registry.formats.errors import InvalidSchemaError


def pool_of(files: Iterable[FileDescriptorProto]) -> DescriptorPool:
    """Each file must come after those that it imports."""
    pool = DescriptorPool()
    for file in files:
        try:
            pool.AddSerializedFile(file.SerializeToString())
        except (TypeError, KeyError) as error:
            raise InvalidSchemaError(f"Protobuf's library cannot use this schema: {error}") from None
    return pool


def new_message(pool: DescriptorPool, full_name: str) -> Message:
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(full_name.removeprefix(".")))()
