"""Answers `ChargeMutations` for the controller, with accounts that are made on first use."""

from typing import TYPE_CHECKING

from mqhost.bus.messages.controller import Admission, ChargeMutations
from mqhost.clock import Clock
from mqhost.controller.controller import Controller
from mqhost.metadata import time_jumps

if TYPE_CHECKING:
    from mqhost.quotas.mutations import MutationAccounts


class MutationQuota:
    def __init__(self, controller: Controller, clock: Clock) -> None:
        self._controller = controller
        self._clock = clock
        self._accounts: MutationAccounts | None = None
        self._reset_count = 0

    def charge(self, call: ChargeMutations) -> Admission:
        from mqhost.quotas.mutations import MutationAccounts
        from mqhost.quotas.rates import Window

        controller, config = self._controller, self._controller.config
        if self._accounts is None or self._reset_count != controller.reset_count:  # A reset forgives debts.
            self._accounts, self._reset_count = MutationAccounts(), controller.reset_count
        window = Window(
            config.controller_quota_window_num, config.controller_quota_window_size_seconds * 1000
        )
        now_ms = self._clock.wall_ms() + time_jumps.ahead_ms(controller.image.nodes)
        return self._accounts.charge(call, window, now_ms)
