"""The bytes of a transaction marker: the batch that ends a transaction on one partition (KIP-98).

A transaction's records go into the log as they come, before anyone knows whether it will commit. The outcome
follows later, as a *control batch* with the same producer id. Its one record says commit or abort:

    offset 0    a=1, from producer 7, in a transaction
    offset 1    b=2, from another producer
    offset 2    producer 7's abort marker

A marker takes an offset but is never handed to an app, which is why consumers see gaps. It also carries the
epoch of the coordinator that sent it, so that a partition can refuse a marker from a replaced coordinator.
Only brokers write markers. `transactions/` decides when.
"""

import struct
from typing import NamedTuple

from mqhost.records.batch import ATTRIBUTES_POSITION, CONTROL_FLAG, build_batch, iter_records, seal
from mqhost.records.compression import Bytes
from mqhost.records.record import MalformedRecordError

_KEY = struct.Struct(">hh")  # Version 0, then 0 for abort or 1 for commit.
_VALUE = struct.Struct(">hi")  # Version 0, then the coordinator's epoch.


class Marker(NamedTuple):
    committed: bool
    coordinator_epoch: int


def build_marker(
    producer_id: int, producer_epoch: int, committed: bool, coordinator_epoch: int, timestamp_ms: int
) -> bytearray:
    record = (_KEY.pack(0, committed), _VALUE.pack(0, coordinator_epoch))
    batch = build_batch(
        [record], timestamp_ms, producer_id=producer_id, producer_epoch=producer_epoch, transactional=True
    )
    batch[ATTRIBUTES_POSITION + 1] |= CONTROL_FLAG
    seal(batch)
    return batch


def read_marker(batch: Bytes) -> Marker:
    """Read a control batch. Raises MalformedRecordError if compaction has emptied it (record_count 0)."""
    for record in iter_records(batch):
        key, value = record.key or b"", record.value or b""
        if len(key) >= _KEY.size and len(value) >= _VALUE.size:
            return Marker(_KEY.unpack_from(key)[1] == 1, _VALUE.unpack_from(value)[1])
    raise MalformedRecordError("the control batch holds no transaction marker")
