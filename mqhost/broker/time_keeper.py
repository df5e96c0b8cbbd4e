"""Keeps one broker's Kafka time where the metadata says that it is.

During a jump, the supervisor leads the brokers that it can reach through the skipped time together
(`supervisor/time_advance.py`). A broker that was down or cut off finds the jump in the metadata later, and
goes straight to its end.

Invariant: the clock never moves before the logs know where the jump divides them. Otherwise retention would
take the records that were written after the jump for old ones.
"""

import asyncio

from mqhost.broker.session import ControllerSession
from mqhost.bus.messages.time import TakeStep
from mqhost.clock import Progress, Timer
from mqhost.disk.log_manager import LogManager
from mqhost.environment import Environment
from mqhost.metadata.time_jumps import read_jumps

# If the supervisor's next call is lost, clients' writes are held back for no longer than this.
_PATIENCE_MS = 15_000


class TimeKeeper:
    def __init__(self, environment: Environment, logs: LogManager, session: ControllerSession) -> None:
        self.jump_ended: asyncio.Event | None = None  # Set only during a jump. Clients' writes wait for it.
        self._environment = environment
        self._time = environment.clock.kafka
        self._logs = logs
        self._session = session
        self._patience: Timer | None = None

    def apply(self) -> None:
        """Follow the jumps in the metadata. After a reset there are none."""
        jumps = read_jumps(self._environment.image.nodes)
        self._logs.set_time_jumps(jumps)
        self._time.target_ahead_ms = jumps[-1].ahead_ms if jumps else 0
        if self.jump_ended is None or self._time.target_ahead_ms < self._time.ahead_ms:
            self._time.move_to(self._time.target_ahead_ms)

    def begin_jump(self) -> None:
        self.jump_ended = self.jump_ended or asyncio.Event()
        self._renew_patience()

    async def take_step(self, call: TakeStep) -> Progress:
        await self._session.catch_up(call.metadata_version)
        self._renew_patience()
        return await self._time.take_step(call.step)

    def end_jump(self) -> None:
        self._time.move_to(self._time.target_ahead_ms)
        if self._patience:
            self._patience.cancel()
        if self.jump_ended:
            self.jump_ended.set()
        self.jump_ended = self._patience = None

    def _renew_patience(self) -> None:
        if self._patience:
            self._patience.cancel()
        self._patience = self._environment.clock.liveness.call_later(_PATIENCE_MS, self.end_jump)
