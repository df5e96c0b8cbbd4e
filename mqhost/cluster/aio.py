"""`cluster.aio`: the waits, for code that must keep its event loop running meanwhile."""

from __future__ import annotations

import asyncio
import time
from typing import TypeVar

from mqhost.client.records import Record
from mqhost.cluster import waits
from mqhost.cluster.session import Session
from mqhost.cluster.waits import DEFAULT_TIMEOUT_SECONDS
from mqhost.observe.snapshot import GroupInfo

T = TypeVar("T")


class AsyncWaits:
    """Each method is the awaitable form of the `Cluster` method of the same name, and can be cancelled."""

    def __init__(self, session: Session) -> None:
        self._session = session

    async def wait_until_healthy(self, *, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> None:
        """Wait until every broker is up and every ISR is full."""
        await _finish(waits.healthy(self._session, timeout))

    async def wait_for_records(
        self, topic: str, count: int, *, timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> list[Record]:
        """Wait until the topic holds at least `count` committed records, and return them all."""
        return await _finish(waits.records(self._session, topic, count, timeout))

    async def wait_for_group(
        self, name: str, members: int | None = None, *, timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> GroupInfo:
        """Wait until the group has finished rebalancing, with exactly `members` members or else any."""
        return await _finish(waits.group(self._session, name, members, timeout))

    async def wait_until_consumed(self, group: str, *, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> None:
        """Wait until the group's commits have passed every committed record of its topics."""
        await _finish(waits.consumed(self._session, group, timeout))


async def _finish(wait: waits.Wait[T]) -> T:
    while (found := await asyncio.to_thread(wait.attempt)) is None:
        # Not `asyncio.sleep`: under freezegun the event loop's clock stands still, so no timer ever fires.
        await asyncio.to_thread(time.sleep, wait.pause_seconds)
    return found[0]
