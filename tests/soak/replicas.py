"""Compares the replicas of a stopped cluster, by reading their segment files."""

from collections import defaultdict
from itertools import combinations

from mqhost.records.batch import iter_batches, iter_records
from mqhost.records.markers import read_marker
from tests.soak.history import Anomaly


class StoredLog:
    def __init__(self, directory):
        self.batches = {}  # By base offset.
        segments = sorted(directory.glob("*.log"))
        self.start_offset = self.end_offset = int(segments[0].stem) if segments else 0
        for segment in segments:
            self.end_offset = max(self.end_offset, int(segment.stem))
            for header, batch in iter_batches(segment.read_bytes()):
                self.batches[header.base_offset] = header, bytes(batch)
                self.end_offset = header.last_offset + 1

    def batches_from(self, offset):
        return [batch for header, batch in self.batches.values() if header.base_offset >= offset]

    def producer_epochs(self):
        return {
            offset: header.producer_epoch
            for header, _ in self.batches.values()
            if not header.is_transactional
            for offset in range(header.base_offset, header.last_offset + 1)
        }

    def latest_by_key(self):
        """What compaction must keep, however far it has come on this replica."""
        committed, undecided = [], defaultdict(list)
        for header, batch in self.batches.values():
            if not header.is_control:
                (undecided[header.producer_id] if header.is_transactional else committed).extend(
                    iter_records(batch)
                )
            elif header.record_count:
                records = undecided.pop(header.producer_id, [])
                committed += records if read_marker(batch).committed else []
        latest = {record.key: record for record in sorted(committed, key=lambda record: record.offset)}
        return {key: record for key, record in latest.items() if record.value is not None}


def compare_replicas(name, directories, *, compacted):
    logs = {directory.parent.name: StoredLog(directory) for directory in directories}
    for (one, first), (other, second) in combinations(logs.items(), 2):
        shared_offset = max(
            first.start_offset, second.start_offset
        )  # Each applies retention in its own time.
        if first.end_offset != second.end_offset:
            difference = f"end at {first.end_offset} and {second.end_offset}"
        elif compacted and first.latest_by_key() != second.latest_by_key():
            difference = "differ in the latest record of a key"
        elif not compacted and first.batches_from(shared_offset) != second.batches_from(shared_offset):
            difference = "hold different batches"
        else:
            continue
        yield Anomaly("unequal-replicas", f"the replicas of {name} in {one} and {other} {difference}")
