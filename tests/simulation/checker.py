"""What must hold after every step.

A record is committed once any replica's high watermark has passed it. From then on it never
changes, and every replica that the controller might elect holds it. The checker reads the logs'
own bytes, and keeps what retention deletes.
"""

from typing import NamedTuple

from mqhost.metadata.nodes import INTERNAL_TOPICS, SHARE_STATE_TOPIC, TOPIC_CONFIGS
from mqhost.records.batch import BatchHeader, iter_batches, iter_records
from mqhost.records.markers import read_marker

_EVERYTHING_BYTES = 2**30


class Entry(NamedTuple):
    """What lies at one offset."""

    header: BatchHeader
    batch: bytes

    def value(self, offset):
        return list(iter_records(self.batch))[offset - self.header.base_offset].value


def entries_of(batches):
    for header, batch in iter_batches(batches):
        entry = Entry(header, bytes(batch))
        for offset in range(header.base_offset, header.last_offset + 1):
            yield offset, entry


def read_log(log, offset):
    entries = {}
    while offset < log.log_end_offset:
        batches = log.read(offset, _EVERYTHING_BYTES, end_offset=log.log_end_offset, at_least_one_batch=True)
        entries.update(entries_of(batches))
        offset = next(reversed(entries)) + 1
    return entries


class Copy:
    """One replica's log as it was last seen, which for a dead broker is what its disk holds."""

    def __init__(self, log=None):
        self.log = log
        self.bounds = None
        self.entries = {}
        self.start_offset = self.end_offset = self.truncations = 0
        self.matching_offset = 0  # Below this it is known to equal what is committed.

    def refresh(self):
        log = self.log
        if log.truncations != self.truncations:
            self.entries, self.end_offset, self.matching_offset = {}, 0, 0
        self.entries |= read_log(log, max(self.end_offset, log.log_start_offset))
        self.start_offset, self.end_offset = log.log_start_offset, log.log_end_offset
        self.truncations = log.truncations

    def first_lacking(self, committed, end_offset):
        for offset in range(max(self.matching_offset, self.start_offset), end_offset):
            if self.entries.get(offset) != committed[offset]:
                return offset
        self.matching_offset = max(self.matching_offset, end_offset)
        return None


class History:
    """All that was ever committed to one partition."""

    def __init__(self):
        self.committed = []
        self.deleted_offset = 0  # The furthest that any log start has moved.
        self.deletable_offset = 0  # The furthest that a client has asked it to.
        self.offsets = {}  # Of each value.
        self.is_visible = {}  # For each value: whether read_committed may see it. Absent while undecided.
        self.undecided = {}  # Values, by producer id.


class Checker:
    def __init__(self, world):
        self.is_strict = True  # False where the settings or the faults allow a loss.
        self.unfollowed = set()  # Partitions whose records may go: they are deleted, or compacted.
        self.image = None  # The controller's.
        self.histories = {}
        self.damaged = {}  # For a broker whose disk lost data: the registration that does not know it yet.
        self._world = world
        self._copies = {}

    def history(self, key):
        return self.histories.get(key) or self.histories.setdefault(key, History())

    def require(self, holds, complaint):
        if self.is_strict and not holds:
            self._world.fail(complaint)

    def watch_controller(self, controller):
        self.image = controller.image
        controller.subscribe(lambda delta: [self._check_electable(key) for key in delta.partitions])

    def watch_broker(self, process):
        copies = self._copies.setdefault(process.name, {})

        def after_step():
            for key, log in process.broker.logs.logs.items():
                copy = copies.get(key)
                if copy is None or copy.log is not log:
                    copy = copies[key] = Copy(log)
                bounds = log.log_start_offset, log.high_watermark, log.log_end_offset, log.truncations
                if bounds != copy.bounds:
                    copy.bounds = bounds
                    self._check_replica(process.name, key, copy)

        process.after_step = after_step

    def on_damage(self, broker_id):
        """Call it while the broker is down."""
        registration = self.image.brokers.get(broker_id)
        self.damaged[broker_id] = registration.epoch if registration else -1

    def knows_of_damage(self, broker_id):
        return broker_id not in self.damaged or self.image.brokers[broker_id].epoch != self.damaged[broker_id]

    def _check_replica(self, broker_id, key, copy):
        log, history = copy.log, self.history(key)
        committed, name = history.committed, f"broker {broker_id}'s {key[0]}-{key[1]}"
        if not log.log_start_offset <= log.last_stable_offset <= log.high_watermark <= log.log_end_offset:
            self._world.fail(f"the offsets of {name} are out of order: {copy.bounds}")
        if not self.is_strict or key in self.unfollowed:
            return
        has_moved_start = copy.start_offset != log.log_start_offset
        copy.refresh()
        if copy.start_offset > history.deleted_offset:
            history.deleted_offset = copy.start_offset
            is_pruned = key[0] == SHARE_STATE_TOPIC
            expires = is_pruned or "retention.bytes" in self.image.settings(TOPIC_CONFIGS + key[0])
            if copy.start_offset > (len(committed) if expires else history.deletable_offset):
                return self._world.fail(f"{name} deleted what lay below offset {copy.start_offset} unasked")
        for offset in range(len(committed), log.high_watermark):
            self._commit(key, history, copy.entries[offset])
        if (offset := copy.first_lacking(committed, log.high_watermark)) is not None:
            self._world.fail(f"{name} has another record than the committed one at offset {offset}")
        if has_moved_start:
            self._check_producers(name, log, committed)
        self._check_electable(key)

    def _check_producers(self, name, log, committed):
        """Retries are answered from this state, which outlives the records that it was built from."""
        for producer in log.producers:
            for batch in producer.batches:
                if batch.last_offset < log.high_watermark:
                    header = committed[batch.last_offset].header
                    if (header.producer_id, header.last_sequence) != (
                        producer.producer_id,
                        batch.last_sequence,
                    ):
                        self._world.fail(f"{name} remembers {batch}, which was never committed")

    def _commit(self, key, history, entry):
        offset, header = len(history.committed), entry.header
        history.committed.append(entry)
        if key[0] in INTERNAL_TOPICS:
            return
        if header.is_control:
            for value in history.undecided.pop(header.producer_id, ()):
                self._reveal(history, value, read_marker(entry.batch).committed)
            return
        value = entry.value(offset)
        # As in Kafka, a replica that was filled after a batch was deleted cannot know a retry of it.
        if (earlier := history.offsets.get(value)) is not None:
            forgotten = history.committed[earlier].header.last_offset < history.deleted_offset
            self.require(forgotten, f"{value} is in {key[0]}-{key[1]} at offsets {earlier} and {offset}")
        history.offsets[value] = offset
        if header.is_transactional:
            history.undecided.setdefault(header.producer_id, []).append(value)
        else:
            history.is_visible[value] = True

    def _check_electable(self, key):
        state, committed = self.image.partition(*key), self.history(key).committed
        if state is None or not committed or not self.is_strict:
            return
        for broker_id in state.isr + state.eligible_leaders:
            if self.knows_of_damage(broker_id):
                copy = self._copies[broker_id].get(key) or Copy()
                if (offset := copy.first_lacking(committed, len(committed))) is not None:
                    self._world.fail(
                        f"broker {broker_id} can be elected for {key[0]}-{key[1]}, "
                        f"but lacks the committed record at offset {offset}: {state}"
                    )

    # What clients are told

    def on_acknowledged(self, key, base_offset, values):
        if key in self.unfollowed:
            return
        committed = self.history(key).committed
        for offset, value in enumerate(values, base_offset):
            self.require(
                offset < len(committed) and committed[offset].value(offset) == value,
                f"{value} was acknowledged at offset {offset} of {key[0]}-{key[1]}, but is not there",
            )

    def on_fetched(self, key, batches):
        committed = self.history(key).committed
        for offset, entry in entries_of(batches):
            self.require(
                offset < len(committed) and committed[offset] == entry,
                f"a consumer read offset {offset} of {key[0]}-{key[1]}, which is not what is committed",
            )

    def on_read_committed(self, key, value, is_delivered):
        """A replica that restarted may show an outcome before its marker is committed. It must then stand."""
        self._reveal(self.history(key), value, is_delivered)

    def _reveal(self, history, value, is_visible):
        self.require(
            history.is_visible.setdefault(value, is_visible) == is_visible,
            f"{value} has counted both as committed and as aborted",
        )
