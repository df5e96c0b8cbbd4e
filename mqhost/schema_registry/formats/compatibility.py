"""The seven compatibility levels.

Each format answers one question: can this reader's schema read all that this writer's schema can write? A
level says which pairs to ask it of. With versions 1 and 2 registered, and 3 proposed:

    BACKWARD    3 reads 2        BACKWARD_TRANSITIVE    3 reads 2 and 1
    FORWARD     2 reads 3        FORWARD_TRANSITIVE     2 and 1 read 3
    FULL        both             FULL_TRANSITIVE        both

So BACKWARD lets a team upgrade its consumers first, and FORWARD its producers.
"""

from collections.abc import Sequence

from mqhost.schema_registry.formats.limits import MAX_REPORTED_FAULTS, Budget, within_stack
from mqhost.schema_registry.formats.schema import Fault, Schema

LEVELS = (
    "NONE",
    "BACKWARD",
    "BACKWARD_TRANSITIVE",
    "FORWARD",
    "FORWARD_TRANSITIVE",
    "FULL",
    "FULL_TRANSITIVE",
)


def incompatibilities(
    level: str, new: Schema, earlier: Sequence[tuple[int, Schema]], *, lenient: bool = False
) -> list[str]:
    """Confluent's `messages` for the newest version that `new` breaks, or none if it is compatible.

    `earlier` holds the live versions and their numbers, oldest first. `lenient` is the config's
    `compatibilityPolicy: LENIENT`.
    """
    if level not in LEVELS:
        raise ValueError(f"{level} is not a compatibility level")
    budget = Budget()
    for version, old in reversed(earlier if level.endswith("_TRANSITIVE") else earlier[-1:]):
        messages: list[str] = []
        if level.startswith(("FORWARD", "FULL")):
            messages += [_message(fault, "old", "new") for fault in _faults(old, new, budget, lenient)]
        if level.startswith(("BACKWARD", "FULL")):
            messages += [_message(fault, "new", "old") for fault in _faults(new, old, budget, lenient)]
        if messages:
            return [
                *dict.fromkeys(messages),
                f"{{oldSchemaVersion: {version}}}",
                f"{{oldSchema: '{old.text}'}}",
                f"{{validateFields: 'false', compatibility: '{level}'}}",
            ]
    return []


def _faults(reader: Schema, writer: Schema, budget: Budget, lenient: bool) -> list[Fault]:
    if reader.schema_type != writer.schema_type:
        types = f"the <reader> schema is {reader.schema_type}, and the <writer> is {writer.schema_type}"
        return [Fault("SCHEMA_TYPE_CHANGED", f"Incompatible because of different schema type: {types}")]
    budget.allow_for(len(reader.text) + len(writer.text))
    with within_stack():
        return reader.faults_reading(writer, budget, lenient=lenient)[:MAX_REPORTED_FAULTS]


def _message(fault: Fault, reader: str, writer: str) -> str:
    description = fault.description.replace("<reader>", reader).replace("<writer>", writer)
    detail = f", additionalInfo:'{fault.detail}'" if fault.detail else ""
    return f"{{errorType:'{fault.rule}', description:'{description}'{detail}}}"
