"""Whether a reader's JSON Schema accepts all that a writer's allows, by Confluent's structural rules.

The reader may loosen and may not tighten. The rule that surprises people is about open objects:

    writer  {"properties": {"id": {"type": "integer"}}}
    reader  {"properties": {"id": {"type": "integer"}, "note": {"type": "string"}}}

The writer's object is open, so it could have written {"note": 5}, which the reader refuses. Adding a
property is therefore safe only if the writer was closed, with `"additionalProperties": false`. Removing one
is the mirror image: it is safe only if the reader is open. The items of a tuple work the same way.

The rules compare shapes and prove nothing about values, so they also refuse a few safe changes.
"""

from collections import OrderedDict
from collections.abc import Iterator
from itertools import islice, zip_longest
from typing import Any

from mqhost.schema_registry.formats.json_schema import patterns
from mqhost.schema_registry.formats.json_schema.bounds import tightened_bounds
from mqhost.schema_registry.formats.json_schema.nodes import COMBINATIONS, Node
from mqhost.schema_registry.formats.limits import MAX_NAME_LENGTH, MAX_REPORTED_FAULTS, Budget
from mqhost.schema_registry.formats.schema import Fault

_WAIVED_WHEN_LENIENT = {
    "ADDITIONAL_PROPERTIES_NARROWED",
    "ADDITIONAL_PROPERTIES_REMOVED",
    "PROPERTY_ADDED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL",
    "PROPERTY_ADDED_TO_OPEN_CONTENT_MODEL",
    "PROPERTY_REMOVED_FROM_CLOSED_CONTENT_MODEL",
    "PROPERTY_REMOVED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL",
}


class Comparison:
    def __init__(self, budget: Budget, *, lenient: bool) -> None:
        self._budget = budget
        self._waived = _WAIVED_WHEN_LENIENT if lenient else set()
        self._compiled: dict[str, Any] = {}
        self._failed: dict[tuple[Node, Node], list[Fault]] = {}
        self._passed: dict[tuple[Node, Node], None] = {}  # In order, with the pairs still being compared.

    def faults(self, reader: Node, writer: Node, path: str = "#") -> list[Fault]:
        self._budget.spend()
        pair = (_followed(reader), _followed(writer))
        if pair in self._passed or pair in self._failed:
            return self._failed.get(pair, [])
        # A recursive schema meets its own pair again, and assumes that it passes.
        passed_before = len(self._passed)
        self._passed[pair] = None
        counted = (
            fault for fault in self._compare(*pair, path[-MAX_NAME_LENGTH:]) if fault.rule not in self._waived
        )
        found = list(dict.fromkeys(islice(counted, MAX_REPORTED_FAULTS)))
        if found:
            self._failed[pair] = found
            while len(self._passed) > passed_before:  # These may have passed only by that assumption.
                self._passed.popitem()
        return found

    def _compare(self, reader: Node, writer: Node, path: str) -> Iterator[Fault]:
        self._budget.spend(2 + (_size(reader) + _size(writer)) // 4)
        if reader.kind == "true" or writer.kind == "false":
            return
        if reader.kind in COMBINATIONS and writer.kind in COMBINATIONS:
            yield from self._compare_combinations(reader, writer, path)
        elif reader.kind != writer.kind:
            yield from self._compare_kinds(reader, writer, path)
        elif reader.kind == "not":
            if self.faults(writer.inner[0], reader.inner[0], f"{path}/not"):
                yield _fault("NOT_TYPE_EXTENDED", f"{path}/not", "rules out more than in the <writer> schema")
        elif not writer.values <= reader.values:
            rule = "ENUM_ARRAY_NARROWED" if reader.values < writer.values else "ENUM_ARRAY_CHANGED"
            yield _fault(rule, f"{path}/{reader.kind}", "lacks a value that the <writer> schema allows")
        else:
            if reader.is_integer and not writer.is_integer:
                yield _fault("TYPE_NARROWED", path, "is an integer, but any number in the <writer> schema")
            yield from tightened_bounds(reader, writer, path)
            if reader.kind == "object":
                yield from self._compare_objects(reader, writer, path)
            elif reader.kind == "array":
                yield from self._compare_arrays(reader, writer, path)

    def _compare_kinds(self, reader: Node, writer: Node, path: str) -> Iterator[Fault]:
        """One branch is enough: of a reader that offers a choice, or of a writer that obeys them all."""
        pairs = []
        if reader.kind in COMBINATIONS and (reader.kind != "allOf" or len(reader.inner) == 1):
            pairs = [(branch, writer) for branch in reader.inner]
        elif writer.kind in COMBINATIONS and (writer.kind == "allOf" or len(writer.inner) == 1):
            pairs = [(reader, branch) for branch in writer.inner]
        if all(self.faults(*pair, path) for pair in pairs):
            problem = f"is {_described(reader)}, but {_described(writer)} in the <writer> schema"
            yield _fault("TYPE_CHANGED", path, problem)

    def _compare_combinations(self, reader: Node, writer: Node, path: str) -> Iterator[Fault]:
        read, written = len(reader.inner), len(writer.inner)
        if not (
            reader.kind in (writer.kind, "anyOf")
            or (written == 1 and (read == 1 or reader.kind == "oneOf"))
            or (read == 1 and writer.kind == "allOf")
        ):
            yield _fault(
                "COMBINED_TYPE_CHANGED", path, f"is {reader.kind}, but {writer.kind} in the <writer> schema"
            )
            return
        path = f"{path}/{reader.kind}"
        if read > written and reader.kind == "allOf":
            yield _fault("PRODUCT_TYPE_EXTENDED", path, "has more conditions than in the <writer> schema")
        if read < written and writer.kind != "allOf":
            yield _fault("SUM_TYPE_NARROWED", path, "offers fewer choices than in the <writer> schema")
        partners: dict[int, Node] = {}
        free = OrderedDict.fromkeys(range(read))  # A plain dict rescans the entries deleted from its start.
        unpaired = [
            each for each in writer.inner if not self._pair(each, reader, partners, free, set(), path)
        ]
        if len(partners) < min(read, written):
            problem = "has branches that cannot be paired, one to one, with the <writer> schema's"
            yield _fault("COMBINED_TYPE_SUBSCHEMAS_CHANGED", path, problem)
            if len(unpaired) == len(free) == 1:  # Then it is clear which branch changed, so say how.
                (index,) = free
                yield from self.faults(reader.inner[index], unpaired[0], f"{path}/{index}")

    def _pair(
        self,
        written: Node,
        reader: Node,
        partners: dict[int, Node],
        free: dict[int, None],
        tried: set[int],
        path: str,
    ) -> bool:
        """Find a branch of the reader for `written`, moving earlier pairs if need be (Kuhn's algorithm)."""
        for index in free:
            if not self.faults(reader.inner[index], written, f"{path}/{index}"):
                del free[index]
                partners[index] = written
                return True
        self._budget.spend(len(partners) // 10)
        for index in partners:
            if index not in tried and not self.faults(reader.inner[index], written, f"{path}/{index}"):
                tried.add(index)
                if self._pair(partners[index], reader, partners, free, tried, path):
                    partners[index] = written
                    return True
        return False

    def _compare_objects(self, reader: Node, writer: Node, path: str) -> Iterator[Fault]:
        for name in writer.properties | reader.properties:
            read, written = reader.properties.get(name), writer.properties.get(name)
            at = f"{path}/properties/{name}"
            yield from self._compare_members("PROPERTY", reader, writer, read, written, name, at)
            if read and name in reader.required and not read.has_default:
                if not written:
                    model = "OPEN" if _is_open(writer) else "UNOPEN"
                    problem = "is required and has no default, but the <writer> schema lacks it"
                    yield _fault(f"REQUIRED_PROPERTY_ADDED_TO_{model}_CONTENT_MODEL", at, problem)
                elif name not in writer.required:
                    problem = "is required and has no default, but is optional in the <writer> schema"
                    yield _fault("REQUIRED_ATTRIBUTE_ADDED", at, problem)
        yield from self._compare_additional("PROPERTIES", reader, writer, f"{path}/additionalProperties")
        for name, needed in reader.dependent_names.items():
            before = writer.dependent_names.get(name, frozenset())
            self._budget.spend(1 + len(needed) // 10)
            if not needed <= before:
                change = "ADDED" if not before else "EXTENDED" if before < needed else "CHANGED"
                problem = f"needs {', '.join(sorted(needed - before))}, which the <writer> schema does not"
                yield _fault(f"DEPENDENCY_ARRAY_{change}", f"{path}/dependencies/{name}", problem)
        for name, dependency in reader.dependent_schemas.items():
            at = f"{path}/dependencies/{name}"
            if name in writer.dependent_schemas:
                yield from self.faults(dependency, writer.dependent_schemas[name], at)
            else:
                yield _fault("DEPENDENCY_SCHEMA_ADDED", at, "is a dependency that the <writer> schema lacks")

    def _compare_arrays(self, reader: Node, writer: Node, path: str) -> Iterator[Fault]:
        if reader.items and writer.items:
            yield from self.faults(reader.items, writer.items, f"{path}/items")
        elif reader.items:
            yield _fault("SCHEMA_ADDED", f"{path}/items", "limits items that the <writer> schema leaves free")
        for index, (read, written) in enumerate(zip_longest(reader.inner, writer.inner)):
            yield from self._compare_members(
                "ITEM", reader, writer, read, written, "", f"{path}/items/{index}"
            )
        yield from self._compare_additional("ITEMS", reader, writer, f"{path}/additionalItems")

    def _compare_members(
        self,
        member: str,
        reader: Node,
        writer: Node,
        read: Node | None,
        written: Node | None,
        name: str,
        path: str,
    ) -> Iterator[Fault]:
        """One property of two objects, or one place in two tuples. One side may lack it."""
        if read and written:
            yield from self.faults(read, written, path)
        elif read and _is_open(writer):
            if _followed(read).kind != "true":
                problem = "is not in the <writer> schema, which is open and so allows any value there"
                yield _fault(f"{member}_ADDED_TO_OPEN_CONTENT_MODEL", path, problem)
        elif read:
            if (covering := self._covering(writer, name)) and self.faults(read, covering, path):
                problem = "refuses values that the <writer> schema allows for what it does not list"
                yield _fault(f"{member}_ADDED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL", path, problem)
        elif written and not _is_open(reader):
            covering = self._covering(reader, name)
            if covering and self.faults(covering, written, path):
                problem = (
                    "is missing, and what covers it instead refuses values that the <writer> schema allows"
                )
                yield _fault(f"{member}_REMOVED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL", path, problem)
            elif not covering and _followed(written).kind != "false":
                problem = "is missing and nothing unlisted is allowed, but the <writer> schema has it"
                yield _fault(f"{member}_REMOVED_FROM_CLOSED_CONTENT_MODEL", path, problem)

    def _covering(self, node: Node, name: str) -> Node | None:
        """The schema for a property or item that `node` does not list."""
        for pattern, schema in node.pattern_properties.items():
            self._budget.spend(10 + len(name) // 10)
            if pattern not in self._compiled:
                self._budget.spend(2000 + 20 * len(pattern))
                self._compiled[pattern] = patterns.compiled(pattern)
            if self._compiled[pattern] and self._compiled[pattern].search(name):
                return schema
        return node.additional if isinstance(node.additional, Node) else None

    def _compare_additional(self, members: str, reader: Node, writer: Node, path: str) -> Iterator[Fault]:
        match reader.additional, writer.additional:
            case False, True | Node():
                yield _fault(
                    f"ADDITIONAL_{members}_REMOVED", path, "is false, but not in the <writer> schema"
                )
            case Node(), True:
                yield _fault(
                    f"ADDITIONAL_{members}_NARROWED", path, "limits what the <writer> schema leaves free"
                )
            case Node() as read, Node() as written:
                yield from self.faults(read, written, path)


def _followed(node: Node) -> Node:
    return node.inner[0] if node.kind == "$ref" else node


def _is_open(node: Node) -> bool:
    return node.additional is True and not node.pattern_properties


def _size(node: Node) -> int:
    return len(node.properties) + len(node.inner) + len(node.values) + len(node.dependent_schemas)


def _described(node: Node) -> str:
    if node.kind in COMBINATIONS:
        return f"{node.kind} ({', '.join(_followed(branch).kind for branch in node.inner[:10])})"
    return (
        "integer" if node.is_integer else {"true": "anything", "false": "nothing"}.get(node.kind, node.kind)
    )


def _fault(rule: str, path: str, problem: str) -> Fault:
    return Fault(rule, f"In the <reader> schema, the path '{path if path != '#' else '#/'}' {problem}")
