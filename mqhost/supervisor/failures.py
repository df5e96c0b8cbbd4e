"""Failures on demand. A call returns once clients can see its effect, unless only a timeout will show it."""

import signal
from contextlib import suppress
from functools import partial

from mqhost.bus.messages.broker_control import SetIsolated
from mqhost.bus.messages.supervisor import ActOnBroker, SetControllerPaused
from mqhost.controller.service import ControllerService
from mqhost.disk.power_cut import drop_unflushed
from mqhost.errors import MqhostError
from mqhost.layout import log_directory
from mqhost.observe.events import Event, EventKind
from mqhost.supervisor.processes import SupervisedBroker, Supervisor


class Failures:
    def __init__(self, service: ControllerService, supervisor: Supervisor) -> None:
        self._leadership = service.leadership
        self._controller = service.controller
        self._supervisor = supervisor

    async def act(self, call: ActOnBroker) -> None:
        broker = self._supervisor.find(call.broker_id)
        match call.action:
            case "start":
                await self._supervisor.start(broker)
                await self._settled()
            case "stop":
                if broker.process and not broker.expected_end:
                    self._record(EventKind.BROKER_STOPPED, broker, "was stopped")
                await self._supervisor.stop(broker, f"broker {broker.id} was stopped")
                await self._gone(broker)
            case "kill" | "kill_and_lose_unflushed":
                await self._kill(broker, loses_unflushed=call.action != "kill")
            case "pause" | "resume":
                await self._set_paused(broker, call.action == "pause")
            case "isolate" | "heal":
                await self._set_isolated(broker, call.action == "isolate")

    async def set_controller_paused(self, call: SetControllerPaused) -> None:
        """It decides nothing while paused, but still supervises and can be watched."""
        controller = self._controller
        if call.paused != controller.is_paused:
            word = "paused" if call.paused else "resumed"
            controller.history.record(Event(EventKind(f"controller_{word}"), f"The controller was {word}"))
            controller.set_paused(call.paused)
        if not call.paused:
            await controller.decide(lambda draft: None)  # Its turn comes after the decisions that waited.

    async def _kill(self, broker: SupervisedBroker, *, loses_unflushed: bool) -> None:
        cause = f"broker {broker.id} was killed"
        if loses_unflushed:
            self._record(EventKind.BROKER_KILLED, broker, "was killed, and lost what it had not flushed")
        elif broker.process and broker.expected_end != cause:  # Else it is down, or dying of another kill.
            self._record(EventKind.BROKER_KILLED, broker, "was killed")
        power_cut = partial(drop_unflushed, log_directory(self._supervisor.storage_dir, broker.id))
        await self._supervisor.kill(broker, cause, power_cut if loses_unflushed else lambda: None)
        await self._gone(broker)

    async def _set_paused(self, broker: SupervisedBroker, is_paused: bool) -> None:
        if is_paused != broker.is_paused:
            if broker.process is None or (is_paused and broker.expected_end):
                raise _down_error(broker)
            word = "paused" if is_paused else "resumed"
            self._record(EventKind(f"broker_{word}"), broker, f"was {word}")
            broker.process.signal(signal.SIGSTOP if is_paused else signal.SIGCONT)
            broker.is_paused = is_paused
            await self._tell_isolation(broker)

    async def _set_isolated(self, broker: SupervisedBroker, is_isolated: bool) -> None:
        if is_isolated != broker.is_isolated:
            if broker.process is None:
                raise _down_error(broker)
            word = "isolated" if is_isolated else "healed"
            self._record(EventKind(f"broker_{word}"), broker, f"was {word}")
            broker.is_isolated = is_isolated
            await self._tell_isolation(broker)

    async def _tell_isolation(self, broker: SupervisedBroker) -> None:
        controller, call = self._controller, SetIsolated(broker.is_isolated)
        is_cut_off = broker.is_paused or broker.is_isolated
        (controller.cut_off.add if is_cut_off else controller.cut_off.discard)(broker.id)
        controller.wake_waiters()
        if broker.is_paused:
            return controller.bus.send(broker.address, call)  # It reads this as soon as it wakes.
        with suppress(MqhostError):  # It died, and its next life starts whole.
            await controller.bus.call(broker.address, call, 2 * controller.config.broker_session_timeout_ms)
        if not is_cut_off:
            await controller.wait_until(
                lambda: controller.is_paused or broker.state != "up" or not self._is_fenced(broker.id)
            )
            await self._settled()

    def _is_fenced(self, broker_id: int) -> bool:
        registration = self._controller.image.brokers.get(broker_id)
        return registration is None or registration.fenced

    async def _gone(self, broker: SupervisedBroker) -> None:
        controller = self._controller
        await controller.wait_until(
            lambda: controller.is_paused or broker.process is not None or self._is_fenced(broker.id)
        )
        await self._settled()

    async def _settled(self) -> None:
        """Wait until every reachable broker knows the leaders that follow from what just happened."""
        if not self._controller.is_paused:
            await self._leadership.recovered()
            await self._controller.announced()

    def _record(self, kind: EventKind, broker: SupervisedBroker, text: str) -> None:
        self._controller.history.record(Event(kind, f"Broker {broker.id} {text}", broker=broker.id))


def _down_error(broker: SupervisedBroker) -> MqhostError:
    return MqhostError(f"Broker {broker.id} is down. Start it with `mqhost broker start {broker.id}`.")
