"""Takes leaders' ISR proposals to the controller, many in one call."""

import asyncio

from mqhost.bus.bus import CONTROLLER
from mqhost.bus.messages.controller import AlterIsr, IsrProposal
from mqhost.disk.log import Log
from mqhost.environment import Environment
from mqhost.errors import MqhostError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.replication.leader_state import LeaderState, Proposal

_BACKOFF_S = 0.1


class IsrProposer:
    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._queue: list[tuple[LeaderState, Proposal, IsrProposal]] = []
        self._is_sending = False

    def submit(self, log: Log, leader: LeaderState) -> None:
        assert leader.proposal is not None
        own_epoch, state = self._environment.broker_epoch, leader.state
        epochs = {
            broker_id: leader.followers[broker_id].broker_epoch if broker_id != state.leader else own_epoch
            for broker_id in leader.proposal.isr
        }
        message = IsrProposal(
            log.topic_id,
            log.partition,
            state.leader_epoch,
            state.partition_epoch,
            epochs,
            leader.proposal.cause,
        )
        self._queue.append((leader, leader.proposal, message))
        if not self._is_sending:
            self._is_sending = True
            self._environment.tasks.spawn(self._send_all())

    async def _send_all(self) -> None:
        environment = self._environment
        while batch := [entry for entry in self._queue if entry[0].proposal is entry[1]]:
            self._queue = []
            call = AlterIsr(environment.broker_id, environment.broker_epoch, [entry[2] for entry in batch])
            try:
                codes = await environment.bus.call(
                    CONTROLLER, call, environment.config.broker_session_timeout_ms
                )
            except MqhostError:
                self._queue[:0] = batch  # It may have been applied, so it cannot be taken back.
                await asyncio.sleep(_BACKOFF_S)
                continue
            for (leader, proposal, _), code in zip(batch, codes, strict=True):
                # After any other answer, newer metadata is on its way and settles the matter.
                if code == ErrorCode.INELIGIBLE_REPLICA and leader.proposal is proposal:
                    leader.proposal = None
        self._queue = []
        self._is_sending = False
