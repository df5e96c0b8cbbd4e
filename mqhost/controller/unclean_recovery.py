"""Unclean recovery (KIP-966): finding a leader when no running replica surely has every committed record.

A clean election (`elections.py`) chooses an in-sync replica (ISR), or else an *eligible leader*: a replica
that left the ISR when nothing more could be committed. A partition gets here when neither kind is running.
The metadata cannot say who has the most records, so the controller asks the candidates where their logs end,
and elects the best log: the latest leader epoch first, and then the highest end offset. There are two cases.

- Every replica that was last in sync has crashed and is back (`last_known_eligible`). Each may have lost
  what it had not flushed, but no better copy exists. The controller waits for all of them, and then
  elects one, even if unclean.leader.election.enable is false.
- Otherwise, it elects only if unclean.leader.election.enable is true or an operator asks. Every running
  replica is a candidate. This is an *unclean election*: it can lose committed records, and an event says
  which. Without either, the partition stays offline.

Example: broker 1 led in epoch 5, committed offsets 0 to 99 as the only member of the ISR, and is dead.
Broker 2's log ends at offset 80 in epoch 5, and broker 3's at 90 in epoch 4. Broker 2 wins with the shorter
log, because broker 3's last records come from a leader that was replaced, and were never committed.
Offsets 80 to 99 are lost: when broker 1 returns, it truncates its log to match broker 2's.

Invariants: the winner starts a new leader epoch as the only member of the ISR. An answer counts only if
neither the partition nor the answering broker has changed since the question, as a restart can shorten a log.
"""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

from mqhost.bus.messages.broker import GetLogEnds, LogEnd
from mqhost.bus.messages.controller import ElectLeaders, Outcome
from mqhost.controller.controller import Controller
from mqhost.controller.decision import Decision
from mqhost.controller.partition_changes import change_partition, no_such_partition, record_change
from mqhost.errors import MqhostError
from mqhost.metadata.image import Delta
from mqhost.metadata.nodes import NO_LEADER, PartitionState, TopicPartition
from mqhost.observe.events import Event
from mqhost.protocol.error_codes import ErrorCode
from mqhost.tasks import Tasks


class UncleanElection(NamedTuple):
    key: TopicPartition
    winner: int
    winners_log: LogEnd
    absent: tuple[int, ...]  # The replicas that were last in sync, and were not waited for.
    cause: str


def _candidates(decision: Decision, key: TopicPartition, is_forced: bool) -> list[int]:
    """The replicas whose logs to compare. Empty if the partition has a leader, or must go on waiting."""
    state = decision.partition(key)
    if state is None or state.leader != NO_LEADER:
        return []
    if _all_last_known_are_back(decision, state):
        return list(state.last_known_eligible)
    if is_forced or decision.topic_config(key[0]).unclean_leader_election_enable:
        return [b for b in state.replicas if b in decision.active_brokers]
    return []


def _all_last_known_are_back(decision: Decision, state: PartitionState) -> bool:
    # An eligible leader that is still down has every committed record, so it is worth waiting for.
    awaited = state.last_known_eligible
    return bool(awaited) and not state.eligible_leaders and decision.active_brokers.issuperset(awaited)


def _best_log(ends: Mapping[int, LogEnd]) -> int:
    """The broker with the latest epoch, and then the highest offset. Of equal logs, the first wins."""
    # A log that retention emptied has no epoch. But retention deletes only committed records, so a log
    # that ends before the empty one has lost some, and must not win.
    committed_offset = max((end.offset for end in ends.values() if end.latest_epoch < 0), default=0)
    reaching = [broker_id for broker_id, end in ends.items() if end.offset >= committed_offset]
    return max(reaching, key=lambda broker_id: (ends[broker_id].latest_epoch, ends[broker_id].offset))


def _elect_best_log(
    decision: Decision, key: TopicPartition, ends: Mapping[int, LogEnd], unclean_cause: str
) -> UncleanElection | None:
    """Return the election if it is unclean. Return None if every replica that was last in sync took part."""
    old = decision.partition(key)
    assert old is not None
    winner = _best_log({broker_id: ends[broker_id] for broker_id in old.replicas if broker_id in ends})
    new = old._replace(leader=winner, isr=(winner,))
    if _all_last_known_are_back(decision, old):
        change_partition(decision, key, new, "it has the longest log of those that were last in sync")
        return None
    # The winner's log now defines the partition, and no other replica is known to have all of it.
    record_change(
        decision, key, old, new._replace(eligible_leaders=(), last_known_eligible=()), unclean_cause
    )
    absent = tuple(b for b in old.eligible_leaders + old.last_known_eligible if b != winner)
    return UncleanElection(key, winner, ends[winner], absent, unclean_cause)


class UncleanRecovery:
    """Tries to recover the leaderless partitions after each metadata change, and at short intervals."""

    def __init__(
        self, controller: Controller, tasks: Tasks, describe_loss: Callable[[UncleanElection], Event]
    ) -> None:
        self._controller = controller
        self._tasks = tasks
        self._describe_loss = describe_loss
        self._leaderless = {
            key: None for key, state in controller.image.partitions() if state.leader == NO_LEADER
        }
        self._attempt: asyncio.Task[None] | None = None
        controller.subscribe(self._on_applied)

    def start_attempt(self) -> None:
        if self._leaderless and (self._attempt is None or self._attempt.done()):
            self._attempt = self._tasks.spawn(self._recover())

    async def wait_for_attempt(self) -> None:
        if self._attempt:
            await asyncio.wait([self._attempt])

    async def elect(self, call: ElectLeaders) -> list[Outcome]:
        """An operator's request for unclean elections, which overrides the topics' settings."""
        asked = dict.fromkeys(key for key in call.partitions if key in self._leaderless)
        await self._ask_and_elect(list(asked), f"{call.cause} for an unclean election", is_forced=True)

        def outcome(key: TopicPartition) -> Outcome:
            if self._controller.image.partition(*key) is None:
                return no_such_partition(key)
            if key in self._leaderless:
                return Outcome(ErrorCode.ELIGIBLE_LEADERS_NOT_AVAILABLE, "None of its replicas is running.")
            return Outcome() if key in asked else Outcome(ErrorCode.ELECTION_NOT_NEEDED)

        return list(map(outcome, call.partitions))

    def _on_applied(self, delta: Delta) -> None:
        image = self._controller.image
        keys = self._leaderless | dict.fromkeys(delta.partitions)
        self._leaderless = {k: None for k in keys if (s := image.partition(*k)) and s.leader == NO_LEADER}
        self.start_attempt()

    async def _recover(self) -> None:
        cause = "no in-sync replica is left and unclean.leader.election.enable is true"
        with suppress(MqhostError):  # A broker did not answer. The next tick asks again.
            while await self._ask_and_elect(list(self._leaderless), cause, is_forced=False):
                pass

    async def _ask_and_elect(self, keys: list[TopicPartition], cause: str, *, is_forced: bool) -> bool:
        """Say whether any of these partitions had candidates."""
        controller = self._controller
        before = controller.new_decision()
        states = {key: before.partition(key) for key in keys}
        candidates = {key: _candidates(before, key, is_forced) for key in keys}
        ends: dict[TopicPartition, dict[int, LogEnd]] = {key: {} for key in keys if candidates[key]}
        if not ends:
            return False
        for broker_id, broker in sorted(before.brokers.items()):
            if asked := [key for key in keys if broker_id in candidates[key]]:
                for key, end in zip(asked, await controller.ask(broker, GetLogEnds(asked)), strict=True):
                    ends[key][broker_id] = end

        def choose(decision: Decision) -> list[UncleanElection | None]:
            return [
                _elect_best_log(decision, key, answers, cause)
                for key, answers in ends.items()
                if decision.partition(key) == states[key]
                and all(decision.brokers.get(b) == before.brokers[b] for b in answers)
                and _candidates(decision, key, is_forced) == candidates[key]
            ]

        elected = await controller.decide(choose, wait_for_brokers=False)
        reports = [self._tasks.spawn(self._report_loss(election)) for election in elected if election]
        await controller.announced()
        if is_forced:  # The operator may look for the event as soon as the request returns.
            await asyncio.gather(*reports)
        return True

    async def _report_loss(self, election: UncleanElection) -> None:
        """This reads the absent replicas' logs, so it runs in a thread and after the election."""
        event = await asyncio.get_running_loop().run_in_executor(None, self._describe_loss, election)
        self._controller.history.record(event)
