"""Parsing schemas with their references, and comparing them, away from the event loop.

A large schema can take seconds. In a thread it shares the processor with other requests instead of stopping
them. Threads get versions to work on, and never the state, which the event loop may be changing.
"""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from mqhost.schema_registry import formats
from mqhost.schema_registry.errors import Code, Refusal, quoted, refusal_for
from mqhost.schema_registry.formats import Schema, SchemaError
from mqhost.schema_registry.store.state import State
from mqhost.schema_registry.versions import Content, Version

T = TypeVar("T")

# Threads are made only when none is free. With few, a handful of slow comparisons would hold up all others.
_THREADS = ThreadPoolExecutor(max_workers=64, thread_name_prefix="schemas")


async def in_thread(work: Callable[[], T]) -> T:
    try:
        return await asyncio.get_running_loop().run_in_executor(_THREADS, work)
    except SchemaError as error:
        raise refusal_for(error) from None


class Parser:
    """Made on the event loop, and then used in a thread to parse these versions and what they refer to."""

    def __init__(self, state: State, versions: Iterable[Version]) -> None:
        self._targets: dict[Version, list[Version | None]] = {}
        waiting = list(versions)
        while waiting:
            version = waiting.pop()
            if version.parsed is None and version not in self._targets:
                self._targets[version] = [state.get(*key) for key in version.referenced()]
                waiting += filter(None, self._targets[version])

    def parse(self, content: Content, targets: Sequence[Version]) -> Schema:
        """A schema that may not be stored yet. `targets` are the versions that its references name."""
        named = zip(content.references, targets, strict=True)
        references = [formats.Reference(each.name, self.stored(target)) for each, target in named]
        return formats.parse(content.schema_type, content.text, references)

    def stored(self, version: Version) -> Schema:
        path, entered = [version], {version}  # A loop instead of recursion, as a chain may be of any length.
        while version.parsed is None:
            current = path[-1]
            targets = [target for target in self._targets[current] if target]
            needed = next((target for target in targets if target.parsed is None), None)
            # Only an import, or records that somebody else wrote, can leave a cycle or a dangling reference.
            if needed in entered or len(targets) < len(current.content.references):
                raise Refusal(
                    Code.INVALID_SCHEMA,
                    f"Version {current.number} of {quoted(current.subject)} has a broken reference.",
                )
            if needed:
                path.append(needed)
                entered.add(needed)
            else:
                path.pop().parsed = self.parse(current.content, targets)
        return version.parsed


async def formatted(state: State, version: Version, form: str | None) -> str:
    """A version's text for a request's `format`. Without one, nothing is parsed."""
    if not form:
        return version.content.text
    parser = Parser(state, [version])
    return await in_thread(lambda: parser.stored(version).formatted(form))
