"""What every view is given, and what it must offer."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, TypeVar

from mqhost.metadata.nodes import SCHEMAS_TOPIC
from mqhost.observe.reports import OWN_CLIENT_PREFIX
from mqhost.observe.snapshot import BrokerInfo, Snapshot, TopicInfo
from mqhost.tui.figures import Trends
from mqhost.tui.lines import Line
from mqhost.tui.table import Cursor

T = TypeVar("T")

WIDE = 150  # From this many columns on, panes stand side by side.


class _Reported(Protocol):
    @property
    def stale(self) -> bool: ...


@dataclass
class Scene:
    """One frame's worth of facts."""

    snapshot: Snapshot
    trends: Trends
    is_mqhost: bool
    is_stale: bool  # The source has stopped answering, so the whole snapshot is out of date.
    shows_internal: bool

    def shows_client(self, client_id: str) -> bool:
        return self.shows_internal or not client_id.startswith(OWN_CLIENT_PREFIX)

    def is_outdated(self, part: _Reported) -> bool:
        """Whether its figures are old, because its broker or the whole source has stopped answering."""
        return self.is_stale or part.stale

    @cached_property
    def now_ms(self) -> int:
        return time.time_ns() // 1_000_000

    @cached_property
    def brokers(self) -> dict[int, BrokerInfo]:
        return {broker.id: broker for broker in self.snapshot.brokers}

    @cached_property
    def internal_topics(self) -> set[str]:
        return {topic.name for topic in self.snapshot.topics if topic.internal}

    @cached_property
    def topics(self) -> dict[str, TopicInfo]:
        """The topics to show, with the Schema Registry's and any internal ones last."""
        ordered = sorted(
            self.snapshot.topics, key=lambda topic: (topic.internal, topic.name == SCHEMAS_TOPIC)
        )
        return {topic.name: topic for topic in ordered if self.shows_internal or not topic.internal}


@dataclass
class Focus:
    """What is chosen. Views share it, so moving from one to another keeps the subject."""

    broker: int | None = None
    topic: str | None = None
    partition: int = 0

    def topic_in(self, topics: Sequence[TopicInfo], step: int = 0) -> TopicInfo | None:
        names = [topic.name for topic in topics]
        if not names:
            return None
        index = (names.index(self.topic) + step) % len(names) if self.topic in names else 0
        if names[index] != self.topic:
            self.topic, self.partition = names[index], 0
        return topics[index]


@dataclass
class Prompt:
    """A line of input in the footer. `accept` may raise MqhostError to have it corrected."""

    label: str
    accept: Callable[[str], None]
    hint: str = ""
    typed: str = ""
    is_live: bool = False  # Call `accept` after every key, and with empty text on Escape.


def neighbour(items: Sequence[T], current: T, key: str) -> T:
    """The item before `current` if the key moves backwards, else the one after. The ends join."""
    return items[(items.index(current) + (-1 if key in ("left", "back_tab") else 1)) % len(items)]


class View(ABC):
    name: str
    keys: Sequence[tuple[str, str]]  # For the footer, the most useful first.
    filter_label = "filter"
    opens: str | None = None  # The view to which Enter leads.

    def __init__(self, focus: Focus) -> None:
        self.focus = focus
        self.filter = ""
        self.cursor = Cursor()  # Of the view's main table.

    @abstractmethod
    def draw(self, scene: Scene, width: int, height: int) -> list[Line]: ...

    @abstractmethod
    def press(self, key: str, scene: Scene) -> Prompt | bool:
        """Handle a key. Return False to leave it to the dashboard, or a Prompt to ask for text."""

    def set_filter(self, typed: str) -> None:
        self.filter = typed.strip()
        self.cursor.index = 0  # The cursor lands here if the filter hides the chosen row.

    def hide(self, *, for_good: bool = False) -> None:  # noqa: B027
        """The view is leaving the screen: release what only drawing needs, such as a consumer."""

    def matches(self, description: str) -> bool:
        """Every word of the filter must be in it."""
        folded = description.casefold()
        return all(word in folded for word in self.filter.casefold().split())
