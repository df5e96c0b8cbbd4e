"""Prints an Avro schema as Java's `Schema.toString` does.

This is not Avro's Parsing Canonical Form: docs, defaults and custom keys stay, so changing one of them
makes a new schema. A named type is written out where it is first used, and named after that.
"""

from collections.abc import Iterable
from typing import Any

from mqhost.schema_registry.formats import json_text
from mqhost.schema_registry.formats.avro.types import KINDS, NAMED_KINDS, NO_DEFAULT, Field, Type


def printed(root: Type, known_names: Iterable[str] = (), *, normalize: bool = False) -> str:
    """The types in `known_names` come from references, and are only named."""
    return json_text.dump(_Printer(set(known_names), normalize).type_node(root, ""))


class _Printer:
    def __init__(self, known_names: set[str], normalize: bool) -> None:
        self._known_names = known_names
        self._normalize = normalize

    def type_node(self, of: Type, namespace: str) -> object:
        if of.kind == "union":
            return [self.type_node(branch, namespace) for branch in of.inner]
        if of.kind in NAMED_KINDS:
            return self._named_node(of, namespace)
        node: dict[str, object] = {"type": of.kind}
        if of.inner:
            node["items" if of.kind == "array" else "values"] = self.type_node(of.inner[0], namespace)
        node |= self._ordered(of.custom)
        return node if len(node) > 1 else of.kind

    def _named_node(self, of: Type, namespace: str) -> object:
        if of.full_name in self._known_names:
            return _relative(of.full_name, namespace)
        self._known_names.add(of.full_name)
        node: dict[str, object] = {"type": "error" if of.is_error else of.kind, "name": of.name}
        if of.namespace != namespace:
            node["namespace"] = of.namespace
        if of.doc is not None:
            node["doc"] = of.doc
        if of.kind == "record":
            node["fields"] = [self._field_node(field, of.namespace) for field in of.fields]
        elif of.kind == "fixed":
            node["size"] = of.size
        else:
            node["symbols"] = of.symbols
            if of.default_symbol is not None:
                node["default"] = of.default_symbol
        node |= self._ordered(of.custom)
        if of.aliases:
            aliases = sorted(of.aliases) if self._normalize else of.aliases
            node["aliases"] = [_relative(alias, of.namespace) for alias in aliases]
        return node

    def _field_node(self, field: Field, namespace: str) -> object:
        node = {"name": field.name, "type": self.type_node(field.type, namespace)}
        if field.doc is not None:
            node["doc"] = field.doc
        if field.default is not NO_DEFAULT:
            default = _with_fractions(field.default, field.type) if self._normalize else field.default
            node["default"] = self._ordered(default)
        if field.order != "ascending":
            node["order"] = field.order
        if field.aliases:
            node["aliases"] = sorted(field.aliases) if self._normalize else field.aliases
        return {**node, **self._ordered(field.custom)}

    def _ordered(self, value: Any) -> Any:
        return json_text.with_sorted_keys(value) if self._normalize else value


def _relative(full_name: str, namespace: str) -> str:
    its_namespace, _, name = full_name.rpartition(".")
    # Shortened, a type named "shop.string" would be read back as the primitive type.
    return name if its_namespace == namespace and name not in KINDS else full_name


def _with_fractions(default: Any, of: Type) -> Any:
    """The default with 1 as 1.0 wherever the type is float or double."""
    if of.kind in ("float", "double") and type(default) is int and abs(default) < 2**63:
        return float(default)
    if of.kind == "union" and of.inner:
        return _with_fractions(default, of.inner[0])
    if of.kind == "array" and isinstance(default, list):
        return [_with_fractions(item, of.inner[0]) for item in default]
    if of.kind == "map" and isinstance(default, dict):
        return {key: _with_fractions(item, of.inner[0]) for key, item in default.items()}
    if of.kind == "record" and isinstance(default, dict):
        types = {field.name: field.type for field in of.fields}
        return {key: _with_fractions(v, types[key]) if key in types else v for key, v in default.items()}
    return default
