"""Avro's types, as a graph: a record that names itself holds itself."""

from dataclasses import dataclass, field
from typing import Any

PRIMITIVES = ("null", "boolean", "int", "long", "float", "double", "bytes", "string")
NAMED_KINDS = ("record", "enum", "fixed")
KINDS = (*PRIMITIVES, *NAMED_KINDS, "array", "map", "union")
INTEGER_RANGES = {"int": range(-(2**31), 2**31), "long": range(-(2**63), 2**63)}
NO_DEFAULT: Any = object()  # None is taken: it is the default `null`.


@dataclass(eq=False, slots=True)
class Field:
    name: str
    type: "Type"
    doc: str | None
    default: Any
    order: str
    aliases: list[str]
    custom: dict[str, Any]  # The keys that Avro does not define.


@dataclass(eq=False, slots=True)
class Type:
    kind: str
    full_name: str  # The kind again, for a type with no name. No two branches of a union may share it.
    custom: dict[str, Any] = field(default_factory=dict)  # The keys that Avro does not define.
    inner: list["Type"] = field(default_factory=list)  # A union's branches, or an array's or map's one type.
    fields: list[Field] = field(default_factory=list)
    symbols: list[str] = field(default_factory=list)
    default_symbol: str | None = None
    size: int = 0
    doc: str | None = None
    aliases: list[str] = field(default_factory=list)  # Full names.
    is_error: bool = False  # A record that was declared with "type": "error".

    @property
    def name(self) -> str:
        return self.full_name.rpartition(".")[2]

    @property
    def namespace(self) -> str:
        return self.full_name.rpartition(".")[0]
