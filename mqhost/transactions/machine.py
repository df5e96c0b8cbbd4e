"""The state machine over one partition of __transaction_state. It has no clock, socket or file.

Invariant: whatever a producer has written in a transaction will be followed by a marker. A partition
is stored here before its leader takes the first write, every open transaction has a deadline, and an
ending is resumed by whichever coordinator finds it in the log.
"""

from collections.abc import Callable
from itertools import islice, takewhile
from typing import TypeVar, cast

from mqhost.config.broker import BrokerConfig
from mqhost.config.short_timers import grace_ms
from mqhost.coordinator.decision import Decision, Now
from mqhost.observe.events import EventKind
from mqhost.protocol.api_error import ApiError
from mqhost.records.batch import BatchHeader
from mqhost.records.markers import Marker
from mqhost.records.record import Record
from mqhost.transactions.records import decode_record
from mqhost.transactions.requests import prepare_end
from mqhost.transactions.transaction import ENDING, IDLE, WITH_EPOCH_BUMP, State, Transaction
from mqhost.transactions.turn import SendMarkers, TransactionTable, Turn

T = TypeVar("T")

_EXPIRED_PER_SWEEP = 1000  # Other requests are served between sweeps.


class TransactionMachine:
    def __init__(self, config: Callable[[], BrokerConfig], new_producer_id: Callable[[], int]) -> None:
        self.table = TransactionTable()
        self._config = config
        self._new_producer_id = new_producer_id
        self._sweep_due_ms: int | None = None
        self._end_of_grace_ms = 0  # No idle id is forgotten before this monotonic time.

    def decide(self, now: Now, action: Callable[[Turn], T]) -> Decision[T | ApiError]:
        """A refusal is a reply like any other: it may rest on records that are not yet committed."""
        turn = self._begin(now)
        try:
            turn.decision.reply = action(turn)
        except ApiError as error:
            turn.decision.reply = error
        for transaction in turn.written:
            self._watch(transaction, now)
        return turn.decision

    def act(self, now: Now, action: Callable[[Turn], None]) -> Decision[None]:
        """Decide something that no client asked for."""
        return cast(Decision[None], self.decide(now, action))

    def replay(self, header: BatchHeader, record: Record) -> None:
        if decoded := decode_record(record.key or b"", record.value):
            self.table.replay(*decoded)

    def replay_marker(self, header: BatchHeader, marker: Marker) -> None:
        """This topic takes no transactional writes, so a marker in it ends nothing."""

    def on_loaded(self, now: Now) -> Decision[None]:
        # Ids may have expired while the cluster was down. On Kafka, their producers have time to return.
        config, timer = (
            self._config(),
            BrokerConfig.transaction_remove_expired_transaction_cleanup_interval_ms,
        )
        wait_ms = grace_ms(config, timer, config.transactional_id_expiration_ms)
        self._end_of_grace_ms = now.monotonic_ms + wait_ms
        self._watch_all(now)
        endings = [SendMarkers(*entry) for entry in self.table.open.items() if entry[1].state in ENDING]
        return Decision(None, effects=[*endings])

    def next_deadline_ms(self) -> int | None:
        return self._sweep_due_ms

    def on_deadline(self, now: Now) -> Decision[None]:
        turn = self._begin(now)
        _abort_timed_out(turn)
        if now.monotonic_ms >= self._end_of_grace_ms:
            _forget_expired(turn)
        self._watch_all(now)
        return turn.decision

    def _begin(self, now: Now) -> Turn:
        return Turn(self.table, self._config(), self._new_producer_id, now)

    def _watch_all(self, now: Now) -> None:
        self._sweep_due_ms = None
        for transaction in (*self.table.open.values(), *islice(self.table.idle.values(), 1)):
            self._watch(transaction, now)

    def _watch(self, transaction: Transaction, now: Now) -> None:
        """Kafka sweeps at intervals. So does this, but it sleeps through those that would find nothing."""
        config = self._config()
        if transaction.state is State.ONGOING:
            left_ms = transaction.started_ms + transaction.timeout_ms - now.wall_ms
            interval_ms = config.transaction_abort_timed_out_transaction_cleanup_interval_ms
        elif transaction.state in IDLE:
            left_ms = transaction.updated_ms + config.transactional_id_expiration_ms - now.wall_ms
            if now.monotonic_ms < self._end_of_grace_ms:
                left_ms = max(left_ms, self._end_of_grace_ms - now.monotonic_ms)
            interval_ms = config.transaction_remove_expired_transaction_cleanup_interval_ms
        else:
            return
        due_ms = now.monotonic_ms
        if left_ms >= 0:
            due_ms = ((due_ms + left_ms) // interval_ms + 1) * interval_ms
        if self._sweep_due_ms is None or due_ms < self._sweep_due_ms:
            self._sweep_due_ms = due_ms


def _abort_timed_out(turn: Turn) -> None:
    for transactional_id, transaction in list(turn.table.open.items()):
        age_ms = turn.wall_ms - transaction.started_ms
        if transaction.state is State.ONGOING and age_ms > transaction.timeout_ms and not turn.is_full:
            # The bump keeps its producer from committing the rest as if it were the whole.
            prepare_end(turn, transactional_id, transaction, commit=False, version=WITH_EPOCH_BUMP)
            turn.report(
                EventKind.TRANSACTION_TIMED_OUT,
                f"Transaction {transactional_id!r} was aborted",
                f"it was open for {age_ms} ms, and its transaction.timeout.ms is {transaction.timeout_ms}",
            )


def _forget_expired(turn: Turn) -> None:
    idle, cutoff_ms = turn.table.idle, turn.wall_ms - turn.config.transactional_id_expiration_ms
    expired = takewhile(lambda transactional_id: idle[transactional_id].updated_ms <= cutoff_ms, idle)
    for transactional_id in list(islice(expired, _EXPIRED_PER_SWEEP)):
        if not turn.is_full:
            turn.write(transactional_id, None)
