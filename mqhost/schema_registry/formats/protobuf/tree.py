"""A .proto file as it was written, less its comments and layout."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

MAX_FIELD_NUMBER = 2**29 - 1
MAX_ENUM_NUMBER = 2**31 - 1
MAP_KEYS = (
    *("int32", "int64", "uint32", "uint64", "sint32", "sint64"),
    *("fixed32", "fixed64", "sfixed32", "sfixed64", "bool", "string"),
)
SCALARS = (*MAP_KEYS, "float", "double", "bytes")

# A quoted string is bytes. A number, a boolean or an enum's constant is str, as it was written.
Value: TypeAlias = "bytes | str | list[Value] | dict[str, Value]"


class Option(NamedTuple):
    name: str  # Such as `deprecated` or `(confluent.field_meta).tags`.
    value: Value


class Span(NamedTuple):
    """Numbers that are reserved, or left for extensions."""

    first: int
    last: int


@dataclass
class Field:
    label: str  # "optional", "required", "repeated", or "" if none was written.
    type: str  # Of a map, the type of its values.
    name: str
    number: int
    options: list[Option] = field(default_factory=list)
    map_key: str = ""


@dataclass
class Oneof:
    name: str
    fields: list[Field] = field(default_factory=list)
    options: list[Option] = field(default_factory=list)


@dataclass
class Constant:
    name: str
    number: int
    options: list[Option] = field(default_factory=list)


@dataclass
class Enum:
    name: str
    constants: list[Constant] = field(default_factory=list)
    options: list[Option] = field(default_factory=list)
    reserved: list[list[Span | bytes]] = field(default_factory=list)  # One list for each statement.


@dataclass
class Extend:
    extended: str
    fields: list[Field] = field(default_factory=list)


@dataclass
class Scope:
    """What a file and a message can both hold."""

    messages: list["Message"] = field(default_factory=list, kw_only=True)
    enums: list[Enum] = field(default_factory=list, kw_only=True)
    extends: list[Extend] = field(default_factory=list, kw_only=True)
    options: list[Option] = field(default_factory=list, kw_only=True)


@dataclass
class Message(Scope):
    name: str
    fields: list[Field] = field(default_factory=list)  # Those outside any oneof.
    oneofs: list[Oneof] = field(default_factory=list)
    reserved: list[list[Span | bytes]] = field(default_factory=list)
    extensions: list[list[Span]] = field(default_factory=list)

    @property
    def all_fields(self) -> list[Field]:
        return [*self.fields, *(each for oneof in self.oneofs for each in oneof.fields)]


@dataclass
class Method:
    name: str
    request: str
    response: str
    streams_requests: bool
    streams_responses: bool
    options: list[Option] = field(default_factory=list)


@dataclass
class Service:
    name: str
    methods: list[Method] = field(default_factory=list)
    options: list[Option] = field(default_factory=list)


@dataclass
class File(Scope):
    syntax: str = ""  # Empty means proto2.
    package: str = ""
    imports: list[str] = field(default_factory=list)
    public_imports: list[str] = field(default_factory=list)
    services: list[Service] = field(default_factory=list)

    @property
    def prefix(self) -> str:
        """What the full names of its types start with, less the last dot."""
        return f".{self.package}" if self.package else ""


def scopes(outer: Scope, full_name: str) -> Iterator[tuple[str, Scope]]:
    """A file or message, and every message inside it, each with its full name."""
    yield full_name, outer
    for message in outer.messages:
        yield from scopes(message, f"{full_name}.{message.name}")


def camel_case(name: str) -> str:
    """A field's name in JSON, unless its option `json_name` gives another."""
    first, *rest = name.split("_")
    return first + "".join(word[:1].upper() + word[1:] for word in rest)
