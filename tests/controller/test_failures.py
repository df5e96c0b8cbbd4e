import pytest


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
