"""A log on files in memory, and batches to fill it with."""

from contextlib import contextmanager

import pytest

from mqhost.config.topic import TopicConfig
from mqhost.disk import compaction, time_lookup
from mqhost.disk.flushing import Flusher
from mqhost.disk.log import LogHooks, LogId
from mqhost.disk.recovery import create_log, load_log
from mqhost.protocol.api_error import ApiError
from mqhost.records.batch import (
    TRANSACTIONAL_FLAG,
    BatchHeader,
    assemble_batch,
    iter_batches,
    iter_records,
    offset_after,
)
from mqhost.records.markers import build_marker, read_marker
from mqhost.records.record import Record, encode_records
from tests.support.memory_files import MemoryFiles
from tests.support.pacing import run_paced

ROOT = "/data"
DIRECTORY = f"{ROOT}/orders-0"
TOPIC_ID = bytes(range(16))
NOW = 1_700_000_000_000


LOG_ID = LogId("orders", 0, TOPIC_ID)


def config(**settings):
    small = {"internal_segment_bytes": 1000, "index_interval_bytes": 150, "file_delete_delay_ms": 0}
    return TopicConfig(**small | settings)


def hooks(files, reported):
    return LogHooks(
        lambda log: None, lambda _, damage: reported.append(damage), lambda path, _: files.remove(path)
    )


def equipped(log, settings, reported):
    """Stand in for the log manager. `log.reported` lists the damage that the log has told of."""
    log.configure(settings)
    log.reported, log.flusher = reported, Flusher(log)
    return log


def new_log(files=None, directory=DIRECTORY, **settings):
    files, reported = files or MemoryFiles(), []
    return equipped(
        create_log(files, directory, LOG_ID, hooks(files, reported)), config(**settings), reported
    )


def reopen(log, files=None, was_closed=False):
    files, reported = files or log.files, []
    reopened = load_log(files, log.directory, LOG_ID, hooks(files, reported), NOW, was_closed)
    return equipped(reopened, log.config, reported)


def batch(*records, at=NOW, producer=-1, epoch=0, sequence=0, transactional=False, codec=0, **fields):
    """Each record is a value, a (key, value) pair or a `Record`."""
    full = []
    for index, record in enumerate(records):
        if not isinstance(record, Record):
            record = Record(index, at, *(record if isinstance(record, tuple) else (None, record)))
        full.append(record)
    if producer < 0:
        epoch = sequence = -1
    attributes = codec | (TRANSACTIONAL_FLAG if transactional else 0)
    times = full[0].timestamp, max(record.timestamp for record in full)
    header = BatchHeader(
        0, 0, -1, 2, 0, attributes, len(full) - 1, *times, producer, epoch, sequence, len(full)
    )
    return assemble_batch(header._replace(**fields), encode_records(full, 0, full[0].timestamp))


def append(log, *records, leader_epoch=0, transaction_version=0, **options):
    return log.append_as_leader(
        batch(*records, **options),
        leader_epoch,
        NOW,
        from_client=True,
        transaction_version=transaction_version,
    )


def end_transaction(log, producer, committed, epoch=0, coordinator_epoch=0, leader_epoch=0, version=0):
    marker = build_marker(producer, epoch, committed, coordinator_epoch, NOW)
    return log.append_as_leader(marker, leader_epoch, NOW, from_client=False, transaction_version=version)


def flush(log):
    run_paced(log.flusher.flush)


def close(log):
    run_paced(log.flusher.close)


def compact(log, wall_ms=NOW):
    log.roll()
    log.set_high_watermark(log.log_end_offset)
    flush(log)
    while (plan := compaction.plan(log, wall_ms, force=True)).cause:
        run_paced(compaction.compact, log, plan.end_offset, wall_ms)
        if log.first_dirty_offset >= plan.end_offset:
            return


def fetches(log, offset=None, end_offset=None, max_bytes=10**6):
    offset = log.log_start_offset if offset is None else offset
    end_offset = log.log_end_offset if end_offset is None else end_offset
    while data := log.read(offset, max_bytes, end_offset=end_offset, at_least_one_batch=True):
        yield offset, data
        offset = offset_after(data)


def all_bytes(log):
    return b"".join(data for _, data in fetches(log))


def all_records(log):
    batches = iter_batches(all_bytes(log))
    return [record for header, data in batches if not header.is_control for record in iter_records(data)]


def committed_records(log, max_bytes=300):
    """What a read_committed consumer sees, by the Java client's method."""
    seen = []
    for offset, data in fetches(log, end_offset=log.last_stable_offset, max_bytes=max_bytes):
        aborted = sorted(log.aborted_transactions(offset, offset_after(data)), key=lambda entry: entry[1])
        aborting = set()
        for header, one in iter_batches(data):
            while aborted and aborted[0][1] <= header.last_offset:
                aborting.add(aborted.pop(0)[0])
            if header.is_control:
                if header.record_count and not read_marker(one).committed:
                    aborting.discard(header.producer_id)
            elif not (header.is_transactional and header.producer_id in aborting):
                seen += [record for record in iter_records(one) if record.offset >= offset]
    return seen


def record_at_time(log, timestamp_ms):
    return run_paced(time_lookup.offset_for_timestamp, log, timestamp_ms)


def newest_record(log):
    return run_paced(time_lookup.offset_of_max_timestamp, log)


def segment_files(log):
    names = log.files.names(log.directory)
    return {name: log.files.read_all(f"{log.directory}/{name}") for name in names if name.endswith(".log")}


def state(log):
    """Everything that a log's batches determine."""
    return {
        "bytes": all_bytes(log),
        "end": log.log_end_offset,
        "epochs": list(log.epochs.starts),
        "producers": {
            producer.producer_id: (producer.epoch, list(producer.batches), producer.transaction_first_offset)
            for producer in log.producers
        },
        "aborted": log.aborted_transactions(0, log.log_end_offset),
        "newest": newest_record(log),
    }


def replayed(data, like):
    """A new replica that has been given these batches."""
    replica = new_log()
    replica.configure(like.config)
    replica.append_as_follower(data, NOW)
    return replica


def write_at_random(log, rng, count=1):
    """Plain, idempotent and transactional batches, markers and changes of leader, all of them legal."""
    for _ in range(count):
        leader_epoch = max(log.latest_epoch, 0) + (rng.random() < 0.1)
        producer_id = rng.choice([-1, 1, 2, 3, 4])
        known = log.producers.get(producer_id)
        epoch = known.epoch if known else 0
        if known and known.transaction_first_offset >= 0 and rng.random() < 0.5:
            end_transaction(log, producer_id, rng.random() < 0.5, epoch + rng.randrange(2), 0, leader_epoch)
            continue
        records = [
            Record(
                index,
                NOW + log.log_end_offset + rng.randrange(-30, 30),
                b"key %d" % rng.randrange(12),
                None if rng.random() < 0.15 else rng.randbytes(rng.randrange(30)),
            )
            for index in range(rng.randint(1, 4))
        ]
        append(
            log,
            *records,
            leader_epoch=leader_epoch,
            producer=producer_id,
            epoch=epoch,
            sequence=known.last_sequence + 1 if known else 0,
            transactional=producer_id >= 2,
            codec=rng.choice([0, 0, 0, 0, 1, 2, 3, 4]),
        )


@contextmanager
def refused(code):
    with pytest.raises(ApiError) as caught:
        yield caught
    assert caught.value.code.name == code
