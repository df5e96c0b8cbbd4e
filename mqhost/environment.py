"""What every part of one broker shares: who it is, what it knows, and how it reaches others."""

import random
from dataclasses import dataclass, field, replace

from mqhost.bus.bus import CONTROLLER, Bus
from mqhost.bus.messages.controller import RecordEvent
from mqhost.clock import Clock
from mqhost.config.broker import BrokerConfig
from mqhost.config.topic import TopicConfig
from mqhost.metadata import nodes
from mqhost.metadata.image import MetadataImage
from mqhost.observe.events import Event
from mqhost.tasks import Tasks


@dataclass
class Environment:
    broker_id: int
    clock: Clock
    tasks: Tasks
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
