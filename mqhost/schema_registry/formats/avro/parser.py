"""Reads an Avro schema, accepting and refusing what Apache Avro's Java parser does.

Confluent's registry uses that parser. Python's Avro libraries differ from it both ways: they take bad
defaults, and refuse a type that is used before its definition or defined twice alike.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from mqhost.schema_registry.formats import json_text
from mqhost.schema_registry.formats.avro.types import (
    INTEGER_RANGES,
    NAMED_KINDS,
    NO_DEFAULT,
    PRIMITIVES,
    Field,
    Type,
)
from mqhost.schema_registry.formats.errors import InvalidSchemaError
from mqhost.schema_registry.formats.json_text import shown
from mqhost.schema_registry.formats.limits import Budget, check_name

_TYPE_KEYS = {"type", "name", "namespace", "doc", "aliases", "fields", "symbols", "items", "values", "size"}
_FIELD_KEYS = {"name", "type", "doc", "default", "order", "aliases"}
_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|//[^\n\r]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_UNRESOLVED = "unresolved"  # The kind of a name that was used before its definition.


def parse(text: str, referenced: Mapping[str, Type]) -> tuple[Type, dict[str, Type]]:
    """The schema's type, and the named types that it adds to the `referenced` ones."""
    if "//" in text or "/*" in text:  # Java allows comments, and .avsc files often start with a licence.
        text = _STRING_OR_COMMENT.sub(lambda match: match[1] or re.sub(r"[^\n]", " ", match[0]), text)
    parser = _Parser(referenced)
    return parser.finish(parser.read(json_text.load(text, float), "")), parser.defined


class _Parser:
    def __init__(self, referenced: Mapping[str, Type]) -> None:
        self.defined: dict[str, Type] = {}
        self._referenced = referenced
        self._unfinished: set[str] = set()
        self._all: list[Type] = []
        self._defined_again: list[Type] = []
        self._budget = Budget("Checking the schema's defaults")  # Nested unions branch at every level.

    def read(self, node: object, namespace: str) -> Type:
        if isinstance(node, str):
            if node in PRIMITIVES:
                return Type(node, node)
            full_name = _qualified(node, namespace)
            # Java also finds a type that has no namespace, but only once its definition has ended.
            outside = None if node in self._unfinished else self._find(node)
            return self._find(full_name) or outside or Type(_UNRESOLVED, full_name)
        if isinstance(node, list):
            result = Type("union", "union", inner=[self.read(branch, namespace) for branch in node])
        elif not isinstance(node, dict):
            raise InvalidSchemaError(f"{shown(node)} is not an Avro type.")
        elif (kind := _required(node, "type", str)) in (*NAMED_KINDS, "error"):
            result = self._read_named(node, namespace)
        elif kind in ("array", "map"):
            inner = _required(node, "items" if kind == "array" else "values", object)
            result = Type(kind, kind, _custom(node, _TYPE_KEYS), [self.read(inner, namespace)])
        elif kind in PRIMITIVES:
            return Type(kind, kind, _custom(node, _TYPE_KEYS))
        else:
            return self.read(kind, namespace)
        self._all.append(result)
        return result

    def _find(self, full_name: str) -> Type | None:
        return self.defined.get(full_name) or self._referenced.get(full_name)

    def _read_named(self, node: dict[str, Any], namespace: str) -> Type:
        if isinstance(node.get("namespace"), str):
            namespace = node["namespace"]
        kind = "record" if node["type"] == "error" else node["type"]
        full_name = _full_name(_required(node, "name", str), namespace)
        if full_name in PRIMITIVES:
            raise InvalidSchemaError(f"A type may not be named '{full_name}', as a primitive type is.")
        result = Type(kind, full_name, _custom(node, _TYPE_KEYS), is_error=node["type"] == "error")
        result.doc = _optional_text(node, "doc")
        aliases = [name.removeprefix(".") for name in _aliases(node)]  # Java prints ".Old" as "Old".
        result.aliases = list(dict.fromkeys(_full_name(name, result.namespace) for name in aliases))
        if self._find(full_name):
            self._defined_again.append(result)
        else:
            self.defined[full_name] = result
        if kind == "record":
            self._unfinished.add(full_name)
            for field in _required(node, "fields", list):
                result.fields.append(self._read_field(field, result.namespace))
            self._unfinished.discard(full_name)
            _refuse_repeats((field.name for field in result.fields), f"The record {full_name} has the field")
        elif kind == "enum":
            result.symbols = [_checked_name(symbol) for symbol in _required(node, "symbols", list)]
            _refuse_repeats(result.symbols, f"The enum {full_name} has the symbol")
            result.custom.pop("default", None)
            result.default_symbol = _optional_text(node, "default")
            if result.default_symbol not in (None, *result.symbols):
                raise InvalidSchemaError(f"The default of the enum {full_name} is not one of its symbols.")
        else:
            result.size = _required(node, "size", int)
            if isinstance(result.size, bool) or not 0 <= result.size < 2**31 - 8:
                raise InvalidSchemaError(f"The size of {full_name} cannot be {shown(result.size)}.")
        return result

    def _read_field(self, node: object, namespace: str) -> Field:
        if not isinstance(node, dict):
            raise InvalidSchemaError(f"A field must be an object with a name and a type, not {shown(node)}.")
        name = _checked_name(_required(node, "name", str))
        field_type = self.read(_required(node, "type", object), namespace)
        order = str(node.get("order", "ascending")).lower()
        if order not in ("ascending", "descending", "ignore"):
            raise InvalidSchemaError(
                f"The order of the field '{name}' must be ascending, descending or ignore."
            )
        default = node.get("default", NO_DEFAULT)
        if field_type.kind in ("float", "double") and isinstance(default, str):
            default = _number_or_text(default)  # JSON has no other way to write NaN.
        doc = _optional_text(node, "doc")
        return Field(name, field_type, doc, default, order, _aliases(node), _custom(node, _FIELD_KEYS))

    def finish(self, root: Type) -> Type:
        """Link the names that were used early, then make the checks that need every type."""
        for each in self._all:
            each.inner = [self._resolved(inner) for inner in each.inner]
            for field in each.fields:
                field.type = self._resolved(field.type)
            if each.kind == "union":
                if any(branch.kind == "union" for branch in each.inner):
                    raise InvalidSchemaError("A union may not hold another union directly.")
                _refuse_repeats((branch.full_name for branch in each.inner), "A union has the branch")
        for again in self._defined_again:
            if _definition(again) != _definition(self._resolved(again)):
                raise InvalidSchemaError(f"The type {again.full_name} is defined twice, differently.")
        for each in self._all:
            for field in each.fields:
                if field.default is not NO_DEFAULT and not _is_default(
                    field.default, field.type, self._budget
                ):
                    raise InvalidSchemaError(
                        f"The default {shown(field.default)} of the field '{field.name}' in "
                        f"{each.full_name} is not of its type, {field.type.full_name}."
                    )
        return self._resolved(root)

    def _resolved(self, used: Type) -> Type:
        if used.kind not in (*NAMED_KINDS, _UNRESOLVED):
            return used
        found = self._find(used.full_name)
        if found is None:
            raise InvalidSchemaError(
                f"The type {shown(used.full_name)} is not defined, in this schema or in a reference."
            )
        return found


def _is_default(value: object, of: Type, budget: Budget) -> bool:
    """Whether a field of this type may have this default."""
    budget.spend()
    match of.kind:
        case "null":
            return value is None
        case "boolean":
            return isinstance(value, bool)
        case "int" | "long":
            return type(value) is int and value in INTEGER_RANGES[of.kind]
        case "float" | "double":
            return type(value) in (int, float)
        case "array":
            return isinstance(value, list) and all(_is_default(item, of.inner[0], budget) for item in value)
        case "map":
            return isinstance(value, dict) and all(
                _is_default(v, of.inner[0], budget) for v in value.values()
            )
        case "union":
            return any(_is_default(value, branch, budget) for branch in of.inner)
        case "record":
            return isinstance(value, dict) and all(
                _is_default(value.get(field.name, field.default), field.type, budget) for field in of.fields
            )
    return isinstance(value, str)  # Java checks neither an enum's symbol nor the size of a fixed.


def _definition(of: Type) -> object:
    """What two definitions of one name must agree on. Docs and aliases may differ."""

    def use(inner: Type) -> object:
        return inner.full_name if inner.kind in NAMED_KINDS else _definition(inner)

    fields = [(field.name, use(field.type), field.default, field.order, field.custom) for field in of.fields]
    return of.kind, of.custom, [use(inner) for inner in of.inner], fields, of.symbols, of.size


def _required(node: dict[str, Any], key: str, expected: type) -> Any:
    if key not in node or not isinstance(node[key], expected):
        what = {str: ", a string,", list: ", a list,", int: ", a whole number,"}.get(expected, "")
        raise InvalidSchemaError(f'Avro needs "{key}"{what} in {shown(node)}.')
    return node[key]


def _optional_text(node: dict[str, Any], key: str) -> str | None:
    value = node.get(key)
    return value if isinstance(value, str) else None


def _number_or_text(text: str) -> float | str:
    is_number = re.fullmatch(r"[+-]?(NaN|Infinity|([0-9]++\.?[0-9]*+|\.[0-9]++)([eE][+-]?[0-9]++)?)", text)
    return float(text) if is_number else text


def _custom(node: dict[str, Any], defined_keys: set[str]) -> dict[str, Any]:
    return {key: value for key, value in node.items() if key not in defined_keys}


def _aliases(node: dict[str, Any]) -> list[str]:
    aliases = node.get("aliases", [])
    if not isinstance(aliases, list) or not all(isinstance(alias, str) for alias in aliases):
        raise InvalidSchemaError(f"Aliases must be a list of strings, not {shown(aliases)}.")
    return list(dict.fromkeys(aliases))


def _qualified(name: str, namespace: str) -> str:
    return check_name(f"{namespace}.{name}" if namespace and "." not in name else name)


def _full_name(name: str, namespace: str) -> str:
    namespace, _, name = _qualified(name, namespace).rpartition(".")
    for part in namespace.split(".") if namespace else ():
        _checked_name(part)
    return _qualified(_checked_name(name), namespace)


def _checked_name(name: object) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[^\W\d]\w*", name):
        raise InvalidSchemaError(
            f"{shown(name)} is not an Avro name: use letters, digits and _, and do not start with a digit."
        )
    return check_name(name)


def _refuse_repeats(names: Iterable[str], what: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InvalidSchemaError(f"{what} '{name}' twice.")
