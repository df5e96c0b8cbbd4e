"""Prints a .proto file in Confluent's layout, to the last space, because a schema's GUID hashes its text."""

import re
from collections.abc import Iterable, Sequence

from mqhost.schema_registry.formats.limits import check_size
from mqhost.schema_registry.formats.protobuf.tree import (
    MAX_ENUM_NUMBER,
    MAX_FIELD_NUMBER,
    Enum,
    Extend,
    Field,
    File,
    Message,
    Method,
    Option,
    Scope,
    Span,
    Value,
)

_ESCAPES = dict(zip("\a\b\f\n\r\t\v\\'\"", "abfnrtv\\'\"", strict=True))
# The surrogates stand for bytes that are not UTF-8.
_NEEDS_ESCAPE = re.compile("[\0-\x1f\\\\'\"\udc80-\udcff]")


def printed(file: File) -> str:
    head = f'syntax = "{file.syntax}";\n' if file.syntax else ""
    head += f"package {file.package};\n" if file.package else ""
    imports = [f"import {quoted(path.encode())};\n" for path in file.imports]
    imports += [f"import public {quoted(path.encode())};\n" for path in file.public_imports]
    services = [
        _block(f"service {service.name}", _statements(service.options), map(_method, service.methods))
        for service in file.services
    ]
    return head + _sections(
        imports, _statements(file.options), _types(file), map(_extend, file.extends), services
    )


def _sections(*sections: Iterable[str]) -> str:
    return "".join(f"\n{text}" for text in map("".join, sections) if text)


def _block(head: str, *sections: Iterable[str]) -> str:
    return f"{head} {{{_sections(*([_indented(''.join(section))] for section in sections))}}}\n"


def _indented(lines: str) -> str:
    """Confluent indents the empty lines of a nested message too."""
    check_size(lines)  # At each level, as indenting can make a small, deep file many times larger.
    return "  " + lines[:-1].replace("\n", "\n  ") + "\n" if lines else ""


def _types(scope: Scope) -> list[str]:
    return [*map(_message, scope.messages), *map(_enum, scope.enums)]


def _message(message: Message) -> str:
    return _block(
        f"message {message.name}",
        [_numbers("reserved", items, MAX_FIELD_NUMBER) for items in message.reserved],
        _statements(message.options),
        map(_field, message.fields),
        [_block(f"oneof {o.name}", _statements(o.options), map(_field, o.fields)) for o in message.oneofs],
        [_numbers("extensions", spans, MAX_FIELD_NUMBER) for spans in message.extensions],
        _types(message),
        map(_extend, message.extends),
    )


def _enum(enum: Enum) -> str:
    reserved = [_numbers("reserved", items, MAX_ENUM_NUMBER) for items in enum.reserved]
    constants = [f"{each.name} = {each.number}{_bracketed(each.options)};\n" for each in enum.constants]
    return _block(f"enum {enum.name}", reserved + _statements(enum.options) + constants)


def _extend(extend: Extend) -> str:
    return _block(f"extend {extend.extended}", map(_field, extend.fields))


def _field(field: Field) -> str:
    declared = f"map<{field.map_key}, {field.type}>" if field.map_key else f"{field.label} {field.type}"
    return f"{declared.lstrip()} {field.name} = {field.number}{_bracketed(field.options)};\n"


def _method(method: Method) -> str:
    request = "stream " * method.streams_requests + method.request
    response = "stream " * method.streams_responses + method.response
    head = f"rpc {method.name} ({request}) returns ({response})"
    return f"{_block(head, _statements(method.options))[:-1] if method.options else head};\n"


def _numbers(keyword: str, items: Sequence[Span | bytes], highest: int) -> str:
    def one(item: Span | bytes) -> str:
        if isinstance(item, bytes):
            return quoted(item)
        last = "max" if item.last == highest else item.last
        return str(item.first) if item.first == item.last else f"{item.first} to {last}"

    return f"{keyword} {', '.join(map(one, items))};\n"


def _statements(options: list[Option]) -> list[str]:
    return [f"option {name} = {value_text(value)};\n" for name, value in options]


def _bracketed(options: list[Option]) -> str:
    if not options:
        return ""
    in_order = sorted(options, key=lambda option: {"default": 1, "json_name": 2}.get(option.name, 0))
    items = [f"{name} = {value_text(value)}" for name, value in in_order]
    return f" [{items[0]}]" if len(items) == 1 else f" [\n{_listed(items)}]"


def _listed(items: list[str]) -> str:
    return _indented(",\n".join(items) + "\n") if items else ""


def value_text(value: Value) -> str:
    """An option's value. It is also valid in Protobuf's text format."""
    if isinstance(value, dict):
        return "{\n" + _listed([f"{key}: {value_text(item)}" for key, item in value.items()]) + "}"
    if isinstance(value, list):
        return "[\n" + _listed([value_text(item) for item in value]) + "]"
    return quoted(value) if isinstance(value, bytes) else value


def quoted(string: bytes) -> str:
    def escape(match: re.Match[str]) -> str:
        return "\\" + _ESCAPES.get(match[0], f"{ord(match[0]) & 0xFF:03o}")

    return f'"{_NEEDS_ESCAPE.sub(escape, string.decode(errors="surrogateescape"))}"'
