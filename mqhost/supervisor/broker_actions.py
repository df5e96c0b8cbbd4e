"""What a user does to a broker or the controller: stop, kill, start, pause, resume, isolate and heal.

Each action returns once clients can see its effect. Pausing and isolating are the exceptions: as in Kafka,
the cluster notices those only when a timeout passes.
"""

from functools import partial

from mqhost.bus.messages.broker_control import SetIsolated
from mqhost.bus.messages.supervisor import BrokerAction
from mqhost.controller.controller import Controller
from mqhost.controller.unclean_recovery import UncleanRecovery
from mqhost.disk.power_cut import drop_unflushed
from mqhost.errors import MqhostError
from mqhost.observe.events import Event, EventKind
from mqhost.supervisor.brokers import Brokers, SupervisedBroker


class BrokerActions:
    def __init__(self, controller: Controller, recovery: UncleanRecovery, brokers: Brokers) -> None:
        self._controller = controller
        self._recovery = recovery
        self._brokers = brokers

    async def act(self, broker_id: int, action: BrokerAction) -> None:
        broker = self._brokers.find(broker_id)
        match action:
            case "start":
                await broker.start()
                await self._wait_for_leaders()
            case "stop":
                if broker.child and not broker.expected_end:
                    self._record(EventKind.BROKER_STOPPED, broker, "was stopped")
                await broker.stop(f"broker {broker.id} was stopped")
                await self._wait_for_fencing(broker)
            case "kill" | "kill_and_lose_unflushed":
                await self._kill(broker, loses_unflushed=action != "kill")
            case "pause" | "resume":
                await self._set_paused(broker, action == "pause")
            case "isolate" | "heal":
                await self._set_isolated(broker, action == "isolate")

    async def set_controller_paused(self, is_paused: bool) -> None:
        """A paused controller decides nothing, but its process still supervises and can be watched."""
        controller = self._controller
        if is_paused != controller.is_paused:
            word = "paused" if is_paused else "resumed"
            controller.history.record(Event(EventKind(f"controller_{word}"), f"The controller was {word}"))
            controller.set_paused(is_paused)
        if not is_paused:
            await controller.decide(lambda decision: None)  # This queues behind the decisions that waited.

    async def _kill(self, broker: SupervisedBroker, *, loses_unflushed: bool) -> None:
        cause = f"broker {broker.id} was killed"
        if loses_unflushed:
            self._record(EventKind.BROKER_KILLED, broker, "was killed, and lost what it had not flushed")
        elif broker.child and broker.expected_end != cause:  # Else it is down, or dying of another kill.
            self._record(EventKind.BROKER_KILLED, broker, "was killed")
        await broker.kill(cause, partial(drop_unflushed, broker.log_directory) if loses_unflushed else None)
        await self._wait_for_fencing(broker)

    async def _set_paused(self, broker: SupervisedBroker, is_paused: bool) -> None:
        if is_paused != broker.is_paused:
            if broker.child is None or (is_paused and broker.expected_end):
                raise _down_error(broker)
            word = "paused" if is_paused else "resumed"
            self._record(EventKind(f"broker_{word}"), broker, f"was {word}")
            broker.set_paused(is_paused)
            await self._spread_reachability(broker)

    async def _set_isolated(self, broker: SupervisedBroker, is_isolated: bool) -> None:
        if is_isolated != broker.is_isolated:
            if broker.child is None:
                raise _down_error(broker)
            word = "isolated" if is_isolated else "healed"
            self._record(EventKind(f"broker_{word}"), broker, f"was {word}")
            broker.set_isolated(is_isolated)
            await self._spread_reachability(broker)

    async def _spread_reachability(self, broker: SupervisedBroker) -> None:
        """Tell the controller and the broker itself. If it can be reached again, wait until it serves."""
        controller, is_cut_off = self._controller, broker.is_paused or broker.is_isolated
        controller.set_cut_off(broker.id, is_cut_off)
        await broker.tell(SetIsolated(broker.is_isolated), 2 * controller.config.broker_session_timeout_ms)
        if not is_cut_off:
            await controller.wait_until(
                lambda: controller.is_paused or broker.state != "up" or not broker.is_fenced
            )
            await self._wait_for_leaders()

    async def _wait_for_fencing(self, broker: SupervisedBroker) -> None:
        controller = self._controller
        await controller.wait_until(lambda: controller.is_paused or bool(broker.child) or broker.is_fenced)
        await self._wait_for_leaders()

    async def _wait_for_leaders(self) -> None:
        """Wait until every reachable broker knows the leaders that follow from what just happened."""
        if not self._controller.is_paused:
            await self._recovery.wait_for_attempt()
            await self._controller.announced()

    def _record(self, kind: EventKind, broker: SupervisedBroker, text: str) -> None:
        self._controller.history.record(Event(kind, f"Broker {broker.id} {text}", broker=broker.id))


def _down_error(broker: SupervisedBroker) -> MqhostError:
    return MqhostError(f"Broker {broker.id} is down. Start it with `mqhost broker start {broker.id}`.")
