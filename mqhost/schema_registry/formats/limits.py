"""The bounds on the time and memory that one schema, comparison or value may take."""

from collections.abc import Iterator
from contextlib import contextmanager

from mqhost.schema_registry.formats.errors import (
    ComparisonTooLongError,
    InvalidSchemaError,
    SchemaError,
    SchemaTooLargeError,
)

# A schema is stored as one record, and Kafka's default limit for a batch is a little over this.
MAX_SCHEMA_BYTES = 1_000_000
# Levels of JSON objects and arrays. An Avro record inside a record takes three or four.
# Our parsers recurse, so this keeps them well inside Python's stack.
MAX_NESTING = 128
MAX_PROTOBUF_NESTING = 50  # Levels of braces and brackets. protoc itself stops at 32 messages.
# A schema is parsed with all that it refers to, so parsing a chain takes time by the square of its length.
MAX_REFERENCE_DEPTH = 100
# A namespace is repeated in the full name of every type inside it, so a huge one would multiply.
MAX_NAME_LENGTH = 1000
# Steps are counted instead of seconds so that a verdict does not depend on how busy the machine is.
MAX_STEPS = 1_000_000
MAX_REPORTED_FAULTS = 100


def check_size(text: str) -> None:
    try:
        too_large = len(text) > MAX_SCHEMA_BYTES or len(text.encode()) > MAX_SCHEMA_BYTES
    except UnicodeEncodeError:
        raise InvalidSchemaError("The schema holds half of a surrogate pair, which is not Unicode.") from None
    if too_large:
        raise SchemaTooLargeError(f"The schema is larger than the limit of {MAX_SCHEMA_BYTES:,} bytes.")


def check_name(name: str) -> str:
    if len(name) > MAX_NAME_LENGTH:
        raise SchemaTooLargeError(
            f"The name {name[:40]}... is past the limit of {MAX_NAME_LENGTH:,} characters."
        )
    return name


def check_nesting(depth: int, limit: int = MAX_NESTING) -> None:
    if depth > limit:
        raise SchemaTooLargeError(f"The schema is nested deeper than the limit of {limit} levels.")


@contextmanager
def within_stack(error: type[SchemaError] = SchemaTooLargeError, what: str = "The schema") -> Iterator[None]:
    """Refuse what is too deep to walk. Flat text can be deep too: a type names a type that names a type."""
    try:
        yield
    except RecursionError:
        raise error(f"{what} is nested too deeply.") from None


class Budget:
    """The steps left to one task, such as a compatibility check over all the versions that it compares."""

    def __init__(self, task: str = "Comparing these schemas") -> None:
        self._task = task
        self._steps_left = MAX_STEPS

    def allow_for(self, size_bytes: int) -> None:
        """Add the steps to walk this much schema once, so that a long history alone never hits the limit."""
        self._steps_left += size_bytes // 10

    def spend(self, steps: int = 1) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            raise ComparisonTooLongError(f"{self._task} takes more than the limit of {MAX_STEPS:,} steps.")
