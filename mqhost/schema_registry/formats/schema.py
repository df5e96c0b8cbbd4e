"""What every format offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import ClassVar, NamedTuple, Self

from mqhost.schema_registry.formats.errors import SchemaTooLargeError
from mqhost.schema_registry.formats.limits import MAX_REFERENCE_DEPTH, Budget


@dataclass(frozen=True)
class Reference:
    name: str  # The Avro full name, the Protobuf import path or the JSON `$ref`.
    schema: "Schema"


class Fault(NamedTuple):
    """One reason why a reader cannot read what a writer wrote."""

    rule: str  # Confluent's name for it, such as READER_FIELD_MISSING_DEFAULT_VALUE.
    # Names the field and its path. `<reader>` and `<writer>` stand for "new" and "old", in either order.
    description: str
    detail: str = ""


class Schema(ABC):
    """A parsed schema. It never changes, so it may be cached and shared between threads."""

    schema_type: ClassVar[str]
    text: str  # As Confluent prints and stores it.

    def __init__(self, references: Sequence[Reference]) -> None:
        self.references = tuple(references)
        self._reference_depth: int = max((each.schema._reference_depth + 1 for each in references), default=0)
        if self._reference_depth > MAX_REFERENCE_DEPTH:
            raise SchemaTooLargeError(
                f"The schema's references are nested deeper than the limit of {MAX_REFERENCE_DEPTH} levels."
            )

    @abstractmethod
    def normalized(self) -> Self:
        """The schema that `normalize=true` stores."""

    @property
    @abstractmethod
    def meaning(self) -> str:
        """Equal for two schemas of one type when a look-up of one finds the other, whatever their text."""

    def formatted(self, form: str | None) -> str:
        """The text for a request's `format`. An unknown one is ignored."""
        return self.text

    @abstractmethod
    def faults_reading(self, writer: Self, budget: Budget, *, lenient: bool) -> list[Fault]:
        """Why this schema cannot read all that `writer` can write. Empty if it can."""

    @abstractmethod
    def encode(self, value: object, *, message: str | None = None) -> bytes:
        """The bytes that follow the schema's id. `message` picks a Protobuf message other than the first."""

    @abstractmethod
    def decode(self, payload: bytes, *, as_json: bool = False) -> object:
        """The reverse of `encode`. With `as_json`, bytes, dates and decimals come as text that it takes."""

    def _digest_of_references(self) -> str:
        contents = sorted((each.name, each.schema.text) for each in self.all_references())
        return sha256(repr(contents).encode()).hexdigest() if contents else ""

    def all_references(self) -> list[Reference]:
        """The references and theirs, each name once, and each after those that it needs."""
        found: dict[str, Reference] = {}
        entered: set[str] = set()
        stack = [(reference, False) for reference in reversed(self.references)]
        while stack:
            reference, needs_are_found = stack.pop()
            if needs_are_found:
                found[reference.name] = reference
            elif reference.name not in entered:
                entered.add(reference.name)
                stack.append((reference, True))
                stack += [(inner, False) for inner in reversed(reference.schema.references)]
        return list(found.values())
