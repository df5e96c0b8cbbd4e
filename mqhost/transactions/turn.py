"""One decision in the making: what it may read, and the records and effects that it gathers."""

from collections.abc import Callable
from typing import Any, NamedTuple

from mqhost.config.broker import BrokerConfig
from mqhost.coordinator.decision import Decision, Now
from mqhost.observe.events import Event, EventKind
from mqhost.transactions.records import encode_record
from mqhost.transactions.transaction import ENDING, IDLE, Transaction

_FULL_BYTES = 256 * 1024  # A sweep stops here and goes on in another batch, well within any segment size.


class SendMarkers(NamedTuple):
    transactional_id: str
    transaction: Transaction


class TransactionTable:
    def __init__(self) -> None:
        self.open: dict[str, Transaction] = {}
        self.idle: dict[str, Transaction] = {}  # The longest idle first.

    def get(self, transactional_id: str) -> Transaction | None:
        return self.open.get(transactional_id) or self.idle.get(transactional_id)

    def replay(self, transactional_id: str, transaction: Transaction | None) -> None:
        self.open.pop(transactional_id, None)
        self.idle.pop(transactional_id, None)
        if transaction is not None:
            (self.idle if transaction.state in IDLE else self.open)[transactional_id] = transaction


class Turn:
    def __init__(
        self, table: TransactionTable, config: BrokerConfig, new_producer_id: Callable[[], int], now: Now
    ) -> None:
        self.table = table
        self.config = config
        self.new_producer_id = new_producer_id
        self.wall_ms = now.wall_ms
        self.decision: Decision[Any] = Decision(None)
        self.written: list[Transaction] = []
        self._written_bytes = 0

    @property
    def is_full(self) -> bool:
        return self._written_bytes >= _FULL_BYTES

    def write(self, transactional_id: str, transaction: Transaction | None) -> None:
        key, value = encode_record(transactional_id, transaction)
        self.decision.records.append((key, value))
        self._written_bytes += len(key) + len(value or b"")
        self.table.replay(transactional_id, transaction)
        if transaction is not None:
            self.written.append(transaction)
            if transaction.state in ENDING:
                self.decision.effects.append(SendMarkers(transactional_id, transaction))

    def report(self, kind: EventKind, text: str, cause: str) -> None:
        self.decision.events.append(Event(kind, text, cause))
