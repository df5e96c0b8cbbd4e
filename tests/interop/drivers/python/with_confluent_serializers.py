"""Confluent's serializers, in all three formats, each with a reference. See test_registry_clients.py."""

import json
import sys

from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pool, json_format, message_factory, text_format, timestamp_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorProto

# What protoc would compile. Customer is not the first message, so its records carry a message path.
PROTO_FILES = (
    """name: "shop/address.proto" package: "shop" syntax: "proto3"
    message_type { name: "Address" field { name: "city" number: 1 type: TYPE_STRING } }""",
    f"""name: "shop/customer.proto" package: "shop" syntax: "proto3"
    dependency: ["shop/address.proto", "{timestamp_pb2.DESCRIPTOR.name}"]
    message_type {{ name: "Visit" field {{ name: "at" number: 1 type_name: ".google.protobuf.Timestamp" }} }}
    message_type {{
        name: "Customer"
        field {{ name: "name" number: 1 type: TYPE_STRING }}
        field {{ name: "home" number: 2 type_name: ".shop.Address" }}
    }}""",
)
for text in PROTO_FILES:
    compiled = text_format.Parse(text, FileDescriptorProto())
    descriptor_pool.Default().AddSerializedFile(compiled.SerializeToString())
Customer = message_factory.GetMessageClass(descriptor_pool.Default().FindMessageTypeByName("shop.Customer"))

job = json.load(sys.stdin)


def new_client():
    """With empty caches, so that the registry is really asked."""
    return SchemaRegistryClient({"url": job["url"]})


def write(schema_type, settings, context):
    client = new_client()
    if schema_type == "PROTOBUF":  # This serializer registers the imported files itself.
        message = json_format.ParseDict(job["value"], Customer())
        return ProtobufSerializer(Customer, client, settings)(message, context)
    given, subject = job["schemas"][schema_type], f"python-address-{schema_type}"
    client.register_schema(subject, Schema(given["address"], schema_type))
    schema = Schema(given["customer"], schema_type, [SchemaReference(given["reference"], subject, 1)])
    serializer = AvroSerializer if schema_type == "AVRO" else JSONSerializer
    return serializer(schema_registry_client=client, schema_str=schema, conf=settings)(job["value"], context)


def read(schema_type, data, context):
    if schema_type == "PROTOBUF":
        return json_format.MessageToDict(ProtobufDeserializer(Customer, {}, new_client())(data, context))
    deserializer = AvroDeserializer if schema_type == "AVRO" else JSONDeserializer
    return deserializer(schema_str=None, schema_registry_client=new_client())(data, context)


written, values = {}, {}
for schema_type in job["schemas"]:
    context = SerializationContext(f"python-{schema_type}", MessageField.VALUE, [])
    data = write(schema_type, {}, context)
    assert write(schema_type, {"auto.register.schemas": False}, context) == data
    assert write(schema_type, {"auto.register.schemas": False, "use.latest.version": True}, context) == data
    written[schema_type] = data.hex()
    values[schema_type] = read(schema_type, bytes.fromhex(job["read"].get(schema_type, data.hex())), context)

    without_id = write(schema_type, {"schema.id.serializer": header_schema_id_serializer}, context)
    assert context.headers and read(schema_type, without_id, context) == job["value"]
print(json.dumps({"written": written, "values": values}))
