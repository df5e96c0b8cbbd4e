"""Moving a running cluster to new ports, so that the clients of one test cannot reach the next.

A client knows a cluster only by its addresses, and tries them again for as long as it lives. A consumer
that a test left open would otherwise rejoin its group in the next test, and take partitions from it.
"""

import asyncio
from collections import deque
from collections.abc import Collection
from contextlib import ExitStack

from mqhost.bus.messages.broker_control import ListenAnew
from mqhost.bus.messages.supervisor import MoveToNewPorts
from mqhost.config.cluster import ClusterSpec
from mqhost.config.listeners import Listener
from mqhost.controller.controller import Controller
from mqhost.controller.decision import Decision
from mqhost.metadata.nodes import Endpoint
from mqhost.supervisor.brokers import Brokers, SupervisedBroker
from mqhost.supervisor.cluster_plan import plan_cluster
from mqhost.supervisor.ports import Reservation
from mqhost.supervisor.schema_registry import SchemaRegistry

# Ports are shared by the whole machine, so one cluster may not hoard them without limit.
_MAX_ABANDONED_PORTS = 600


class PortMover:
    def __init__(self, controller: Controller, brokers: Brokers, registry: SchemaRegistry) -> None:
        self._controller = controller
        self._brokers = brokers
        self._registry = registry
        # Ports that still had clients when we left them. Holding them keeps those clients out of
        # other clusters too, such as that of another pytest-xdist worker.
        self._abandoned: deque[Reservation] = deque()

    async def move(self, call: MoveToNewPorts) -> None:
        brokers, avoided = list(self._brokers), set(call.avoided_ports)
        plan = plan_cluster(ClusterSpec(), self._controller.image)
        left: list[Reservation] = []
        for broker in brokers:
            for index, planned in enumerate(plan.listeners(broker.id)):
                if planned.port == 0:  # A port that the user fixed stays.
                    left.append(broker.ports.swap(index, _reserve_other_than(avoided, planned)))
        # A client that is connected to one broker knows the ports of all.
        if any(await asyncio.gather(*map(self._listen_anew, brokers))):
            self._abandoned += left
        else:
            for reservation in left:
                reservation.release()
        registry, planned_for_registry = self._registry.process, plan.registry_listener()
        if registry and planned_for_registry and planned_for_registry.port == 0:
            # Always held: an HTTP client may keep no connection open between its requests.
            self._abandoned.append(registry.ports.swap(0, _reserve_other_than(avoided, planned_for_registry)))
            registry.ports.share(True)
            await registry.ask(ListenAnew(registry.ports.listeners))
        while len(self._abandoned) > _MAX_ABANDONED_PORTS:
            self._abandoned.popleft().release()
        await self._controller.decide(self._advertise)

    async def _listen_anew(self, broker: SupervisedBroker) -> int:
        broker.ports.share(True)
        return await broker.ask(ListenAnew(broker.ports.listeners))

    def _advertise(self, decision: Decision) -> None:
        for broker in self._brokers:
            endpoints = {
                each.name: Endpoint(each.advertised_host, each.advertised_port)
                for each in broker.ports.listeners
            }
            decision.set_broker(decision.brokers[broker.id]._replace(listeners=endpoints))


def _reserve_other_than(avoided: Collection[int], listener: Listener) -> Reservation:
    with ExitStack() as unwanted:  # Held until the end, so that the kernel offers none of them twice.
        while (reservation := Reservation(listener)).listener.port in avoided:
            unwanted.callback(reservation.release)
        return reservation
