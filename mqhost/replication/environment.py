"""What every part of one broker shares: who it is, what it knows, and how it reaches others."""

import random
from dataclasses import dataclass, field, replace
from typing import TypeVar

from mqhost.bus.bus import CONTROLLER, Bus
from mqhost.bus.calls import Call, NoReplyError
from mqhost.bus.metadata_calls import RecordEvent
from mqhost.clock import Clock
from mqhost.config.broker import BrokerConfig
from mqhost.config.topic import TopicConfig
from mqhost.metadata import nodes
from mqhost.metadata.image import MetadataImage
from mqhost.observe.events import Event

R = TypeVar("R")


@dataclass
class Environment:
    broker_id: int
    clock: Clock
    random: random.Random
    bus: Bus
    config: BrokerConfig  # Replaced when a setting changes, so read it anew each time.
    image: MetadataImage = field(default_factory=MetadataImage)
    broker_epoch: int = -1

    def topic_config(self, topic: str) -> TopicConfig:
        return self.config.topic_config(self.image.settings(nodes.TOPIC_CONFIGS + topic))

    def emit(self, event: Event) -> None:
        broker = self.broker_id if event.broker is None else event.broker
        self.bus.send(CONTROLLER, RecordEvent(replace(event, broker=broker, time_ms=self.clock.wall_ms())))

    async def call_broker(self, broker_id: int, call: Call[R], timeout_ms: int) -> R:
        """Call a broker's current life. For this broker's own id, call the handler directly instead."""
        peer = self.image.brokers.get(broker_id)
        if peer is None or peer.fenced:
            raise NoReplyError(f"broker {broker_id} is not available")
        return await self.bus.call(peer.address, call, timeout_ms)
