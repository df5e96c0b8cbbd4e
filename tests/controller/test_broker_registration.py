import pytest

from tests.simulation.cluster import HEARTBEAT_MS
from tests.simulation.network import BusTransport


@pytest.mark.parametrize(
    ("actions", "kinds"),
    [
        ("kill kill", ["broker_killed"]),
        ("stop stop", ["broker_stopped"]),
        ("kill stop", ["broker_killed"]),
        ("stop kill kill", ["broker_stopped", "broker_killed"]),
    ],
)
def test_of_simultaneous_endings_only_those_with_an_effect_are_events(story, actions, kinds):
    story.events.clear()
    for ending in [story.act(action, 1) for action in actions.split()]:
        story.wait(ending)
    assert [event.kind for event in story.events if event.kind.startswith("broker_")] == kinds
    assert story.process(1) is None


def test_a_routine_heartbeat_brings_a_broker_the_last_change_that_it_missed(story, monkeypatch):
    send = BusTransport.send

    def lose_changes(transport, address, payload):
        if not (address.startswith("broker-1.") and payload.startswith(b'["MetadataChanged"')):
            send(transport, address, payload)

    monkeypatch.setattr(BusTransport, "send", lose_changes)
    orders = story.create_partition([1, 2, 3])
    story.advance(2 * HEARTBEAT_MS)
    assert (orders.leader, orders.isr) == (1, {1, 2, 3})
    assert orders.produce(b"one") == 0
