"""The imports that every registry knows, for which clients send no reference."""

from importlib import import_module

from google.protobuf.descriptor_pb2 import FileDescriptorProto

_GOOGLE = {
    "protobuf": "any api descriptor duration empty field_mask source_context struct timestamp type wrappers",
    "type": "calendar_period color date datetime dayofweek decimal expr fraction interval latlng "
    "localized_text money month phone_number postal_address quaternion timeofday",
}
GOOGLE_PATHS = [
    f"google/{folder}/{name}.proto" for folder, names in _GOOGLE.items() for name in names.split()
]

# confluent-kafka has these too, but importing its copies needs its whole registry client.
CONFLUENT_FILES = {
    "confluent/meta.proto": """
        syntax = "proto3";
        package confluent;
        import "google/protobuf/descriptor.proto";
        message Meta {
          string doc = 1; map<string, string> params = 2; repeated string tags = 3; repeated Rule rules = 4;
        }
        message Rule { string name = 1; string doc = 2; string expr = 3; string sql = 4; }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }
    """,
    "confluent/type/decimal.proto": """
        syntax = "proto3";
        package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }
    """,
    "confluent/type/variant.proto": """
        syntax = "proto3";
        package confluent.type;
        message Variant { bytes metadata = 1; bytes value = 2; }
    """,
}
PATHS = (*GOOGLE_PATHS, *CONFLUENT_FILES)


def google_descriptor(path: str) -> FileDescriptorProto:
    assert path in GOOGLE_PATHS  # A schema must never choose what is imported.
    module = import_module(path.replace(".proto", "_pb2").replace("/", "."))
    return FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)


def paths_in_package_of(full_name: str) -> list[str]:
    if not full_name.startswith((".google.", ".confluent.")):
        return []
    return [path for path in PATHS if full_name.startswith(f".{path.rpartition('/')[0].replace('/', '.')}.")]
