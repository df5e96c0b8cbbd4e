"""Elections that no single change sets off: back to preferred leaders, and by comparing logs."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress

from mqhost.bus.messages.broker import GetLogEnds, LogEnd
from mqhost.bus.messages.controller import ElectLeaders, Outcome
from mqhost.controller import elections, reassignments
from mqhost.controller.controller import Controller
from mqhost.controller.draft import Draft
from mqhost.controller.losses import Losses
from mqhost.errors import MqhostError
from mqhost.metadata.image import Delta
from mqhost.metadata.nodes import NO_LEADER, TopicPartition
from mqhost.protocol.error_codes import ErrorCode


class Leadership:
    def __init__(self, controller: Controller, losses: Losses) -> None:
        self._controller = controller
        self._losses = losses
        self._leaderless = {
            key: None for key, state in controller.image.partitions() if state.leader == NO_LEADER
        }
        self._recovery: asyncio.Task[None] | None = None
        self._last_balanced_ms = controller.clock.liveness.now_ms()
        self._balancing: list[TopicPartition] = []  # To be given to their preferred leaders once moved.
        controller.on_applied.append(self._on_applied)

    async def on_tick(self) -> None:
        controller, now_ms = self._controller, self._controller.clock.liveness.now_ms()
        self._recover_soon()
        if self._balancing:
            await controller.decide(self._elect_balanced, wait_for_brokers=False)
        interval_ms = controller.config.leader_imbalance_check_interval_seconds * 1000
        if controller.config.auto_leader_rebalance_enable and now_ms >= self._last_balanced_ms + interval_ms:
            self._last_balanced_ms = now_ms
            await controller.decide(restore_preferred_leaders, wait_for_brokers=False)

    async def balance(self) -> int:
        """Spread replicas evenly, and leaders as soon as each move ends. Return how many partitions move."""

        def start(draft: Draft) -> int:
            moved = reassignments.balance(draft)
            self._balancing = [key for key, _ in draft.partitions()]
            self._elect_balanced(draft)
            return moved

        return await self._controller.decide(start)

    def _elect_balanced(self, draft: Draft) -> None:
        waiting, self._balancing = self._balancing, []
        for key in waiting:
            if (state := draft.partition(key)) and state.is_moving:
                self._balancing.append(key)
            elif state:
                elections.elect_preferred(draft, key, "the partitions are being balanced")

    async def recovered(self) -> None:
        """Wait for the comparison of logs that is under way, if one is."""
        if self._recovery:
            await asyncio.wait([self._recovery])

    def _on_applied(self, delta: Delta) -> None:
        image = self._controller.image
        keys = self._leaderless | dict.fromkeys(delta.partitions)
        self._leaderless = {k: None for k in keys if (s := image.partition(*k)) and s.leader == NO_LEADER}
        self._recover_soon()

    def _recover_soon(self) -> None:
        if self._leaderless and (self._recovery is None or self._recovery.done()):
            self._recovery = self._controller.tasks.spawn(self._recover())

    async def _recover(self) -> None:
        cause = "no in-sync replica is left and unclean.leader.election.enable is true"
        with suppress(MqhostError):  # A broker did not answer. The next tick asks again.
            while await self._elect_by_log(list(self._leaderless), cause, force_unclean=False):
                pass

    async def _elect_by_log(self, keys: list[TopicPartition], cause: str, *, force_unclean: bool) -> bool:
        """Ask the candidates how long their logs are, and elect. Say whether there were any candidates."""
        controller = self._controller
        before = Draft(controller.image, controller.config)
        states = {key: before.partition(key) for key in keys}
        candidates = {key: elections.last_resorts(before, key, force_unclean=force_unclean) for key in keys}
        ends: dict[TopicPartition, dict[int, LogEnd]] = {key: {} for key in keys if candidates[key]}
        for broker_id, broker in sorted(before.brokers.items()):
            if asked := [key for key in keys if broker_id in candidates[key]]:
                for key, end in zip(asked, await controller.ask(broker, GetLogEnds(asked)), strict=True):
                    ends[key][broker_id] = end

        def elect(draft: Draft) -> Iterator[elections.UncleanElection | None]:
            for key, found in ends.items():
                # The answers hold only while nothing has changed: a restart can shorten a log.
                if (
                    draft.partition(key) == states[key]
                    and all(draft.brokers.get(b) == before.brokers[b] for b in found)
                    and elections.last_resorts(draft, key, force_unclean=force_unclean) == candidates[key]
                ):
                    yield elections.elect_longest_log(draft, key, found, cause)

        if ends:
            elected = await controller.decide(lambda draft: list(elect(draft)), wait_for_brokers=False)
            reports = [
                controller.tasks.spawn(self._report_loss(unclean)) for unclean in filter(None, elected)
            ]
            await controller.announced()
            if force_unclean:  # Whoever asked may look for the loss at once.
                await asyncio.gather(*reports)
        return bool(ends)

    async def _report_loss(self, election: elections.UncleanElection) -> None:
        """After the election, which need not wait while a long log is read."""
        event = await asyncio.get_running_loop().run_in_executor(None, self._losses.describe, election)
        self._controller.history.record(event)

    async def elect(self, call: ElectLeaders) -> list[Outcome]:
        controller = self._controller
        if not call.unclean:
            return await controller.decide(
                lambda draft: [elections.elect_preferred(draft, key, call.cause) for key in call.partitions]
            )
        leaderless = dict.fromkeys(key for key in call.partitions if key in self._leaderless)
        await self._elect_by_log(
            list(leaderless), f"{call.cause} for an unclean election", force_unclean=True
        )

        def outcome(key: TopicPartition) -> Outcome:
            if controller.image.partition(*key) is None:
                return elections.no_such_partition(key)
            if key in self._leaderless:
                return Outcome(ErrorCode.ELIGIBLE_LEADERS_NOT_AVAILABLE, "None of its replicas is running.")
            return Outcome() if key in leaderless else Outcome(ErrorCode.ELECTION_NOT_NEEDED)

        return list(map(outcome, call.partitions))


def restore_preferred_leaders(draft: Draft) -> None:
    for key, state in draft.partitions():
        if state.leader != state.replicas[0]:
            elections.elect_preferred(draft, key, f"broker {state.replicas[0]} is its preferred leader")
