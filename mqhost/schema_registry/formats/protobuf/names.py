"""Finds the definition that a name in a .proto file means."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from mqhost.schema_registry.formats.errors import InvalidSchemaError
from mqhost.schema_registry.formats.limits import Budget, check_name
from mqhost.schema_registry.formats.protobuf.tree import Enum, Field, File, Message, scopes


class Symbol(NamedTuple):
    definition: Message | Enum | Field  # A field is an extension, which an option may name.
    path: str  # Of the file that defines it. Empty for the schema itself.


def symbols_of(file: File, path: str = "") -> dict[str, Symbol]:
    """By full name, with its leading dot."""
    symbols = {}
    for prefix, scope in scopes(file, file.prefix):
        definitions: list[Message | Enum | Field] = [*scope.messages, *scope.enums]
        for each in definitions + [field for extend in scope.extends for field in extend.fields]:
            full_name = check_name(f"{prefix}.{each.name}")
            if full_name in symbols:
                raise InvalidSchemaError(f"{full_name[1:]} is defined twice.")
            symbols[full_name] = Symbol(each, path)
    return symbols


class Names:
    def __init__(
        self, symbols: dict[str, Symbol], built_in: Callable[[str], Iterable[dict[str, Symbol]]]
    ) -> None:
        """`built_in` gives the symbols that a full name could mean with no import."""
        self.symbols = symbols
        self.paths_used_without_import: dict[str, None] = {}
        self._built_in = built_in
        self._budget = Budget("Looking up the schema's names")

    def type_name(self, name: str, scope: str) -> str:
        found = self._find(name, scope, (Message, Enum))
        if found is None:
            raise InvalidSchemaError(
                f"The type '{name}', used in {scope[1:] or 'the file'}, is not defined in this schema or "
                "in a reference. Each import needs a reference of the same name."
            )
        return found

    def extension_name(self, name: str, scope: str) -> str | None:
        return self._find(name, scope, (Field,))

    def _find(self, name: str, scope: str, kinds: tuple[type, ...]) -> str | None:
        """In the message .shop.Order, `Line` means .shop.Order.Line, or else .shop.Line, or else .Line."""
        candidates = [name]
        if not name.startswith("."):
            candidates = [f"{scope}.{name}"]
            while scope:
                scope = scope.rpartition(".")[0]
                candidates.append(f"{scope}.{name}")
        self._budget.spend(len(candidates))
        for candidate in candidates:
            if candidate in self.symbols and isinstance(self.symbols[candidate].definition, kinds):
                return candidate
        for candidate in candidates:
            for symbols in self._built_in(candidate):
                if candidate in symbols and isinstance(symbols[candidate].definition, kinds):
                    self.symbols[candidate] = symbols[candidate]
                    self.paths_used_without_import[symbols[candidate].path] = None
                    return candidate
        return None
