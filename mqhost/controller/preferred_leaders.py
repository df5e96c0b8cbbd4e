"""Giving each partition back to its preferred leader, the first of its replicas.

Placement spreads the first replicas evenly, but a failover moves leadership to other brokers, and a broker
that returns leads nothing. So the controller moves leadership back: when asked (KIP-183), and every
leader.imbalance.check.interval.seconds. The preferred leader must be in the ISR, so nothing is lost.
"""

from mqhost.bus.messages.controller import ElectLeaders, Outcome
from mqhost.clock import Clock
from mqhost.controller import reassignments
from mqhost.controller.controller import Controller
from mqhost.controller.decision import Decision
from mqhost.controller.partition_changes import change_partition, no_such_partition
from mqhost.metadata.nodes import TopicPartition
from mqhost.protocol.error_codes import ErrorCode


def elect_preferred(decision: Decision, key: TopicPartition, cause: str) -> Outcome:
    state = decision.partition(key)
    if state is None:
        return no_such_partition(key)
    preferred = state.replicas[0]
    if state.leader == preferred:
        return Outcome(ErrorCode.ELECTION_NOT_NEEDED)
    if preferred not in state.isr:
        message = f"Broker {preferred}, the preferred leader, is not in sync."
        return Outcome(ErrorCode.PREFERRED_LEADER_NOT_AVAILABLE, message)
    change_partition(decision, key, state._replace(leader=preferred), cause)
    return Outcome()


def _elect_all_preferred(decision: Decision) -> None:
    for key, state in decision.partitions():
        if state.leader != state.replicas[0]:
            elect_preferred(decision, key, f"broker {state.replicas[0]} is its preferred leader")


class PreferredLeaders:
    def __init__(self, controller: Controller, clock: Clock) -> None:
        self._controller = controller
        self._clock = clock
        self._last_checked_ms = clock.liveness.now_ms()
        self._still_moving: list[TopicPartition] = []  # Their elections wait until `balance` has moved them.

    async def elect(self, call: ElectLeaders) -> list[Outcome]:
        return await self._controller.decide(
            lambda decision: [elect_preferred(decision, key, call.cause) for key in call.partitions]
        )

    async def on_tick(self) -> None:
        controller, now_ms = self._controller, self._clock.liveness.now_ms()
        if self._still_moving:
            await controller.decide(self._elect_moved, wait_for_brokers=False)
        interval_ms = controller.config.leader_imbalance_check_interval_seconds * 1000
        if controller.config.auto_leader_rebalance_enable and now_ms >= self._last_checked_ms + interval_ms:
            self._last_checked_ms = now_ms
            await controller.decide(_elect_all_preferred, wait_for_brokers=False)

    async def balance(self) -> int:
        """Spread replicas evenly, and leaders as soon as each move ends. Return how many partitions move."""

        def start(decision: Decision) -> int:
            moved = reassignments.balance(decision)
            self._still_moving = [key for key, _ in decision.partitions()]
            self._elect_moved(decision)
            return moved

        self._controller.require_running()
        return await self._controller.decide(start)

    def _elect_moved(self, decision: Decision) -> None:
        waiting, self._still_moving = self._still_moving, []
        for key in waiting:
            if (state := decision.partition(key)) and state.is_moving:
                self._still_moving.append(key)
            elif state:
                elect_preferred(decision, key, "the partitions are being balanced")
