"""A JSON Schema as Confluent sees it when it compares two: a graph of nodes, each of one kind.

One JSON object may say several things. `{"type": "string", "enum": ["a"]}` is an `allOf` of an enum node and
a string node, and `{"type": ["string", "null"]}` is an `anyOf`. Many verdicts follow from this split. For
example, dropping the `enum` above passes because an `allOf` may lose a branch.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from referencing import Specification
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT4, DRAFT6, DRAFT7, DRAFT201909, DRAFT202012

from mqhost.schema_registry.formats.errors import InvalidSchemaError
from mqhost.schema_registry.formats.json_schema import patterns
from mqhost.schema_registry.formats.json_text import shown
from mqhost.schema_registry.formats.limits import MAX_NAME_LENGTH

COMBINATIONS = ("allOf", "anyOf", "oneOf")
# How `referencing` fails on a pointer into a string, a malformed URL, or a keyword of the wrong type.
LOOK_UP_ERRORS = (Unresolvable, AttributeError, LookupError, TypeError, ValueError)

_DRAFTS = {"draft-04": DRAFT4, "draft-06": DRAFT6, "2019-09": DRAFT201909, "2020-12": DRAFT202012}
_NUMBER = (int, Decimal)
_SCHEMA = (dict, bool)
# For each kind, its keywords and the types of their values. With no "type", a keyword implies its kind.
_KEYWORDS: dict[str, dict[str, tuple[type, ...]]] = {
    "array": {
        **dict.fromkeys(("additionalItems", "contains"), _SCHEMA),
        **dict.fromkeys(("minItems", "maxItems"), (int,)),
        "items": (*_SCHEMA, list),
        "prefixItems": (list,),
        "uniqueItems": (bool,),
    },
    "object": {
        **dict.fromkeys(("properties", "patternProperties"), (dict,)),
        **dict.fromkeys(("dependencies", "dependentRequired", "dependentSchemas"), (dict,)),
        **dict.fromkeys(("additionalProperties", "propertyNames"), _SCHEMA),
        **dict.fromkeys(("minProperties", "maxProperties"), (int,)),
        "required": (list,),
    },
    "number": {
        **dict.fromkeys(("minimum", "maximum", "multipleOf"), _NUMBER),
        **dict.fromkeys(("exclusiveMinimum", "exclusiveMaximum"), _NUMBER),
    },
    "string": {"minLength": (int,), "maxLength": (int,), "pattern": (str,), "format": (str,)},
    "conditional": dict.fromkeys(("if", "then", "else"), _SCHEMA),
    "boolean": {},
    "null": {},
}
_TYPES = ("array", "boolean", "integer", "null", "number", "object", "string")
_TYPE_NAMES = {
    dict: "an object",
    list: "a list",
    str: "a string",
    bool: "a boolean",
    int: "an integer",
    Decimal: "a decimal",
}


@dataclass(eq=False, slots=True)
class Node:
    kind: str  # A key of _KEYWORDS, a combination, "not", "enum", "const", "$ref", "true" or "false".
    keywords: dict[str, Any] = field(default_factory=dict)  # Those of its kind, as they were written.
    is_integer: bool = False
    has_default: bool = False
    values: frozenset[Hashable] = frozenset()  # Of an enum or const.
    # A combination's branches, a tuple's items, or the one schema of "not" or "$ref".
    inner: list["Node"] = field(default_factory=list)
    items: "Node | None" = None
    properties: dict[str, "Node"] = field(default_factory=dict)
    pattern_properties: dict[str, "Node"] = field(default_factory=dict)
    additional: "Node | bool" = True  # What is allowed beyond `properties`, or beyond a tuple's items.
    required: frozenset[str] = frozenset()
    dependent_names: dict[str, frozenset[str]] = field(default_factory=dict)
    dependent_schemas: dict[str, "Node"] = field(default_factory=dict)


def draft_of(document: object) -> Specification[Any]:
    declared = str(document.get("$schema")) if isinstance(document, dict) else ""
    return next((draft for name, draft in _DRAFTS.items() if f"/{name}/" in declared), DRAFT7)


def load(document: object, resolver: Any) -> Node:
    """`resolver` is one of `referencing`, which does not export the class."""
    loader = _Loader(draft_of(document))
    root = loader.node(document, resolver, "#", is_entered=True)
    loader.follow_references()
    return root


class _Loader:
    def __init__(self, draft: Specification[Any]) -> None:
        self._draft = draft
        self._is_recent = draft in (DRAFT201909, DRAFT202012)
        self._loaded: dict[int, Node] = {}
        self._unfollowed: list[tuple[Node, str, Any]] = []

    def follow_references(self) -> None:
        followed = []
        while self._unfollowed:
            node, target, resolver = self._unfollowed.pop()
            try:
                found = resolver.lookup(target)
            except LOOK_UP_ERRORS:
                raise InvalidSchemaError(
                    f"The $ref {shown(target)} leads to nothing in this schema or its references. "
                    "Nothing is fetched: register that schema, and name it as a reference."
                ) from None
            node.inner = [self.node(found.contents, found.resolver, target, is_entered=True)]
            followed.append(node)
        for node in followed:  # Point each straight at the end of its chain. A loop of them allows anything.
            chain: dict[Node, None] = {}
            while node.kind == "$ref" and node not in chain:
                chain[node] = None
                node = node.inner[0]
            for link in chain:
                link.inner = [Node("true") if node.kind == "$ref" else node]

    def node(self, raw: object, resolver: Any, path: str, *, is_entered: bool = False) -> Node:
        if isinstance(raw, bool):
            return Node("true" if raw else "false")
        if not isinstance(raw, dict):
            raise InvalidSchemaError(f"A schema must be an object or a boolean, not {shown(raw)} at {path}.")
        path = path[-MAX_NAME_LENGTH:]  # It is only for messages, and is copied for every schema inside.
        if id(raw) in self._loaded:
            return self._loaded[id(raw)]
        for key in ("$id", "$ref", "title", "description"):
            _checked(raw, key, (str,), path)
        if not is_entered and ("$id" in raw or "id" in raw):
            try:
                resolver = resolver.in_subresource(self._draft.create_resource(raw))
            except LOOK_UP_ERRORS:
                raise InvalidSchemaError(f"The id of the schema at {path} is not a URI.") from None
        parts = []
        if "$ref" in raw:
            parts.append(Node("$ref"))
            self._unfollowed.append((parts[0], raw["$ref"], resolver))
        if "$ref" not in raw or self._is_recent:  # Until 2019, keywords beside "$ref" did not count.
            parts += self._parts(raw, resolver, path)
        result = parts[0] if len(parts) == 1 else Node("allOf" if parts else "true", inner=parts)
        result.has_default = "default" in raw
        self._loaded[id(raw)] = result
        return result

    def _parts(self, raw: dict[str, Any], resolver: Any, path: str) -> list[Node]:
        parts = []
        if "enum" in raw:
            values = _checked(raw, "enum", (list,), path)
            parts.append(Node("enum", values=frozenset(map(_hashable, values))))
        if "const" in raw:
            parts.append(Node("const", values=frozenset([_hashable(raw["const"])])))
        for key in COMBINATIONS:
            if key in raw:
                branches = enumerate(_checked(raw, key, (list,), path))
                parts.append(
                    Node(key, inner=[self.node(b, resolver, f"{path}/{key}/{i}") for i, b in branches])
                )
        if "not" in raw:
            parts.append(Node("not", inner=[self.node(raw["not"], resolver, f"{path}/not")]))
        declared = _checked(raw, "type", (str, list), path)
        names = [declared] if isinstance(declared, str) else declared or []
        for name in names:
            if name not in _TYPES:
                raise InvalidSchemaError(
                    f"The type {shown(name)} at {path} is not one of {', '.join(_TYPES)}."
                )
        typed = [self._typed(name, raw, resolver, path) for name in dict.fromkeys(names)]
        parts += [Node("anyOf", inner=typed)] if isinstance(declared, list) else typed
        kinds = {node.kind for node in typed}
        for kind, keywords in _KEYWORDS.items():
            # "format" is also put on numbers ("int32"), where it says nothing about strings.
            if kind not in kinds and any(key in raw for key in keywords if key != "format" or not typed):
                parts.append(self._typed(kind, raw, resolver, path))
        return parts

    def _typed(self, name: str, raw: dict[str, Any], resolver: Any, path: str) -> Node:
        result = Node("number" if name == "integer" else name, is_integer=name == "integer")
        for key, types in _KEYWORDS[result.kind].items():
            is_flag = self._draft is DRAFT4 and key.startswith("exclusive") and isinstance(raw.get(key), bool)
            if key in raw and not is_flag:
                result.keywords[key] = _checked(raw, key, types, path)
        given = result.keywords
        if given.get("multipleOf") == 0:
            raise InvalidSchemaError(f'"multipleOf" at {path} cannot be 0.')

        def child(*keys: str | int) -> Node:
            value: Any = raw
            for key in keys:
                value = value[key]
            return self.node(value, resolver, "/".join([path, *map(str, keys)]))

        for key in given.keys() & {"contains", "propertyNames", "if", "then", "else"}:
            child(key)  # Confluent checks that these are schemas, but does not compare them.
        for pattern in [given["pattern"]] if "pattern" in given else given.get("patternProperties", ()):
            patterns.check(pattern)
        rest = "additionalProperties"
        if name == "array":
            has_prefix = self._draft is DRAFT202012 and "prefixItems" in given
            first, rest = ("prefixItems", "items") if has_prefix else ("items", "additionalItems")
            if isinstance(given.get(first), list):
                result.inner = [child(first, index) for index in range(len(given[first]))]
            elif first in given:
                result.items = child(first)
        if rest in given:
            result.additional = given[rest] if isinstance(given[rest], bool) else child(rest)
        result.properties = {key: child("properties", key) for key in given.get("properties", ())}
        result.pattern_properties = {
            key: child("patternProperties", key) for key in given.get("patternProperties", ())
        }
        result.required = _names(given.get("required", []), f"{path}/required")
        for keyword in ("dependencies", *(("dependentRequired", "dependentSchemas") * self._is_recent)):
            for key, dependency in given.get(keyword, {}).items():
                if isinstance(dependency, list):
                    result.dependent_names[key] = _names(dependency, f"{path}/{keyword}/{key}")
                else:
                    result.dependent_schemas[key] = child(keyword, key)
        return result


def _checked(raw: dict[str, Any], key: str, types: tuple[type, ...], path: str) -> Any:
    value = raw.get(key)
    is_whole = isinstance(value, Decimal) and value == value.to_integral_value()
    if key in raw and type(value) not in types and not (is_whole and int in types):
        expected = " or ".join(_TYPE_NAMES[each] for each in types)
        raise InvalidSchemaError(f'"{key}" at {path} must be {expected}, not {shown(raw[key])}.')
    return value


def _names(names: list[Any], path: str) -> frozenset[str]:
    if not all(isinstance(name, str) for name in names):
        raise InvalidSchemaError(f"{path} must list the names of properties, not {shown(names)}.")
    return frozenset(names)


def _hashable(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((key, _hashable(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    return (bool, value) if isinstance(value, bool) else value  # In Python, True equals 1.
