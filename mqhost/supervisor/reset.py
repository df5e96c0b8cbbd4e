"""Back to the state just after start, without ending any process that can stay.

All that clients leave behind is in topics or in the metadata: groups and transactions are records in
the internal topics. So a reset deletes the topics, puts the metadata back, and makes the topics anew.
Coordinators have no partitions in between, so no old group or transaction can write into a new topic.
A topic that is still as it was made is spared, so that a reset costs only as much as the test used.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from mqhost.bus.messages.broker_control import DropConnections, HoldsGroups
from mqhost.bus.messages.controller import CreateTopics, DeleteTopics, NewTopic
from mqhost.bus.messages.faults import ClearFaults
from mqhost.bus.messages.observer import GetSnapshot
from mqhost.bus.messages.supervisor import Reset, ResetReply
from mqhost.config.cluster import ClusterSpec
from mqhost.controller import topics
from mqhost.controller.controller import Controller
from mqhost.controller.decision import Decision
from mqhost.errors import MqhostError
from mqhost.metadata import nodes, time_jumps
from mqhost.metadata.image import MetadataImage
from mqhost.observe.events import Event, EventKind
from mqhost.supervisor.baseline import Baseline
from mqhost.supervisor.broker_actions import BrokerActions
from mqhost.supervisor.brokers import Brokers, SupervisedBroker
from mqhost.supervisor.cluster_plan import plan_cluster
from mqhost.supervisor.earlier_runs import EarlierRuns, leaders_end_offsets
from mqhost.supervisor.faults import Faults
from mqhost.supervisor.lifecycle import Lifecycle
from mqhost.supervisor.observer import Observer
from mqhost.supervisor.schema_registry import SchemaRegistry

_CAUSE = "the cluster was reset"
_ATTEMPTS = 3  # A broker may die during a reset, or have died unnoticed just before it.


@dataclass
class Resetter:
    _controller: Controller
    _brokers: Brokers
    _registry: SchemaRegistry
    _lifecycle: Lifecycle
    _actions: BrokerActions
    _faults: Faults
    _observer: Observer
    _baseline: Baseline
    _earlier_runs: EarlierRuns

    async def on_reset(self, call: Reset) -> ResetReply:
        earlier = ""
        if self._earlier_runs.remaining_topics():
            earlier = self._earlier_runs.describe(await self._observer.get_snapshot(GetSnapshot()))
        if earlier and not call.force:
            raise MqhostError(
                f"A reset would delete what earlier runs stored: {earlier}. Nothing was changed. "
                "To delete it, use `mqhost reset --yes`, or reset(force=True)."
            )
        with_files = self._baseline.topics_with_files()
        if call.has_read_files or not with_files:
            await self._reset()
        return ResetReply(with_files, earlier)

    async def _reset(self) -> None:
        controller = self._controller
        await self._faults.tell_gate_of_reset()
        controller.note_reset()
        await self._faults.clear(ClearFaults())
        await self._actions.set_controller_paused(False)
        async with self._lifecycle.reshaping:
            for _ in range(_ATTEMPTS):
                for broker in self._brokers:
                    if not broker.is_paused:
                        broker.set_paused(False)  # In case of a SIGSTOP that was not ours.
                spared = await self._unused(self._baseline.topics)
                await controller.decide(self._clear, spared)
                await self._restore_brokers()
                await asyncio.gather(*(b.tell(DropConnections()) for b in self._brokers if b.is_serving))
                spared = await self._unused(spared)  # A write may have been on its way.
                if await controller.decide(self._create_topics, spared) and self._all_serve():
                    for broker in self._brokers:
                        broker.reset_backoff()  # Else earlier deaths would delay the next restart.
                    await self._registry.make_ready()
                    await self._observer.forget()
                    controller.history.clear()
                    return controller.history.record(Event(EventKind.CLUSTER_RESET, "The cluster was reset"))
        raise MqhostError("A broker keeps dying, so the reset is incomplete. See `mqhost broker logs`.")

    async def _unused(self, candidates: list[NewTopic]) -> list[NewTopic]:
        """The topics never changed or written to."""
        image = self._controller.image
        if not self._all_serve():
            return []
        if time_jumps.ahead_ms(image.nodes):  # Coordinators have deadlines in the time that is being undone.
            candidates = [each for each in candidates if each.name not in nodes.INTERNAL_TOPICS]
        fresh = [each for each in candidates if _is_as_made(each, image)]
        end_offsets = await leaders_end_offsets(self._controller, [topic.name for topic in fresh])
        empty = [t for t in fresh if all(end_offsets.get((t.name, index)) == 0 for index, _ in t.assignments)]
        if any(topic.name == nodes.OFFSETS_TOPIC for topic in empty) and await self._may_hold_groups():
            return [topic for topic in empty if topic.name != nodes.OFFSETS_TOPIC]
        return empty

    async def _may_hold_groups(self) -> bool:
        registered = self._controller.image.brokers.values()
        try:
            return any(await asyncio.gather(*(self._controller.ask(b, HoldsGroups()) for b in registered)))
        except MqhostError:
            return True

    def _clear(self, decision: Decision, spared: list[NewTopic]) -> set[str]:
        """Return the names of the topics that stay."""
        self._controller.note_reset()  # Again, for work that began during the reset.
        image = decision.image
        staying = {topic.name for topic in spared if _is_as_made(topic, image)}
        doomed = [topic.id for topic in image.topics.values() if topic.name not in staying]
        topics.delete_topics(decision, DeleteTopics(doomed, _CAUSE))
        decision.changes |= self._baseline.changes_to_restore()
        # Under Kafka's timings, a dead broker's successor would wait for its session to time out.
        for broker in image.unfenced_brokers():
            if not self._controller.is_running(broker):
                decision.set_broker(broker._replace(fenced=True))
        return staying

    async def _restore_brokers(self) -> None:
        image, brokers, wanted = self._controller.image, self._brokers, self._baseline.broker_ids
        for broker in brokers:
            if broker.id not in wanted:
                await broker.kill(_CAUSE)
                await self._controller.decide(Decision.remove_broker, broker.id)
                await brokers.remove(broker, _CAUSE)
        if removed := [broker_id for broker_id in wanted if broker_id not in brokers.by_id]:
            brokers.add(plan_cluster(ClusterSpec(), image).reserve_ports(removed, image))
        await asyncio.gather(*(self._bring_back(broker) for broker in brokers if not broker.is_serving))

    async def _bring_back(self, broker: SupervisedBroker) -> None:
        with suppress(MqhostError):  # It died meanwhile, and the next attempt starts it.
            await self._actions.act(broker.id, "resume")
            await self._actions.act(broker.id, "heal")
            await self._actions.act(broker.id, "start")
            await self._controller.wait_until(lambda: broker.state != "up" or broker.is_serving)

    def _create_topics(self, decision: Decision, spared: list[NewTopic]) -> bool:
        if not self._all_serve():
            return False
        # A client that still runs may have had topics made meanwhile. They go in this same decision.
        staying = self._clear(decision, spared)
        missing = [topic for topic in self._baseline.topics if topic.name not in staying]
        for each in topics.create_topics(decision, CreateTopics(missing, _CAUSE)):
            if each.outcome.error_code:
                raise MqhostError(f"The reset cannot make a topic again: {each.outcome.message}")
        decision.events.clear()
        return True

    def _all_serve(self) -> bool:
        return all(broker.is_serving for broker in self._brokers)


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
