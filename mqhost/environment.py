"""What every part of one broker shares: who it is, what it knows, and how it reaches others.

A broker's parts take time, chance and messages only from here. That is what lets the simulation run a whole
cluster in one thread, and replay it exactly from a seed.
"""

import random
from dataclasses import dataclass, field, replace
from typing import TypeVar

from mqhost.bus.bus import CONTROLLER, Bus
from mqhost.bus.calls import Call
from mqhost.bus.messages.controller import RecordEvent
from mqhost.clock import Clock
from mqhost.config.broker import BrokerConfig
from mqhost.config.group import GroupConfig
from mqhost.config.topic import TopicConfig
from mqhost.metadata import nodes
from mqhost.metadata.features import feature_level
from mqhost.metadata.image import MetadataImage
from mqhost.observe.events import Event, EventKind
from mqhost.tasks import Tasks

R = TypeVar("R")


@dataclass
class Environment:
    broker_id: int
    clock: Clock
    tasks: Tasks
    random: random.Random
    bus: Bus
    config: BrokerConfig  # Replaced when a setting changes, so read it anew each time.
    image: MetadataImage = field(default_factory=MetadataImage)  # Our copy of the cluster's metadata.
    broker_epoch: int = -1  # Given by the controller when the broker registers, and new at each start.

    def topic_config(self, topic: str) -> TopicConfig:
        return self.config.topic_config(self.image.settings(nodes.TOPIC_CONFIGS + topic))

    def group_config(self, group_id: str) -> GroupConfig:
        own = self.image.settings(nodes.GROUP_CONFIGS + group_id)
        if own and feature_level(self.image, "share.version") < 2:  # The dead-letter queue needs level 2.
            own = own | {"errors.deadletterqueue.topic.name": ""}
        return self.config.group_config(own)

    async def ask(self, address: str, call: Call[R]) -> R:
        """Call the controller or a broker. One that is silent for a session timeout counts as gone."""
        return await self.bus.call(address, call, self.config.broker_session_timeout_ms)

    def report(self, kind: EventKind, key: nodes.TopicPartition, text: str, cause: str) -> None:
        """Emit an event about one partition."""
        self.emit(Event(kind, text, cause, topic=key[0], partition=key[1]))

    def emit(self, event: Event) -> None:
        """Add an event to the cluster's history, which the controller's process keeps."""
        broker = self.broker_id if event.broker is None else event.broker
        self.bus.send(CONTROLLER, RecordEvent(replace(event, broker=broker, time_ms=self.clock.wall_ms())))
