"""Schema resolution: whether a reader's Avro schema can read all that a writer's can write.

Avro data holds no names or types, only values in the order of the writer's fields. A reader decodes it with
the writer's schema, then fits the result to its own:

    writer  {id: int, note: string}
    reader  {id: long, paid: boolean = false}

`id` is widened, `note` is skipped, and `paid` takes its default. Without that default the reader would have
no value for `paid`, which is the most common refusal. Logical types play no part.
"""

from mqhost.schema_registry.formats.avro.types import NAMED_KINDS, NO_DEFAULT, Type
from mqhost.schema_registry.formats.limits import MAX_REPORTED_FAULTS, Budget
from mqhost.schema_registry.formats.schema import Fault

# The other kinds that a reader of each kind can read.
_PROMOTIONS = {
    "long": ("int",),
    "float": ("int", "long"),
    "double": ("int", "long", "float"),
    "string": ("bytes",),
    "bytes": ("string",),
}


class Resolution:
    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._compared: dict[tuple[Type, Type], list[Fault]] = {}
        self._branches: dict[Type, dict[tuple[str, str], list[int]]] = {}

    def faults(self, reader: Type, writer: Type, path: str = "", field: str = "") -> list[Fault]:
        """`path` leads to `reader` in its schema's JSON, and `field` names the fields on the way."""
        self._budget.spend()
        if (reader, writer) not in self._compared:
            # A recursive type meets its own pair again. Any fault is reported by the outer comparison.
            self._compared[reader, writer] = []
            found = self._compare(reader, writer, path, field)
            self._compared[reader, writer] = list(dict.fromkeys(found))[:MAX_REPORTED_FAULTS]
        return self._compared[reader, writer]

    def _compare(self, reader: Type, writer: Type, path: str, field: str) -> list[Fault]:
        if writer.kind == "union":
            return [fault for branch in writer.inner for fault in self.faults(reader, branch, path, field)]
        if reader.kind == "union":
            return self._compare_with_union(reader, writer, path, field)
        if reader.kind != writer.kind:
            if writer.kind in _PROMOTIONS.get(reader.kind, ()):
                return []
            detail = (
                f"reader type: {reader.kind.upper()} not compatible with writer type: {writer.kind.upper()}"
            )
            problem = f"is {reader.full_name}, which cannot read the <writer> schema's {writer.full_name}"
            return [_fault("TYPE_MISMATCH", "type", path, field, problem, detail)]
        if reader.inner:
            path += "/items" if reader.kind == "array" else "/values"
            return self.faults(reader.inner[0], writer.inner[0], path, field)
        found = []
        if not _names_match(reader, writer):
            problem = f"is {reader.full_name}, with no alias for the <writer> schema's {writer.full_name}"
            detail = f"expected: {writer.full_name}"
            found.append(_fault("NAME_MISMATCH", "type's name", f"{path}/name", field, problem, detail))
        if reader.size != writer.size:
            problem = f"is {reader.size}, but {writer.size} in the <writer> schema"
            detail = f"expected: {writer.size}, found: {reader.size}"
            found.append(_fault("FIXED_SIZE_MISMATCH", "size", f"{path}/size", field, problem, detail))
        self._budget.spend(len(reader.symbols) + len(writer.symbols) + len(reader.aliases))
        if reader.default_symbol is None and (missing := set(writer.symbols) - set(reader.symbols)):
            symbols = f"[{', '.join(sorted(missing))}]"
            problem = f"has no default, and lacks the <writer> schema's symbols {symbols}"
            found.append(_fault("MISSING_ENUM_SYMBOLS", "enum", f"{path}/symbols", field, problem, symbols))
        return found + self._compare_fields(reader, writer, path, field)

    def _compare_with_union(self, reader: Type, writer: Type, path: str, field: str) -> list[Fault]:
        if reader not in self._branches:
            self._budget.spend(sum(1 + len(branch.aliases) for branch in reader.inner))
            self._branches[reader] = _branches_by_name(reader)
        inside: list[Fault] = []
        for name in (writer.name, writer.full_name):
            for index in self._branches[reader].get((writer.kind, name), ()):
                inside = self.faults(reader.inner[index], writer, f"{path}/{index}", field)
                if not inside:
                    return []
        problem = f"has no branch that can read the <writer> schema's {writer.full_name}"
        detail = f"reader union lacking writer type: {writer.kind.upper()}"
        # Java stops at the union. What is wrong inside the branch of the same name is what people must fix.
        return [_fault("MISSING_UNION_BRANCH", "union", path, field, problem, detail), *inside]

    def _compare_fields(self, reader: Type, writer: Type, record_path: str, outer: str) -> list[Fault]:
        self._budget.spend(len(reader.fields) + len(writer.fields))
        written = {field.name: field for field in writer.fields}
        found: list[Fault] = []
        for index, field in enumerate(reader.fields):
            path, name = f"{record_path}/fields/{index}", f"{outer}.{field.name}".removeprefix(".")
            matches = [written[each] for each in (field.name, *field.aliases) if each in written]
            place = f"The field '{name}' at path '{path}' in the <reader> schema"
            if len(matches) > 1:
                problem = "matches more than one field of the <writer> schema by its name and aliases"
                found.append(Fault("AMBIGUOUS_FIELD_ALIAS", f"{place} {problem}", field.name))
            elif matches:
                found += self.faults(field.type, matches[0].type, f"{path}/type", name)
            elif field.default is NO_DEFAULT:
                problem = "has no default value and is missing in the <writer> schema"
                found.append(Fault("READER_FIELD_MISSING_DEFAULT_VALUE", f"{place} {problem}", field.name))
        return found


def _branches_by_name(union: Type) -> dict[tuple[str, str], list[int]]:
    """For the kind and name of a writer's type, the positions of the branches that might read it."""
    positions: dict[tuple[str, str], list[int]] = {}
    for index, branch in enumerate(union.inner):
        promoted = [(kind, kind) for kind in _PROMOTIONS.get(branch.kind, ())]
        for key in promoted + [(branch.kind, name) for name in (branch.name, *branch.aliases)]:
            positions.setdefault(key, []).append(index)
    return positions


def _names_match(reader: Type, writer: Type) -> bool:
    return reader.kind not in NAMED_KINDS or reader.name == writer.name or writer.full_name in reader.aliases


def _fault(rule: str, part: str, path: str, field: str, problem: str, detail: str) -> Fault:
    of_field = f" of the field '{field}'" if field else ""
    return Fault(
        rule, f"The {part}{of_field} at path '{path or '/'}' in the <reader> schema {problem}", detail
    )
