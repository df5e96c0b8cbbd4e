"""Back to the state just after start, without ending any process that can stay.

All that clients leave behind is in topics or in the metadata: groups and transactions are records in
the internal topics. So a reset deletes the topics, puts the metadata back, and makes the topics anew.
Between the two steps no coordinator has work, so nothing of the old state can write into the new.
A topic that is still as it was made is spared, so that a reset costs only as much as the test used.
"""

import asyncio
import shutil
import signal
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

from mqhost.bus.messages.broker import GetLogEnds
from mqhost.bus.messages.broker_control import DropConnections
from mqhost.bus.messages.controller import CreateTopics, DeleteTopics, NewTopic
from mqhost.bus.messages.faults import ClearFaults
from mqhost.bus.messages.observer import GetSnapshot
from mqhost.bus.messages.supervisor import ActOnBroker, Reset, ResetReply, SetControllerPaused
from mqhost.config.cluster import ClusterSpec
from mqhost.controller import membership, topics
from mqhost.controller.controller import Controller
from mqhost.controller.draft import Draft
from mqhost.errors import MqhostError
from mqhost.layout import log_directory
from mqhost.metadata import nodes
from mqhost.metadata.image import MetadataImage
from mqhost.observe.events import Event, EventKind
from mqhost.supervisor.blueprint import Blueprint
from mqhost.supervisor.earlier_runs import EarlierRuns
from mqhost.supervisor.failures import Failures
from mqhost.supervisor.faults import Faults
from mqhost.supervisor.lifecycle import Lifecycle, reserve
from mqhost.supervisor.observer import Observer
from mqhost.supervisor.processes import SupervisedBroker, Supervisor

_CAUSE = "the cluster was reset"
_ATTEMPTS = 3  # A broker may die during a reset, or have died unnoticed just before it.


class Resetter:
    def __init__(
        self,
        controller: Controller,
        supervisor: Supervisor,
        lifecycle: Lifecycle,
        failures: Failures,
        faults: Faults,
        observer: Observer,
    ) -> None:
        self._controller = controller
        self._supervisor = supervisor
        self._lifecycle = lifecycle
        self._failures = failures
        self._faults = faults
        self._observer = observer
        self._declared = ClusterSpec()
        self._broker_ids: list[int] = []
        self._topics: list[NewTopic] = []
        self._nodes: dict[str, Any] = {}
        self._earlier_runs = EarlierRuns(controller)
        lifecycle.before_ready.append(self._earlier_runs.note_log_ends)
        lifecycle.on_up.append(self._remember)

    def _remember(self, spec: ClusterSpec) -> None:
        """An `up` on a running cluster counts as a start, as it would after a `down`."""
        image = self._controller.image
        if spec.file is not None:  # Only a file gives a `records_file`, and it may have dropped some.
            self._declared = ClusterSpec()
        self._declared = self._declared.overlay(ClusterSpec(topics=spec.topics))
        self._broker_ids = sorted(self._supervisor.brokers)
        self._nodes = {path: node for path, node in image.nodes.items() if _is_restored(path)}
        self._topics = [
            NewTopic(
                topic.name,
                assignments=[
                    (index, list(state.target_replicas)) for index, state in topic.partitions.items()
                ],
                settings=image.settings(nodes.TOPIC_CONFIGS + topic.name),
            )
            for topic in image.topics.values()
        ]

    async def on_reset(self, call: Reset) -> ResetReply:
        earlier = ""
        if self._earlier_runs.remaining_topics():
            earlier = self._earlier_runs.describe(await self._observer.get_snapshot(GetSnapshot()))
        if earlier and not call.force:
            raise MqhostError(
                f"A reset would delete what earlier runs stored: {earlier}. Nothing was changed. "
                "To delete it, use `mqhost reset --yes`, or reset(force=True)."
            )
        with_files = tuple(topic for topic in self._declared.topics if topic.records_file is not None)
        if call.has_read_files or not with_files:
            await self._reset()
        return ResetReply(with_files, earlier)

    async def _reset(self) -> None:
        controller = self._controller
        self._lifecycle.abandon_removals()
        await self._faults.clear(ClearFaults())
        await self._failures.set_controller_paused(SetControllerPaused(False))
        async with self._lifecycle.reshaping:
            for _ in range(_ATTEMPTS):
                for broker in self._supervisor.brokers.values():
                    if broker.process and not broker.is_paused:
                        broker.process.signal(signal.SIGCONT)  # In case of a SIGSTOP that was not ours.
                spared = await self._unused(self._topics)
                await controller.decide(partial(self._clear, spared))
                await self._restore_brokers()
                await asyncio.gather(*map(self._drop_connections, self._supervisor.brokers.values()))
                spared = await self._unused(spared)  # A write may have been on its way.
                if await controller.decide(partial(self._create_topics, spared)) and self._is_whole():
                    for broker in self._supervisor.brokers.values():
                        broker.backoff_ms = 0  # Or deaths before the reset would delay a restart after it.
                    await self._observer.forget()
                    controller.history.events.clear()
                    return controller.history.record(Event(EventKind.CLUSTER_RESET, "The cluster was reset"))
        raise MqhostError("A broker keeps dying, so the reset is incomplete. See `mqhost broker logs`.")

    async def _unused(self, candidates: list[NewTopic]) -> list[NewTopic]:
        """Those never changed or written to. Never the offsets topic, as a group can be in memory alone."""
        image = self._controller.image
        if not self._is_whole():
            return []
        fresh = [each for each in candidates if each.name != nodes.OFFSETS_TOPIC and _is_as_made(each, image)]
        led: dict[int, list[nodes.TopicPartition]] = {}
        for topic in fresh:
            for index, state in image.topics[topic.name].partitions.items():
                led.setdefault(state.leader, []).append((topic.name, index))
        try:
            replies = await asyncio.gather(
                *(self._controller.ask(image.brokers[id], GetLogEnds(keys)) for id, keys in led.items())
            )
        except MqhostError:
            return []
        ends = zip(chain(*led.values()), chain(*replies), strict=True)
        used = {name for (name, _), end in ends if end.offset != 0}
        return [topic for topic in fresh if topic.name not in used]

    def _clear(self, spared: list[NewTopic], draft: Draft) -> set[str]:
        """Return the names of the topics that stay."""
        image = draft.image
        staying = {topic.name for topic in spared if _is_as_made(topic, image)}
        doomed = [topic.id for topic in image.topics.values() if topic.name not in staying]
        topics.delete_topics(draft, DeleteTopics(doomed, _CAUSE))
        draft.changes |= {
            path: None for path in image.nodes if _is_restored(path) and path not in self._nodes
        }
        draft.changes |= {path: node for path, node in self._nodes.items() if image.nodes.get(path) != node}
        # Under Kafka's timings, a dead broker's successor would wait for its session to time out.
        for broker in image.unfenced_brokers():
            if broker.address not in self._controller.live_addresses:
                draft.set_broker(broker._replace(fenced=True))
        return staying

    async def _restore_brokers(self) -> None:
        image, supervisor = self._controller.image, self._supervisor
        for broker in [b for b in supervisor.brokers.values() if b.id not in self._broker_ids]:
            directory = log_directory(supervisor.storage_dir, broker.id)
            await supervisor.kill(broker, _CAUSE, partial(shutil.rmtree, directory, True))
            await self._controller.decide(partial(membership.unregister, broker_id=broker.id))
            supervisor.brokers.pop(broker.id).release_ports()
        if removed := [broker_id for broker_id in self._broker_ids if broker_id not in supervisor.brokers]:
            supervisor.brokers |= reserve(Blueprint.draw(ClusterSpec(), image), removed, image)
        await asyncio.gather(*(self._mend(b) for b in supervisor.brokers.values() if not self._serves(b)))

    async def _mend(self, broker: SupervisedBroker) -> None:
        with suppress(MqhostError):  # It died meanwhile, and the next attempt starts it.
            await self._failures.act(ActOnBroker(broker.id, "resume"))
            await self._failures.act(ActOnBroker(broker.id, "heal"))
            await self._failures.act(ActOnBroker(broker.id, "start"))
            await self._controller.wait_until(lambda: broker.state != "up" or self._serves(broker))

    async def _drop_connections(self, broker: SupervisedBroker) -> None:
        if self._serves(broker):
            with suppress(MqhostError):
                await self._controller.ask(self._controller.image.brokers[broker.id], DropConnections())

    def _create_topics(self, spared: list[NewTopic], draft: Draft) -> bool:
        if not self._is_whole():
            return False
        # A client that still runs may have had topics made meanwhile. They go in this same decision.
        staying = self._clear(spared, draft)
        missing = [topic for topic in self._topics if topic.name not in staying]
        blank = Draft(MetadataImage(), draft.config)
        blank.brokers = draft.brokers
        changes = topics.TopicChanges(blank, self._controller.random)
        for each in changes.create_topics(CreateTopics(missing, _CAUSE)):
            if each.outcome.error_code:
                raise MqhostError(f"The reset cannot make a topic again: {each.outcome.message}")
        draft.changes |= blank.changes
        return True

    def _is_whole(self) -> bool:
        return all(map(self._serves, self._supervisor.brokers.values()))

    def _serves(self, broker: SupervisedBroker) -> bool:
        registration = self._controller.image.brokers.get(broker.id)
        return (
            broker.state == "up" and not broker.expected_end and bool(registration and registration.is_active)
        )


def _is_as_made(topic: NewTopic, image: MetadataImage) -> bool:
    """Epochs of 0 show that no leader has changed, so the leaders' logs are the longest that there were."""
    made = {
        index: nodes.PartitionState(tuple(replicas), tuple(replicas), replicas[0])
        for index, replicas in topic.assignments
    }
    return (
        topic.name in image.topics
        and image.topics[topic.name].partitions == made
        and image.settings(nodes.TOPIC_CONFIGS + topic.name) == topic.settings
    )


def _is_restored(path: str) -> bool:
    """Brokers' registrations describe living processes, and topics are made anew."""
    return not path.startswith((nodes.BROKERS, nodes.TOPICS, nodes.TOPIC_CONFIGS))
