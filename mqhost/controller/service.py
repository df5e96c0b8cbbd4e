"""The controller's job as ZooKeeper and as Kafka's controller, put together. No process is known here."""

from collections.abc import Callable
from contextlib import suppress

from mqhost.bus.messages.controller import (
    CreateTopics,
    DeleteTopics,
    Outcome,
    WriteNodes,
)
from mqhost.controller import topics
from mqhost.controller.controller import Controller
from mqhost.controller.draft import Draft
from mqhost.controller.leadership import Leadership
from mqhost.controller.losses import Losses
from mqhost.controller.sessions import Sessions
from mqhost.errors import MqhostError


class ControllerService:
    def __init__(self, controller: Controller, losses: Losses) -> None:
        self.controller = controller
        self.sessions = Sessions(controller)
        self.leadership = Leadership(controller, losses)

    async def run(self, on_tick: Callable[[], None] = lambda: None) -> None:
        controller = self.controller
        while True:
            interval_ms = min(controller.config.broker_heartbeat_interval_ms, 500)
            controller.clock.longest_gap_ms = 2 * interval_ms
            await controller.clock.liveness.sleep_until_tick(interval_ms)
            on_tick()
            if not controller.is_paused:
                controller.tasks.spawn(self._tick())

    async def _tick(self) -> None:
        with suppress(MqhostError):  # The store is failing, which is an event already.
            await self.sessions.expire()
            await self.leadership.on_tick()

    async def create_internal_topics(self) -> None:
        """Make those that are missing. Groups and transactions then never wait for them."""

        def create(draft: Draft) -> None:
            missing = [t for t in topics.internal_topics(draft.config) if t.name not in draft.image.topics]
            topics.TopicChanges(draft, self.controller.random).create_topics(CreateTopics(missing, ""))
            draft.events.clear()

        await self.controller.decide(create)

    async def delete_topics(self, call: DeleteTopics) -> list[Outcome]:
        outcomes = await self.controller.decide(lambda draft: topics.delete_topics(draft, call))
        await self.create_internal_topics()  # Kafka lets them be deleted, and makes them again.
        return outcomes


def write_nodes(draft: Draft, call: WriteNodes) -> bool:
    if any(draft.image.nodes.get(path) != node for path, node in call.expected.items()):
        return False
    draft.changes |= call.changes
    draft.events += call.events
    return True
