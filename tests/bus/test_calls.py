"""Values come back from JSON with the types that their annotations give."""

from collections.abc import Sequence
from dataclasses import dataclass

import orjson
import pytest

from mqhost.bus.calls import dump, loader
from mqhost.observe.events import Event, EventKind


@dataclass
class Kill:
    broker: int
    kind: str = "kill"


@dataclass
class Pause:
    broker: int
    kind: str = "pause"


def round_trip(annotation, value):
    return loader(annotation)(orjson.loads(dump(value)))


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (list[Kill | Pause | None], [Pause(1), None, Kill(1)]),
        (list[int | str | None], [1, "1", None]),
        (dict[int, bytes | None], {1: b"\xff", 2: None}),
        (Sequence[tuple[str, int]], [("orders", 0)]),
    ],
)
def test_a_value_comes_back_equal(annotation, value):
    assert round_trip(annotation, value) == value


def test_an_events_kind_is_an_event_kind_that_reads_as_its_name():
    event = round_trip(Event, Event(EventKind.BROKER_DIED, "Broker 1 died"))
    assert event.kind is EventKind.BROKER_DIED
    assert event.kind == "broker_died"
    assert repr(event).startswith("Event(kind='broker_died', ")
