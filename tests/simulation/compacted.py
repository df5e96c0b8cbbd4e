"""A compacted topic whose tombstones and markers go at once, so that a replica that is away misses some.

Each key is written once and deleted at most once. No later value can then cover a wrong one up.
"""

from mqhost.records.batch import build_batch
from tests.simulation.clients import Transaction, TransactionalProducer
from tests.simulation.world import Violation
from tests.support.logs import committed_records

LEDGER = ("ledger", 0)
SETTINGS = {
    "cleanup.policy": "compact",
    "internal.segment.bytes": 200,
    "min.cleanable.dirty.ratio": 0,
    "delete.retention.ms": 0,
}
_DELETE = b"delete "


def latest_values(log):
    """The table that a read_committed consumer of this replica would build."""
    latest = {record.key: record.value for record in committed_records(log)}
    return {key: value for key, value in latest.items() if value is not None}


class LedgerWriter(TransactionalProducer):
    """Each transaction adds keys, and deletes one that an earlier transaction added."""

    def __init__(self, cluster):
        super().__init__(cluster, "ledger-writer", 40, bumps_epoch=True)
        self._live_keys = []

    def _new_values(self):
        deleted = [_DELETE + self._live_keys.pop(0)] if self._live_keys else []
        return super()._new_values()[:1] + deleted

    def _batch(self, values, **producer):
        pairs = [(v.removeprefix(_DELETE), None if v.startswith(_DELETE) else v) for v in values]
        return build_batch(pairs, self._cluster.world.wall_ms, **producer)

    async def _transact(self, keys):
        self.transactions.append(transaction := Transaction())
        if await self._send(transaction, LEDGER):
            return False
        await self._pause()  # A replica that goes away now has the records without their marker.
        commit = self._random.random() < 0.6
        has_ended = await self._end(transaction, commit)
        if has_ended and commit:
            self._live_keys.append(transaction.writes[0][1])
        return has_ended

    def check(self, logs):
        """Every replica, by broker id, must show what the writer was told."""
        writes = {value: each.outcomes for each in self.transactions for _, value in each.writes}
        complaints = []
        for broker_id, log in logs.items():
            name, table = f"broker {broker_id}'s ledger", latest_values(log)
            for value, outcomes in writes.items():
                deletion = writes.get(_DELETE + value, (False,))
                if value in table and True not in outcomes:
                    complaints.append(f"{name} shows {value}, which was aborted")
                if value in table and False not in deletion:
                    complaints.append(f"{name} shows {value}, which was deleted")
                is_due = False not in outcomes and True not in deletion and not value.startswith(_DELETE)
                if is_due and value not in table:
                    complaints.append(f"{name} lacks {value}, which was committed")
        if complaints:
            raise Violation("; ".join(complaints))
