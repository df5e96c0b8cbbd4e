"""The transactions of one partition of __transaction_state, and their timeouts.

Each record holds the whole state of one transactional id. A committed transaction leaves these:

    offset 10   Empty            InitProducerId gave out an epoch
    offset 11   Ongoing          orders-0 was added, and the timeout began
    offset 12   PrepareCommit    EndTxn fixed the outcome; `markers.py` takes over
    offset 13   CompleteCommit   orders-0 has its marker

Invariant: whatever a producer has written in a transaction will be followed by a marker. A partition
is stored here before its leader takes the first write. An Ongoing transaction is aborted when its
timeout passes. A Prepare that has no Complete is resumed by the next coordinator.
"""

from collections.abc import Callable
from functools import partial
from itertools import islice, takewhile

from mqhost.config.broker import BrokerConfig
from mqhost.config.short_timers import grace_ms
from mqhost.coordinator.records import RecordTypes, decode_value, encode_record
from mqhost.coordinator.shard import Producer
from mqhost.coordinator.state_machine import StateMachine
from mqhost.coordinator.timers import Timer
from mqhost.observe.events import Event, EventKind
from mqhost.protocol.messages import transaction_records as stored
from mqhost.records.batch import NO_PRODUCER_ID, BatchHeader
from mqhost.records.record import Record
from mqhost.transactions.transaction import ENDING, IDLE, LAST_EPOCH, WITH_EPOCH_BUMP, State, Transaction

_RECORD_TYPES = RecordTypes(stored)
_RECORD_VERSION = 1
_SWEEP = Timer("sweep of transactions")
_EXPIRED_PER_SWEEP = 1000


class TransactionStateMachine(StateMachine):
    def __init__(
        self,
        config: Callable[[], BrokerConfig],
        new_producer_id: Callable[[], int],
        send_markers: Callable[[str, Transaction], None],
    ) -> None:
        super().__init__()
        self.open: dict[str, Transaction] = {}  # Ongoing, or waiting for markers.
        self.idle: dict[str, Transaction] = {}  # Between transactions. The longest idle comes first.
        self.new_producer_id = new_producer_id
        self._config = config
        self._send_markers = send_markers
        self._sweep_due_ms: int | None = None
        self._end_of_grace_ms = 0  # No idle id is forgotten before this time.

    def get(self, transactional_id: str) -> Transaction | None:
        return self.open.get(transactional_id) or self.idle.get(transactional_id)

    def write(self, transactional_id: str, transaction: Transaction | None) -> None:
        key = stored.TransactionLogKey(transactional_id=transactional_id)
        self.append(encode_record(key, transaction.to_record() if transaction else None, _RECORD_VERSION))
        self._apply(transactional_id, transaction)
        if transaction is not None:
            self._follow_up(transactional_id, transaction)

    def report(self, kind: EventKind, text: str, cause: str) -> None:
        self.decision.events.append(Event(kind, text, cause))

    def prepare_end(
        self, transactional_id: str, current: Transaction, *, commit: bool, version: int
    ) -> Producer:
        """Fix the outcome, and return the producer id and epoch for the next transaction."""
        now_ms = self.now.kafka_ms
        ending = current.moved_to(State.PREPARE_COMMIT if commit else State.PREPARE_ABORT, now_ms)._replace(
            version=version, started_ms=current.started_ms if current.state is State.ONGOING else now_ms
        )
        if version == WITH_EPOCH_BUMP:
            ending = ending._replace(
                epoch=current.epoch + 1,
                previous_epoch=current.epoch,
                next_producer_id=self.new_producer_id() if current.epoch == LAST_EPOCH else NO_PRODUCER_ID,
            )
        self.write(transactional_id, ending)
        return ending.next_producer

    def complete(self, transactional_id: str) -> None:
        """Every partition has committed its marker."""
        ending = self.open[transactional_id]
        state = State.COMPLETE_COMMIT if ending.state is State.PREPARE_COMMIT else State.COMPLETE_ABORT
        done = ending.moved_to(state, self.now.kafka_ms)._replace(partitions=())
        if done.next_producer_id != NO_PRODUCER_ID:
            done = done.under_new_id(done.next_producer_id)
        self.write(transactional_id, done)

    def replay(self, header: BatchHeader, record: Record) -> None:
        key = _RECORD_TYPES.decode_key(record.key or b"")
        if isinstance(key, stored.TransactionLogKey):
            value = None if record.value is None else decode_value(stored.TransactionLogValue, record.value)
            self._apply(key.transactional_id, Transaction.from_record(value) if value else None)

    def on_loaded(self) -> None:
        # Ids may have expired while the cluster was down. On Kafka, their producers have time to return.
        config = self._config()
        timer = BrokerConfig.transaction_remove_expired_transaction_cleanup_interval_ms
        wait_ms = grace_ms(config, timer, config.transactional_id_expiration_ms)
        self._end_of_grace_ms = self.now.kafka_ms + wait_ms
        for entry in (*self.open.items(), *islice(self.idle.items(), 1)):
            self._follow_up(*entry)

    def run_checks(self, within_ms: int) -> None:
        if self._end_of_grace_ms <= self.now.kafka_ms + within_ms:
            self._end_of_grace_ms = 0
        self.kafka_timers.bring_forward(_SWEEP, self.now.kafka_ms, within_ms)
        self.run_due_timers()

    def _apply(self, transactional_id: str, transaction: Transaction | None) -> None:
        self.open.pop(transactional_id, None)
        self.idle.pop(transactional_id, None)
        if transaction is not None:
            (self.idle if transaction.state in IDLE else self.open)[transactional_id] = transaction

    def _follow_up(self, transactional_id: str, transaction: Transaction) -> None:
        if transaction.state in ENDING:
            self.decision.after_commit.append(partial(self._send_markers, transactional_id, transaction))
        else:
            self._schedule_sweep_for(transaction)

    def _schedule_sweep_for(self, transaction: Transaction) -> None:
        """Kafka sweeps at fixed intervals. So does this, but it skips the sweeps that would find nothing."""
        config = self._config()
        if transaction.state is State.ONGOING:
            due_ms = transaction.started_ms + transaction.timeout_ms
            interval_ms = config.transaction_abort_timed_out_transaction_cleanup_interval_ms
        else:
            due_ms = transaction.updated_ms + config.transactional_id_expiration_ms
            due_ms = max(due_ms, self._end_of_grace_ms)
            interval_ms = config.transaction_remove_expired_transaction_cleanup_interval_ms
        if due_ms >= self.now.kafka_ms:
            due_ms = (due_ms // interval_ms + 1) * interval_ms
        if self._sweep_due_ms is None or due_ms < self._sweep_due_ms:
            self._sweep_due_ms = due_ms
            self.kafka_timers.schedule(_SWEEP, due_ms, self._sweep)

    def _sweep(self) -> None:
        self._abort_timed_out()
        if self.now.kafka_ms >= self._end_of_grace_ms:
            self._forget_expired_ids()
        self._sweep_due_ms = None
        for transaction in (*self.open.values(), *islice(self.idle.values(), 1)):
            if transaction.state not in ENDING:
                self._schedule_sweep_for(transaction)

    def _abort_timed_out(self) -> None:
        for transactional_id, transaction in list(self.open.items()):
            age_ms = self.now.kafka_ms - transaction.started_ms
            if transaction.state is State.ONGOING and age_ms > transaction.timeout_ms and not self.is_full:
                # Fence the producer. Otherwise it could go on, and commit only its later writes.
                self.prepare_end(transactional_id, transaction, commit=False, version=WITH_EPOCH_BUMP)
                text = f"Transaction {transactional_id!r} was aborted"
                rule = f"its transaction.timeout.ms is {transaction.timeout_ms}"
                self.report(EventKind.TRANSACTION_TIMED_OUT, text, f"it was open for {age_ms} ms, and {rule}")

    def _forget_expired_ids(self) -> None:
        cutoff_ms = self.now.kafka_ms - self._config().transactional_id_expiration_ms
        expired = takewhile(lambda key: self.idle[key].updated_ms <= cutoff_ms, self.idle)
        for transactional_id in list(islice(expired, _EXPIRED_PER_SWEEP)):
            if not self.is_full:
                self.write(transactional_id, None)
