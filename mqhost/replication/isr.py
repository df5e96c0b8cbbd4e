"""The in-sync replicas (ISR): the leader, and the followers that keep up with it.

A record is committed once the whole ISR has it (`high_watermark.py`), so one stuck follower would block
every acks=all write. The cure is to take that follower out of the ISR, and to let it back in later.

**Leaving.** A follower is out of sync when it lacks records and has not *caught up* for
`replica.lag.time.max.ms`. Fetching is not enough: it must reach where the leader's log ends, or where that
log ended at the follower's previous fetch. With a limit of 10 s and the ISR 1,2,3:

    0 s    All three logs end at 5. Broker 3 stops fetching. It lacks nothing, so it stays in the ISR.
    60 s   Leader 1 appends offset 5. Broker 3 was caught up until now. The high watermark waits at 5.
    70 s   The leader's periodic check finds broker 3 out of sync, and proposes the ISR 1,2.
           The controller stores that and publishes it. Only then does the high watermark move to 6.

That is the path for a broker that still sends the controller heartbeats. A broker that stops, or hangs
altogether, goes sooner: the controller removes it from every ISR, unasked. (Kafka would count broker 3's
10 s from its last fetch. Here an idle follower's fetch stays open, so they count from the append.)

**Joining.** A follower that keeps up again, and has every record that may be committed, is proposed for the
ISR in the same way.

Invariant: the leader only proposes, and the controller decides (KIP-497; `alter_partition.py` carries the
proposal). The controller elects leaders from its own copy of the ISR. If a leader stopped waiting for
broker 3 on its own, the controller could still elect broker 3, which would lack committed records.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from mqhost.config.broker import BrokerConfig
from mqhost.metadata.nodes import BrokerRegistration, PartitionState
from mqhost.replication.links.protocol import Fetch

UNKNOWN = -1
_NEVER_MS = -(2**62)


class IsrRules(NamedTuple):
    min_insync_replicas: int
    config: BrokerConfig
    brokers: Mapping[int, BrokerRegistration]


class Proposal(NamedTuple):
    isr: tuple[int, ...]
    cause: str  # For the event log.


@dataclass(slots=True)
class FollowerState:
    """What the leader knows of a follower, all of it from the follower's fetches."""

    last_caught_up_ms: int
    log_end_offset: int = UNKNOWN
    log_start_offset: int = UNKNOWN
    broker_epoch: int = UNKNOWN  # It rises each time the follower's broker restarts.
    last_fetch_ms: int = _NEVER_MS
    leader_end_offset_at_last_fetch: int = UNKNOWN


class LeaderState:
    """A leader's view of its followers and its ISR. Each leader epoch starts with a new one."""

    def __init__(self, state: PartitionState, rules: IsrRules, log_end_offset: int, now_ms: int) -> None:
        self.epoch_start_offset = log_end_offset
        self.followers: dict[int, FollowerState] = {}
        self.proposal: Proposal | None = None  # At most one waits for the controller.
        self.state = state
        self.on_metadata(state, rules, now_ms)

    def on_metadata(self, state: PartitionState, rules: IsrRules, now_ms: int) -> None:
        """Take what the controller has published. This is the only place where the ISR itself changes."""
        if state.partition_epoch != self.state.partition_epoch:
            # The partition epoch counts the controller's changes to this partition. A proposal is valid
            # for one partition epoch, so ours was either applied or never can be.
            self.proposal = None
        self.state, self.rules = state, rules
        self.is_under_min_isr = len(state.isr) < min(rules.min_insync_replicas, len(state.replicas))
        # The members of a new leader's ISR get the full lag time to send their first fetch.
        self.followers = {
            broker_id: self.followers.get(broker_id)
            or FollowerState(last_caught_up_ms=now_ms if broker_id in state.isr else _NEVER_MS)
            for broker_id in state.replicas
            if broker_id != state.leader
        }

    @property
    def maximal_isr(self) -> tuple[int, ...]:
        """The ISR together with the proposed one, which the controller may have applied already."""
        return self.state.isr + self.proposal.isr if self.proposal else self.state.isr

    def is_electable(self, broker_id: int) -> bool:
        """Whether the controller may trust this replica to have every committed record.

        Eligible leaders are replicas that left the ISR when nothing more could be committed (KIP-966).
        """
        return broker_id in self.maximal_isr + self.state.eligible_leaders

    # When was each follower last caught up?

    def on_append(self, previous_end_offset: int, now_ms: int) -> None:
        """A follower that had the whole log was caught up until this append, however long ago it fetched."""
        for follower in self.followers.values():
            if follower.log_end_offset == previous_end_offset:
                follower.last_caught_up_ms = now_ms

    def on_fetch(
        self, follower: FollowerState, broker_epoch: int, fetch: Fetch, leader_end_offset: int, now_ms: int
    ) -> None:
        if broker_epoch < follower.broker_epoch:
            return  # The follower sent this before a restart, in which it may have lost records.
        if fetch.fetch_offset >= leader_end_offset:
            follower.last_caught_up_ms = now_ms
        elif fetch.fetch_offset >= follower.leader_end_offset_at_last_fetch:
            # Under constant writes, even a quick follower is always one fetch behind. It now has all that
            # there was at its previous fetch, so it counts as caught up at that time.
            follower.last_caught_up_ms = max(follower.last_caught_up_ms, follower.last_fetch_ms)
        follower.broker_epoch = broker_epoch
        follower.log_end_offset = fetch.fetch_offset
        follower.log_start_offset = fetch.log_start_offset
        follower.last_fetch_ms = now_ms
        follower.leader_end_offset_at_last_fetch = leader_end_offset

    # Leaving

    def propose_shrink(self, leader_end_offset: int, now_ms: int) -> Proposal | None:
        """Return a new proposal for the controller, if any member of the ISR is out of sync."""
        if self.proposal:
            return None
        reasons = {
            broker_id: reason
            for broker_id, follower in self.followers.items()
            if broker_id in self.state.isr
            and (reason := self._why_out_of_sync(follower, leader_end_offset, now_ms))
        }
        if reasons:
            cause = " and ".join(f"broker {broker_id} {reason}" for broker_id, reason in reasons.items())
            self.proposal = Proposal(tuple(each for each in self.state.isr if each not in reasons), cause)
        return self.proposal

    def _why_out_of_sync(self, follower: FollowerState, leader_end_offset: int, now_ms: int) -> str | None:
        if follower.log_end_offset == leader_end_offset:
            return None
        config = self.rules.config
        if now_ms - follower.last_caught_up_ms > config.replica_lag_time_max_ms:
            return f"had not caught up for {config.replica_lag_time_max_ms / 1000:g} s"
        # A second limit, which early Kafka had. It is off (-1) by default, as a burst of writes trips it.
        records_behind = leader_end_offset - follower.log_end_offset
        if follower.log_end_offset != UNKNOWN and 0 <= config.replica_lag_max_messages < records_behind:
            return f"was {records_behind} records behind"
        return None

    # Joining

    def propose_expand(self, high_watermark: int, leader_end_offset: int, now_ms: int) -> Proposal | None:
        """Return a new proposal for the controller, if any follower outside the ISR has caught up."""
        if self.proposal or len(self.state.isr) == len(self.state.replicas):
            return None
        # A new leader's high watermark is behind the old leader's, which may have committed anything
        # that was in this log when the epoch began.
        required_offset = max(high_watermark, self.epoch_start_offset)
        joiners = tuple(
            broker_id
            for broker_id, follower in self.followers.items()
            if broker_id not in self.state.isr
            and follower.log_end_offset >= required_offset
            and self.is_ready_to_join(broker_id, leader_end_offset, now_ms)
        )
        if joiners:
            cause = " and ".join(f"broker {broker_id}" for broker_id in joiners) + " caught up"
            self.proposal = Proposal(self.state.isr + joiners, cause)
        return self.proposal

    def is_ready_to_join(self, broker_id: int, leader_end_offset: int, now_ms: int) -> bool:
        """Whether a follower is alive and keeps up. To join, it must also reach the high watermark."""
        follower = self.followers[broker_id]
        return self._is_alive(broker_id) and not self._why_out_of_sync(follower, leader_end_offset, now_ms)

    def _is_alive(self, broker_id: int) -> bool:
        """The controller counts the broker as running, with no restart since its last fetch (KIP-903)."""
        broker, follower = self.rules.brokers.get(broker_id), self.followers[broker_id]
        return broker is not None and broker.is_active and broker.epoch == follower.broker_epoch

    def on_rejected(self, proposal: Proposal) -> None:
        """The controller refused a proposal and changed nothing, so another may be made."""
        if self.proposal is proposal:
            self.proposal = None

    def needs_periodic_check(self, leader_end_offset: int) -> bool:
        """False while time alone cannot change the ISR, so that an idle partition costs nothing."""
        return self.proposal is not None or any(
            follower.log_end_offset != leader_end_offset
            if broker_id in self.state.isr
            else self._is_alive(broker_id)
            for broker_id, follower in self.followers.items()
        )
