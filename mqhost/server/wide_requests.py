"""Answering a request that names very many things, without holding up the broker's other clients.

A broker serves everyone from one event loop, so while a handler runs nobody else is answered. Three
rules keep that short, for every API:

1. The codec refuses a request with more than `MAX_REQUEST_ENTRIES` entries. A plain pass over a request,
   such as refusing each entry, is therefore quick. The dispatcher decodes a large request in steps.
2. A handler that does more than that for each entry takes the entries from `paced`, which gives the loop
   a turn after every few. The metadata may change between two entries, as it may in Kafka.
3. A reply can be far larger than its request: one name brings a topic's 35 settings, or a group's
   10,000 offsets. Entries that ask the same share one answer (`answer_each`), so that memory grows no
   faster than the broker's own state. The dispatcher encodes a reply in steps, up to `MAX_REPLY_BYTES`.

An ordinary request has fewer entries than one turn allows, and never waits.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterable
from typing import TypeVar

from mqhost.tasks import let_others_run

T = TypeVar("T")
R = TypeVar("R")

ENTRIES_PER_TURN = 32
MAX_REPLY_BYTES = 64 * 1024 * 1024  # Twice what the settings of 10,000 topics take, with their synonyms.


async def paced(entries: Iterable[T], per_turn: int = ENTRIES_PER_TURN) -> AsyncIterator[T]:
    """The entries, with a turn of the event loop after every few. Pass a copy of anything that may change."""
    for number, entry in enumerate(entries):
        if number and not number % per_turn:
            await let_others_run()
        yield entry


async def answer_each(
    entries: Iterable[T],
    answer: Callable[[T], Awaitable[R]],
    key: Callable[[T], Hashable] = lambda entry: entry,
) -> list[R]:
    """An answer for each entry, paced. Entries with equal keys get the same object."""
    known: dict[Hashable, R] = {}
    answers = []
    for number, entry in enumerate(entries):
        if number and not number % ENTRIES_PER_TURN:  # As in `paced`, without the cost of a generator.
            await let_others_run()
        if (identity := key(entry)) not in known:
            known[identity] = await answer(entry)
        answers.append(known[identity])
    return answers
