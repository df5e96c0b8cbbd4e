"""What a leader decides during one leader epoch: the high watermark, and who belongs in the ISR.

Invariant: every replica that the controller might elect holds every record below the high
watermark. The controller may have applied a proposal that is still unanswered, so both the ISR
and the proposed one count. And the high watermark stands still below `min.insync.replicas`,
which is what keeps the replicas that left the ISR last eligible to lead.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from mqhost.metadata.nodes import BrokerRegistration, PartitionState

UNKNOWN = -1
_NEVER_MS = -(2**62)


class Rules(NamedTuple):
    min_insync_replicas: int
    max_lag_ms: int
    max_lag_messages: int  # -1: no limit.
    brokers: Mapping[int, BrokerRegistration]


class Proposal(NamedTuple):
    isr: tuple[int, ...]
    cause: str


@dataclass(slots=True)
class Follower:
    caught_up_ms: int
    log_end_offset: int = UNKNOWN
    log_start_offset: int = UNKNOWN
    broker_epoch: int = UNKNOWN
    last_pull_ms: int = _NEVER_MS
    leader_end_at_last_pull: int = UNKNOWN


class LeaderState:
    def __init__(self, state: PartitionState, rules: Rules, log_end_offset: int, now_ms: int) -> None:
        self.rules = rules
        self.epoch_start_offset = log_end_offset
        self.followers: dict[int, Follower] = {}
        self.proposal: Proposal | None = None  # At most one is in flight.
        self.state = state
        self.update(state, now_ms)

    def update(self, state: PartitionState, now_ms: int) -> None:
        if state.partition_epoch != self.state.partition_epoch:
            self.proposal = None  # It was applied, or it never can be.
        self.state = state
        self.followers = {
            broker_id: self.followers.get(broker_id)
            or Follower(now_ms if broker_id in state.isr else _NEVER_MS)
            for broker_id in state.replicas
            if broker_id != state.leader
        }

    @property
    def is_under_min_isr(self) -> bool:
        return len(self.state.isr) < min(self.rules.min_insync_replicas, len(self.state.replicas))

    @property
    def maximal_isr(self) -> tuple[int, ...]:
        return self.state.isr + self.proposal.isr if self.proposal else self.state.isr

    def on_append(self, previous_end_offset: int, now_ms: int) -> None:
        """A follower at the log end was caught up until now, however long it had been quiet."""
        for follower in self.followers.values():
            if follower.log_end_offset == previous_end_offset:
                follower.caught_up_ms = now_ms

    def on_pull(
        self,
        broker_id: int,
        broker_epoch: int,
        offset: int,
        log_start_offset: int,
        leader_end: int,
        now_ms: int,
    ) -> None:
        follower = self.followers[broker_id]
        if broker_epoch < follower.broker_epoch:
            return  # Sent by an earlier life, whose log may be gone.
        if offset >= leader_end:
            follower.caught_up_ms = now_ms
        elif offset >= follower.leader_end_at_last_pull:
            follower.caught_up_ms = max(follower.caught_up_ms, follower.last_pull_ms)
        follower.broker_epoch = broker_epoch
        follower.log_end_offset = offset
        follower.log_start_offset = log_start_offset
        follower.last_pull_ms = now_ms
        follower.leader_end_at_last_pull = leader_end

    def committed_offset(self, own_offset: int, leader_end: int, now_ms: int) -> int:
        """How far the high watermark may move, given how much the leader itself holds safely."""
        if self.is_under_min_isr:
            return UNKNOWN
        offset, isr = own_offset, self.maximal_isr
        for broker_id, follower in self.followers.items():
            # One that is about to join holds it back too, or a busy leader could never be caught.
            if follower.log_end_offset < offset and (
                broker_id in isr
                or (self._is_eligible(broker_id) and not self._lag(follower, leader_end, now_ms))
            ):
                offset = follower.log_end_offset
        return offset

    def propose_growth(self, high_watermark: int, leader_end: int, now_ms: int) -> Proposal | None:
        if self.proposal or len(self.state.isr) == len(self.state.replicas):
            return None
        joiners = tuple(
            broker_id
            for broker_id, follower in self.followers.items()
            if broker_id not in self.state.isr
            # A new leader's high watermark is stale, so what was committed may reach up to its epoch's start.
            and follower.log_end_offset >= max(high_watermark, self.epoch_start_offset)
            and self._is_eligible(broker_id)
            and not self._lag(follower, leader_end, now_ms)
        )
        if joiners:
            cause = " and ".join(f"broker {broker_id}" for broker_id in joiners) + " caught up"
            self.proposal = Proposal(self.state.isr + joiners, cause)
        return self.proposal

    def propose_shrinking(self, leader_end: int, now_ms: int) -> Proposal | None:
        if self.proposal:
            return None
        lags = {
            broker_id: lag
            for broker_id, follower in self.followers.items()
            if broker_id in self.state.isr and (lag := self._lag(follower, leader_end, now_ms))
        }
        if lags:
            cause = " and ".join(f"broker {broker_id} {lag}" for broker_id, lag in lags.items())
            self.proposal = Proposal(tuple(b for b in self.state.isr if b not in lags), cause)
        return self.proposal

    def is_settled(self, leader_end: int) -> bool:
        """Whether time alone can change nothing, so that nobody need look until something happens."""
        return all(
            follower.log_end_offset == leader_end
            if broker_id in self.state.isr
            else not self._is_eligible(broker_id)
            for broker_id, follower in self.followers.items()
        )

    def _is_eligible(self, broker_id: int) -> bool:
        broker = self.rules.brokers.get(broker_id)
        return (
            broker is not None and broker.is_active and broker.epoch == self.followers[broker_id].broker_epoch
        )

    def _lag(self, follower: Follower, leader_end: int, now_ms: int) -> str:
        """Why a follower is out of sync, or nothing if it is not."""
        if follower.log_end_offset == leader_end:
            return ""
        if now_ms - follower.caught_up_ms > self.rules.max_lag_ms:
            return f"had not caught up for {self.rules.max_lag_ms / 1000:g} s"
        behind = leader_end - follower.log_end_offset
        if follower.log_end_offset != UNKNOWN and 0 <= self.rules.max_lag_messages < behind:
            return f"was {behind} records behind"
        return ""
