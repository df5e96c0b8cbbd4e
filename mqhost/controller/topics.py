"""Creating, growing and deleting topics.

To the controller, a topic is only metadata: a name, an id, settings, and the state of each partition. The
brokers make or delete the logs when they apply the change.

A topic's id (KIP-516) tells it from an earlier topic of the same name. Example: broker 3 is down while
`orders`, with offsets 0 to 99, is deleted and made again. When broker 3 returns, its directory `orders-0`
has the old id, so it does not serve those records as the new topic's.

Invariant: each topic of a request succeeds or fails by itself, and a refused one changes nothing.
"""

from dataclasses import replace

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
from mqhost.controller.controller import Controller
from mqhost.controller.decision import Decision
from mqhost.controller.placement import RackOf, no_rack, place
from mqhost.errors import MqhostError
from mqhost.metadata import nodes
from mqhost.metadata.nodes import MAX_PARTITIONS, PartitionState
from mqhost.observe.events import Event, EventKind
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode

TOPICS_PER_DECISION = 500  # Other requests wait for a decision, so a larger request takes several.
_NO_ROOM = f"A cluster holds at most {MAX_PARTITIONS} partitions: ask for fewer, or delete a topic."


def _internal_topics(config: BrokerConfig) -> list[NewTopic]:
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


async def create_in_batches(controller: Controller, call: CreateTopics) -> list[CreatedTopic]:
    if len(call.topics) <= TOPICS_PER_DECISION or call.validate_only or _is_too_large(call):
        return await controller.decide(create_topics, call)
    reset_count, results = controller.reset_count, []

    def create_batch(decision: Decision, first: int) -> list[CreatedTopic]:
        if controller.reset_count != reset_count:
            raise MqhostError("The cluster was reset while the topics were being created.")
        return create_topics(decision, replace(call, topics=call.topics[first : first + TOPICS_PER_DECISION]))

    for first in range(0, len(call.topics), TOPICS_PER_DECISION):
        results += await controller.decide(create_batch, first, wait_for_brokers=False)
    await controller.announced()
    return results


async def delete_and_restore_internal(controller: Controller, call: DeleteTopics) -> list[Outcome]:
    """Kafka lets the internal topics be deleted, and makes them again."""
    outcomes = await controller.decide(delete_topics, call)
    await controller.decide(create_internal_topics)
    return outcomes


def _is_too_large(call: CreateTopics) -> bool:
    return sum(len(topic.assignments) or max(topic.partitions, 1) for topic in call.topics) > MAX_PARTITIONS


def create_internal_topics(decision: Decision) -> None:
    """Kafka makes these on first use. We make them at once, so that no group or transaction waits."""
    missing = [
        topic for topic in _internal_topics(decision.config) if topic.name not in decision.image.topics
    ]
    create_topics(decision, CreateTopics(missing, ""))
    decision.events.clear()


def create_topics(decision: Decision, call: CreateTopics) -> list[CreatedTopic]:
    if _is_too_large(call):  # Kafka too refuses such a request whole.
        return [CreatedTopic(Outcome(ErrorCode.POLICY_VIOLATION, _NO_ROOM))] * len(call.topics)
    additions, results = _Additions(decision, call.validate_only), []
    for topic in call.topics:
        try:
            results.append(additions.create(topic, call.cause))
        except ApiError as error:
            results.append(CreatedTopic(Outcome(error.code, error.message)))
    return results


def create_partitions(decision: Decision, call: CreatePartitions) -> list[Outcome]:
    additions, results = _Additions(decision, call.validate_only), []
    for wanted in call.topics:
        try:
            additions.grow(wanted, call.cause)
            results.append(Outcome())
        except ApiError as error:
            results.append(Outcome(error.code, error.message))
    return results


class _Additions:
    """The topics and partitions that one request adds. A refused topic changes nothing."""

    def __init__(self, decision: Decision, validate_only: bool) -> None:
        # To validate, do everything in a decision that is then thrown away.
        self._decision = (
            Decision(decision.image, decision.config, decision.random) if validate_only else decision
        )
        self._active = sorted(decision.active_brokers)
        rack_of = decision.image.rack_of
        self._rack_of: RackOf = rack_of if any(map(rack_of, decision.brokers)) else no_rack
        self._checked_settings: set[frozenset[tuple[str, str]]] = set()
        # A reset deletes topics and makes them again in one decision, so leave out the deleted ones.
        kept = [
            t for name, t in decision.image.topics.items() if decision.changes.get(nodes.TOPICS + name, True)
        ]
        # Kafka's metric names cannot tell '.' from '_', so neither may topic names.
        self._names = {topic.name.replace(".", "_"): topic.name for topic in kept}
        self._partition_count = sum(len(topic.partitions) for topic in kept)
        self._next_index: int = decision.node(nodes.PLACEMENT).get("next_index", 0)

    def create(self, topic: NewTopic, cause: str) -> CreatedTopic:
        decision, name = self._decision, topic.name
        check_topic_name(name)
        if (twin := self._names.get(name.replace(".", "_"))) == name:
            raise ApiError(ErrorCode.TOPIC_ALREADY_EXISTS, f"Topic '{name}' already exists.")
        if twin:
            raise ApiError(
                ErrorCode.INVALID_TOPIC_EXCEPTION, f"Topic '{name}' collides with existing topic {twin}."
            )
        if (settings := frozenset(topic.settings.items())) not in self._checked_settings:
            has_tiered_storage = decision.config.remote_log_storage_system_enable
            check_topic_settings(topic.settings, has_tiered_storage=has_tiered_storage)
            self._checked_settings.add(settings)
        assignments = (
            self._given_assignments(topic) if topic.assignments else self._default_assignments(topic)
        )
        topic_id = self._new_topic_id()
        self._add_partitions(name, topic_id, 0, assignments)
        self._names[name.replace(".", "_")] = name
        if topic.settings:
            decision.changes[nodes.TOPIC_CONFIGS + name] = topic.settings
        text = f"Topic {name} was created (partitions: {len(assignments)}, replicas: {len(assignments[0])})"
        decision.events.append(Event(EventKind.TOPIC_CREATED, text, cause, topic=name))
        return CreatedTopic(Outcome(), topic_id, len(assignments), len(assignments[0]))

    def _new_topic_id(self) -> bytes:
        """As in Kafka, its base64 form never starts with '-', which a command would take for a flag."""
        while (topic_id := self._decision.random.randbytes(16))[0] >> 2 == 62:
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
        config, replicas, partitions = self._decision.config, topic.replication_factor, topic.partitions
        if replicas < 1 and replicas != -1:
            raise ApiError(ErrorCode.INVALID_REPLICATION_FACTOR, "The replication factor must be at least 1.")
        if partitions < 1 and partitions != -1:
            raise ApiError(ErrorCode.INVALID_PARTITIONS, "A topic needs at least 1 partition.")
        return self._place(
            topic.name,
            config.num_partitions if partitions == -1 else partitions,
            config.default_replication_factor if replicas == -1 else replicas,
        )

    def grow(self, wanted: NewPartitions, cause: str) -> None:
        topic = self._decision.image.topics.get(wanted.topic)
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
        self._decision.events.append(Event(EventKind.PARTITIONS_ADDED, text, cause, topic=topic.name))

    def _place(self, name: str, partitions: int, replicas: int) -> list[list[int]]:
        decision, active = self._decision, self._active
        self._check_room(partitions)
        if replicas > len(decision.brokers) or not active:
            raise ApiError(
                ErrorCode.INVALID_REPLICATION_FACTOR,
                f"Cannot place {replicas} replicas on {len(decision.brokers) if active else 0} brokers: "
                "ask for fewer replicas, or add brokers.",
            )
        is_internal = name in nodes.INTERNAL_TOPICS
        first_index, down = 0 if is_internal else self._next_index, sorted({*decision.brokers} - {*active})
        assignments = place(active, first_index, partitions, replicas, self._rack_of, down)
        if not is_internal:
            self._next_index += partitions
            decision.changes[nodes.PLACEMENT] = {"next_index": self._next_index}
        return assignments

    def _check_room(self, partitions: int) -> None:
        if self._partition_count + partitions > MAX_PARTITIONS:
            raise ApiError(ErrorCode.POLICY_VIOLATION, _NO_ROOM)

    def _check_assignments(self, assignments: list[list[int]], replica_count: int) -> None:
        self._check_room(len(assignments))
        for replicas in assignments:
            check_replicas(self._decision, replicas)
            if len(replicas) != replica_count:
                raise ApiError(
                    ErrorCode.INVALID_REPLICA_ASSIGNMENT, f"Each partition needs {replica_count} replicas."
                )
            if self._decision.active_brokers.isdisjoint(replicas):
                raise ApiError(
                    ErrorCode.INVALID_REPLICA_ASSIGNMENT, f"All of the brokers {replicas} are down."
                )

    def _add_partitions(self, name: str, topic_id: bytes, first: int, assignments: list[list[int]]) -> None:
        self._partition_count += len(assignments)
        self._decision.changes[nodes.TOPICS + name] = {
            "id": topic_id.hex(),
            "partitions": first + len(assignments),
        }
        for index, replicas in enumerate(assignments, first):
            isr = tuple([b for b in replicas if b in self._active])
            self._decision.set_partition((name, index), PartitionState(tuple(replicas), isr, leader=isr[0]))


def check_replicas(decision: Decision, replicas: list[int]) -> None:
    if not replicas or len(set(replicas)) < len(replicas):
        raise ApiError(
            ErrorCode.INVALID_REPLICA_ASSIGNMENT, "A partition needs replicas, each on its own broker."
        )
    for broker_id in replicas:
        if broker_id not in decision.brokers:
            raise ApiError(ErrorCode.INVALID_REPLICA_ASSIGNMENT, f"There is no broker {broker_id}.")


def delete_topics(decision: Decision, call: DeleteTopics) -> list[Outcome]:
    results = []
    for topic_id in call.topic_ids:
        if (topic := decision.image.topics_by_id.get(topic_id)) is None:
            results.append(Outcome(ErrorCode.UNKNOWN_TOPIC_ID))
            continue
        paths = [nodes.partition_path(topic.name, index) for index in topic.partitions]
        decision.changes |= dict.fromkeys(
            [*paths, nodes.TOPICS + topic.name, nodes.TOPIC_CONFIGS + topic.name]
        )
        decision.events.append(
            Event(EventKind.TOPIC_DELETED, f"Topic {topic.name} was deleted", call.cause, topic=topic.name)
        )
        results.append(Outcome())
    return results
