"""Bringing topics up to their description: make what is missing, and add to what is there."""

from collections.abc import Iterable, Mapping, Sequence

from mqhost.bus.messages.controller import (
    CreatePartitions,
    CreateTopics,
    NewPartitions,
    NewTopic,
    Outcome,
    Reassign,
    Reassignment,
)
from mqhost.config.cluster import TopicSpec
from mqhost.controller.decision import Decision
from mqhost.controller.placement import extended
from mqhost.controller.reassignments import reassign
from mqhost.controller.topics import create_partitions, create_topics
from mqhost.errors import ConfigError
from mqhost.metadata import nodes
from mqhost.observe.events import Event, EventKind

_CAUSE = "it is declared"


def create_and_grow(decision: Decision, topics: Sequence[TopicSpec]) -> list[str]:
    """Return the names of those that were created. If any is refused, none changes."""
    known = decision.image.topics
    missing = [
        NewTopic(topic.name, topic.partitions or -1, topic.replication_factor or -1, settings=topic.config)
        for topic in topics
        if topic.name not in known
    ]
    growing = [
        NewPartitions(topic.name, topic.partitions, None)
        for topic in topics
        if topic.name in known and topic.partitions and topic.partitions > len(known[topic.name].partitions)
    ]
    _check(created.outcome for created in create_topics(decision, CreateTopics(missing, _CAUSE)))
    _check(create_partitions(decision, CreatePartitions(growing, _CAUSE)))
    update_settings(decision, topics, {})
    return [topic.name for topic in missing]


def update_settings(
    decision: Decision, topics: Sequence[TopicSpec], removed: Mapping[str, list[str]]
) -> None:
    """Give the topics that exist their declared settings, and take the `removed` ones away."""
    declared = {topic.name: topic.config for topic in topics}
    for name in sorted((declared.keys() | removed.keys()) & decision.image.topics.keys()):
        path = nodes.TOPIC_CONFIGS + name
        settings = decision.image.settings(path)
        wanted = {key: text for key, text in settings.items() if key not in removed.get(name, ())}
        wanted |= declared.get(name, {})
        if wanted != settings:
            decision.changes[path] = wanted or None
            text = f"The settings of topic {name} changed"
            decision.events.append(Event(EventKind.SETTINGS_CHANGED, text, "others are declared", topic=name))


def add_replicas(decision: Decision, topics: Sequence[TopicSpec]) -> None:
    broker_ids, moves = sorted(decision.brokers), []
    for topic in topics:
        known = decision.image.topics.get(topic.name)
        for index, state in known.partitions.items() if known else ():
            replicas = list(state.target_replicas)
            if topic.replication_factor and len(replicas) < topic.replication_factor:
                # The brokers that follow its last replica, as if it had been placed so from the start.
                following = sorted(broker_ids, key=lambda b: (b <= replicas[-1], b))
                replicas = extended(replicas, following, topic.replication_factor, decision.image.rack_of)
                moves.append(Reassignment(topic.name, index, replicas))
    _check(reassign(decision, Reassign(moves, "more replicas are declared")))


def _check(outcomes: Iterable[Outcome]) -> None:
    for code, message in outcomes:
        if code:
            raise ConfigError(message)
