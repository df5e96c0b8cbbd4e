"""Creating, growing and deleting topics."""

import random

from mqhost.bus.messages.controller import (
    CreatedTopic,
    CreatePartitions,
    CreateTopics,
    DeleteTopics,
    NewPartitions,
    NewTopic,
    Outcome,
)
from mqhost.config.broker import BrokerConfig
from mqhost.config.topic import check_topic_name, check_topic_settings
from mqhost.controller.draft import Draft
from mqhost.controller.placement import place
from mqhost.metadata import nodes
from mqhost.metadata.nodes import MAX_PARTITIONS, PartitionState
from mqhost.observe.events import Event, EventKind
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode

_NO_ROOM = f"A cluster holds at most {MAX_PARTITIONS} partitions: ask for fewer, or delete a topic."


def internal_topics(config: BrokerConfig) -> list[NewTopic]:
    return [
        NewTopic(
            nodes.OFFSETS_TOPIC,
            config.offsets_topic_num_partitions,
            config.offsets_topic_replication_factor,
            settings={
                "cleanup.policy": "compact",
                "compression.type": "producer",
                "segment.bytes": str(config.offsets_topic_segment_bytes),
            },
        ),
        NewTopic(
            nodes.TRANSACTIONS_TOPIC,
            config.transaction_state_log_num_partitions,
            config.transaction_state_log_replication_factor,
            settings={
                "cleanup.policy": "compact",
                "compression.type": "uncompressed",
                "min.insync.replicas": str(config.transaction_state_log_min_isr),
                "segment.bytes": str(config.transaction_state_log_segment_bytes),
                "unclean.leader.election.enable": "false",
            },
        ),
    ]


class TopicChanges:
    """The topics and partitions that one decision adds. A refused one changes nothing."""

    def __init__(self, draft: Draft, chance: random.Random) -> None:
        self._draft = draft
        self._random = chance
        # Kafka's metric names cannot tell '.' from '_', so neither may topic names.
        self._names = {name.replace(".", "_"): name for name in draft.image.topics}
        self._partition_count = sum(len(topic.partitions) for topic in draft.image.topics.values())
        self._next_index: int = draft.image.nodes.get(nodes.PLACEMENT, {}).get("next_index", 0)

    def create_topics(self, call: CreateTopics) -> list[CreatedTopic]:
        asked = sum(len(topic.assignments) or max(topic.partitions, 1) for topic in call.topics)
        if asked > MAX_PARTITIONS:  # Kafka too refuses such a request whole.
            return [CreatedTopic(Outcome(ErrorCode.POLICY_VIOLATION, _NO_ROOM))] * len(call.topics)
        results = []
        for topic in call.topics:
            try:
                results.append(self._create(topic, call.cause))
            except ApiError as error:
                results.append(CreatedTopic(Outcome(error.code, error.message)))
        self._discard_if(call.validate_only)
        return results

    def create_partitions(self, call: CreatePartitions) -> list[Outcome]:
        results = []
        for wanted in call.topics:
            try:
                self._grow(wanted, call.cause)
                results.append(Outcome())
            except ApiError as error:
                results.append(Outcome(error.code, error.message))
        self._discard_if(call.validate_only)
        return results

    def _discard_if(self, validate_only: bool) -> None:
        if validate_only:
            self._draft.changes.clear()
            self._draft.events.clear()

    def _create(self, topic: NewTopic, cause: str) -> CreatedTopic:
        draft, name = self._draft, topic.name
        check_topic_name(name)
        if (twin := self._names.get(name.replace(".", "_"))) == name:
            raise ApiError(ErrorCode.TOPIC_ALREADY_EXISTS, f"Topic '{name}' already exists.")
        if twin:
            raise ApiError(
                ErrorCode.INVALID_TOPIC_EXCEPTION, f"Topic '{name}' collides with existing topic {twin}."
            )
        check_topic_settings(topic.settings)
        assignments = (
            self._given_assignments(topic) if topic.assignments else self._default_assignments(topic)
        )
        topic_id = self._new_topic_id()
        self._add_partitions(name, topic_id, 0, assignments)
        self._names[name.replace(".", "_")] = name
        if topic.settings:
            draft.changes[nodes.TOPIC_CONFIGS + name] = topic.settings
        text = f"Topic {name} was created (partitions: {len(assignments)}, replicas: {len(assignments[0])})"
        draft.events.append(Event(EventKind.TOPIC_CREATED, text, cause, topic=name))
        return CreatedTopic(Outcome(), topic_id, len(assignments), len(assignments[0]))

    def _new_topic_id(self) -> bytes:
        """As in Kafka, its base64 form never starts with '-', which a command would take for a flag."""
        while (topic_id := self._random.randbytes(16))[0] >> 2 == 62:
            pass
        return topic_id

    def _given_assignments(self, topic: NewTopic) -> list[list[int]]:
        if (topic.partitions, topic.replication_factor) != (-1, -1):
            message = "With a manual assignment, the partition count and replication factor must be -1."
            raise ApiError(ErrorCode.INVALID_REQUEST, message)
        indexes, assignments = zip(*sorted(topic.assignments), strict=True)
        if indexes != tuple(range(len(indexes))):
            raise ApiError(
                ErrorCode.INVALID_REPLICA_ASSIGNMENT, "Partitions must be numbered from 0, each once."
            )
        self._check_assignments(list(assignments), len(assignments[0]))
        return list(assignments)

    def _default_assignments(self, topic: NewTopic) -> list[list[int]]:
        config, replicas, partitions = self._draft.config, topic.replication_factor, topic.partitions
        if replicas < 1 and replicas != -1:
            raise ApiError(ErrorCode.INVALID_REPLICATION_FACTOR, "The replication factor must be at least 1.")
        if partitions < 1 and partitions != -1:
            raise ApiError(ErrorCode.INVALID_PARTITIONS, "A topic needs at least 1 partition.")
        return self._place(
            topic.name,
            config.num_partitions if partitions == -1 else partitions,
            config.default_replication_factor if replicas == -1 else replicas,
        )

    def _grow(self, wanted: NewPartitions, cause: str) -> None:
        topic = self._draft.image.topics.get(wanted.topic)
        if topic is None:
            raise ApiError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, f"There is no topic {wanted.topic!r}.")
        present = len(topic.partitions)
        if wanted.total <= present:
            message = f"Topic {topic.name} already has {present} partitions, and can only gain more."
            raise ApiError(ErrorCode.INVALID_PARTITIONS, message)
        replicas = len(topic.partitions[0].replicas) - len(topic.partitions[0].adding_replicas)
        if (assignments := wanted.assignments) is None:
            assignments = self._place(topic.name, wanted.total - present, replicas)
        elif len(assignments) != wanted.total - present:
            message = f"{wanted.total - present} partitions are added, but {len(assignments)} are assigned."
            raise ApiError(ErrorCode.INVALID_REPLICA_ASSIGNMENT, message)
        else:
            self._check_assignments(assignments, replicas)
        self._add_partitions(topic.name, topic.id, present, assignments)
        text = f"Topic {topic.name} grew from {present} to {wanted.total} partitions"
        self._draft.events.append(Event(EventKind.PARTITIONS_ADDED, text, cause, topic=topic.name))

    def _place(self, name: str, partitions: int, replicas: int) -> list[list[int]]:
        draft = self._draft
        self._check_room(partitions)
        active = [broker_id for broker_id in sorted(draft.brokers) if draft.is_active(broker_id)]
        # As in Kafka, brokers that are down are used, but only if there are too few others.
        broker_ids = active if replicas <= len(active) else sorted(draft.brokers)
        if replicas > len(broker_ids) or not active:
            raise ApiError(
                ErrorCode.INVALID_REPLICATION_FACTOR,
                f"Cannot place {replicas} replicas on {len(broker_ids) if active else 0} brokers: "
                "ask for fewer replicas, or add brokers.",
            )
        is_internal = name in nodes.INTERNAL_TOPICS
        assignments = place(broker_ids, 0 if is_internal else self._next_index, partitions, replicas)
        if not is_internal:
            self._next_index += partitions
            draft.changes[nodes.PLACEMENT] = {"next_index": self._next_index}
        return assignments

    def _check_room(self, partitions: int) -> None:
        if self._partition_count + partitions > MAX_PARTITIONS:
            raise ApiError(ErrorCode.POLICY_VIOLATION, _NO_ROOM)

    def _check_assignments(self, assignments: list[list[int]], replica_count: int) -> None:
        self._check_room(len(assignments))
        for replicas in assignments:
            check_replicas(self._draft, replicas)
            if len(replicas) != replica_count:
                raise ApiError(
                    ErrorCode.INVALID_REPLICA_ASSIGNMENT, f"Each partition needs {replica_count} replicas."
                )
            if not any(map(self._draft.is_active, replicas)):
                raise ApiError(
                    ErrorCode.INVALID_REPLICA_ASSIGNMENT, f"All of the brokers {replicas} are down."
                )

    def _add_partitions(self, name: str, topic_id: bytes, first: int, assignments: list[list[int]]) -> None:
        self._partition_count += len(assignments)
        self._draft.changes[nodes.TOPICS + name] = {
            "id": topic_id.hex(),
            "partitions": first + len(assignments),
        }
        for index, replicas in enumerate(assignments, first):
            isr = tuple(filter(self._draft.is_active, replicas))
            self._draft.set_partition((name, index), PartitionState(tuple(replicas), isr, leader=isr[0]))


def check_replicas(draft: Draft, replicas: list[int]) -> None:
    if not replicas or len(set(replicas)) < len(replicas):
        raise ApiError(
            ErrorCode.INVALID_REPLICA_ASSIGNMENT, "A partition needs replicas, each on its own broker."
        )
    for broker_id in replicas:
        if broker_id not in draft.brokers:
            raise ApiError(ErrorCode.INVALID_REPLICA_ASSIGNMENT, f"There is no broker {broker_id}.")


def delete_topics(draft: Draft, call: DeleteTopics) -> list[Outcome]:
    results = []
    for topic_id in call.topic_ids:
        if (topic := draft.image.topics_by_id.get(topic_id)) is None:
            results.append(Outcome(ErrorCode.UNKNOWN_TOPIC_ID))
            continue
        paths = [nodes.partition_path(topic.name, index) for index in topic.partitions]
        draft.changes |= dict.fromkeys([*paths, nodes.TOPICS + topic.name, nodes.TOPIC_CONFIGS + topic.name])
        draft.events.append(
            Event(EventKind.TOPIC_DELETED, f"Topic {topic.name} was deleted", call.cause, topic=topic.name)
        )
        results.append(Outcome())
    return results
