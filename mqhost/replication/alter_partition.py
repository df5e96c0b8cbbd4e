"""Carries the ISR proposals of a broker's leaders to the controller, as Kafka's AlterPartition request does.

One call is under way at a time, with every proposal that has come up. `isr.py` says what is proposed.
"""

from mqhost.bus.bus import CONTROLLER
from mqhost.bus.messages.controller import AlterIsr, IsrProposal
from mqhost.environment import Environment
from mqhost.errors import MqhostError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.replication.isr import LeaderState, Proposal
from mqhost.replication.links.protocol import LinkKey

_BACKOFF_MS = 100


class AlterPartitionSender:
    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._queue: list[tuple[LeaderState, Proposal, IsrProposal]] = []
        self._is_sending = False

    def submit(self, key: LinkKey, leader: LeaderState, proposal: Proposal) -> None:
        own_epoch, state = self._environment.broker_epoch, leader.state
        # With these, the controller can refuse a follower that has restarted since it caught up (KIP-903).
        broker_epochs = {
            broker_id: leader.followers[broker_id].broker_epoch if broker_id != state.leader else own_epoch
            for broker_id in proposal.isr
        }
        message = IsrProposal(*key, state.leader_epoch, state.partition_epoch, broker_epochs, proposal.cause)
        self._queue.append((leader, proposal, message))
        if not self._is_sending:
            self._is_sending = True
            self._environment.tasks.spawn(self._send_all())

    async def _send_all(self) -> None:
        environment = self._environment
        # A proposal that its leader no longer holds was settled by new metadata while it waited.
        while batch := [
            (leader, proposal, sent) for leader, proposal, sent in self._queue if leader.proposal is proposal
        ]:
            self._queue = []
            call = AlterIsr(environment.broker_id, environment.broker_epoch, [sent for _, _, sent in batch])
            try:
                codes = await environment.ask(CONTROLLER, call)
            except MqhostError:
                # The controller may have applied these, so they cannot be withdrawn. Ask until we know.
                self._queue[:0] = batch
                await environment.clock.liveness.sleep(_BACKOFF_MS)
                continue
            for (leader, proposal, _), code in zip(batch, codes, strict=True):
                # Any other code means that newer metadata is on its way, which ends the proposal.
                if code == ErrorCode.INELIGIBLE_REPLICA:
                    leader.on_rejected(proposal)
        self._queue = []
        self._is_sending = False
