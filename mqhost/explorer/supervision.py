"""Doing for an app's process what its supervisor and Kafka's time-outs would, without the wait."""

import asyncio
from contextlib import suppress
from typing import Any

from mqhost.bus.messages.disturbances import AbortTransaction, EvictMembers
from mqhost.cluster.apps import find_apps
from mqhost.errors import MqhostError
from mqhost.explorer.stage import Stage

START_SECONDS = 5.0  # For an app to reach Kafka again. One that has not by then is taken to be broken.
_CAUSE = "its process died"


class Supervised:
    """From `begin` to `revive`, the test takes the app for running, even if it has died."""

    def __init__(self, stage: Stage, app_id: int | None) -> None:
        self._stage = stage
        self._app_id = app_id

    async def begin(self) -> None:
        await self._order("supervise")

    async def kill(self) -> None:
        await self._order("crash")

    async def has_died(self) -> bool:
        return bool((await self._order("state")).get("awaits_revival"))

    async def revive(self) -> None:
        """Start it again if it has died. Its members would keep their partitions for a session's 45 s."""
        if await self.has_died():
            own = [step.summary for step in self._stage.trace.steps if step.app_id == self._app_id]
            for group, member in dict.fromkeys((each.group, each.member) for each in own if each.member):
                with suppress(MqhostError):  # It has left already.
                    await self._stage.call(EvictMembers(group, [member], _CAUSE))
            for transactional_id in {each.transactional_id for each in own} - {""}:
                with suppress(MqhostError):  # It has no transaction open.
                    await self._stage.call(AbortTransaction(transactional_id, _CAUSE))
        await self._order("revive")

    async def _order(self, order: str) -> dict[str, Any]:
        for app in find_apps(self._stage.session):
            if app.id == self._app_id:
                return await asyncio.to_thread(app._order, order)
        return {}  # The test has closed it.
