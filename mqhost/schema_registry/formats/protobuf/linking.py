"""Writes every name of a .proto file in full, and refuses a type that nothing defines."""

import re
from collections import Counter

from mqhost.schema_registry.formats.errors import InvalidSchemaError
from mqhost.schema_registry.formats.protobuf.names import Names
from mqhost.schema_registry.formats.protobuf.tree import SCALARS, Field, File, Message, Option, scopes


def link(file: File, names: Names) -> None:
    """Changes `file` in place."""
    for prefix, scope in scopes(file, file.prefix):
        fields: list[Field] = [field for extend in scope.extends for field in extend.fields]
        options = [scope.options]
        if isinstance(scope, Message):
            fields += scope.all_fields
            for name, count in Counter(field.name for field in scope.all_fields).items():
                if count > 1:
                    raise InvalidSchemaError(f"The message {prefix[1:]} has the field '{name}' twice.")
            options += [oneof.options for oneof in scope.oneofs]
        for extend in scope.extends:
            extend.extended = names.type_name(extend.extended, prefix)
        for field in fields:
            field.type = field.type if field.type in SCALARS else names.type_name(field.type, prefix)
            options.append(field.options)
        for enum in scope.enums:
            options += [enum.options, *(constant.options for constant in enum.constants)]
        for each in options:
            _link_options(each, prefix, names)
    for service in file.services:
        _link_options(service.options, file.prefix, names)
        for method in service.methods:
            method.request = names.type_name(method.request, file.prefix)
            method.response = names.type_name(method.response, file.prefix)
            _link_options(method.options, file.prefix, names)


def _link_options(options: list[Option], scope: str, names: Names) -> None:
    def in_full(match: re.Match[str]) -> str:
        # Confluent takes an option that nothing declares, so that stays as it was written.
        return f"({(names.extension_name(match[1], scope) or match[1]).removeprefix('.')})"

    options[:] = [Option(re.sub(r"\((.*?)\)", in_full, name), value) for name, value in options]
