import pytest

from mqhost.records.batch import read_header
from tests.support.logs import (
    NOW,
    append,
    batch,
    close,
    committed_records,
    end_transaction,
    new_log,
    refused,
    reopen,
)


@pytest.mark.parametrize("restart", ["never", "cleanly", "after a crash"])
def test_a_retry_of_one_of_the_last_five_batches_gets_its_first_offsets(restart):
    log = new_log()
    for sequence in range(0, 12, 2):
        append(log, b"a", b"b", producer=1, sequence=sequence)
    if restart == "cleanly":
        close(log)
    if restart != "never":
        log = reopen(log)
    assert append(log, b"a", b"b", producer=1, sequence=2) == (2, 3, NOW, True)
    for sequence, count in [(0, 2), (10, 1), (11, 2), (13, 1)]:
        with refused("OUT_OF_ORDER_SEQUENCE_NUMBER"):
            append(log, *[b"a"] * count, producer=1, sequence=sequence)
    assert log.log_end_offset == 12


def test_a_retry_of_a_truncated_batch_is_written_again():
    log = new_log()
    append(log, b"a", producer=1)
    append(log, b"b", producer=1, sequence=1)
    log.truncate_to(1)
    assert append(log, b"b", producer=1, sequence=1) == (1, 1, -1, False)


def test_sequences_wrap_inside_a_batch():
    log = new_log()
    append(log, b"a", b"b", b"c", producer=1, sequence=2**31 - 2)
    assert append(log, b"a", b"b", b"c", producer=1, sequence=2**31 - 2).duplicate
    assert append(log, b"d", producer=1, sequence=1).base_offset == 3


def test_a_new_epoch_starts_at_zero_and_fences_the_old():
    log = new_log()
    append(log, b"a", producer=1, sequence=40)
    with refused("OUT_OF_ORDER_SEQUENCE_NUMBER"):
        append(log, b"b", producer=1, epoch=1, sequence=41)
    append(log, b"b", producer=1, epoch=1)
    with refused("INVALID_PRODUCER_EPOCH"):
        append(log, b"a", producer=1, sequence=40)


def test_a_transactions_first_batch_cannot_be_overtaken():
    log = new_log()
    with refused("OUT_OF_ORDER_SEQUENCE_NUMBER"):
        append(log, b"a", producer=1, sequence=3, transactional=True, transaction_version=2)
    for sequence in (3, 4):
        log.producers.begin_verification(read_header(batch(b"a", producer=1, sequence=sequence)), NOW)
    with refused("OUT_OF_ORDER_SEQUENCE_NUMBER"):
        append(log, b"b", producer=1, sequence=4, transactional=True)
    for sequence in (3, 4):
        append(log, b"a", producer=1, sequence=sequence, transactional=True)


def test_a_transaction_holds_the_stable_offset_until_its_marker_is_committed():
    log = new_log()
    append(log, b"plain")
    append(log, b"aborted", producer=1, transactional=True)
    append(log, b"committed", producer=2, transactional=True)
    with refused("INVALID_TXN_STATE"):
        append(log, b"outside", producer=1, sequence=1)
    assert log.producers.has_open_transaction(1, 0) and not log.producers.has_open_transaction(1, 1)
    end_transaction(log, 1, committed=False)
    end_transaction(log, 2, committed=True)
    assert log.producers.last_marker_offset(1) == 3
    stable_offsets = []
    for offset in range(6):
        log.set_high_watermark(offset)
        stable_offsets.append(log.last_stable_offset)
    assert stable_offsets == [0, 1, 1, 1, 2, 5]
    assert [record.value for record in committed_records(log)] == [b"plain", b"committed"]
    assert [log.aborted_transactions(*span) for span in [(0, 1), (2, 3), (4, 5)]] == [[], [(1, 1)], []]


def test_truncating_a_marker_opens_its_transaction_again():
    log = new_log()
    append(log, b"a", producer=1, transactional=True)
    log.set_high_watermark(1)
    end_transaction(log, 1, committed=False)
    log.truncate_to(1)
    assert (log.last_stable_offset, log.aborted_transactions(0, 1)) == (0, [])


def test_stale_markers_are_refused_and_repeated_ones_are_harmless():
    log = new_log()
    append(log, b"a", producer=1, transactional=True)
    for _ in range(2):
        end_transaction(log, 1, True, epoch=1, coordinator_epoch=5, version=2)
    with refused("TRANSACTION_COORDINATOR_FENCED"):
        end_transaction(log, 1, True, epoch=1, coordinator_epoch=4, version=2)
    append(log, b"b", producer=1, epoch=1, transactional=True)
    with refused("INVALID_PRODUCER_EPOCH"):
        end_transaction(log, 1, True, epoch=1, coordinator_epoch=5, version=2)
    with refused("INVALID_PRODUCER_EPOCH"):
        end_transaction(log, 1, True, epoch=0, coordinator_epoch=5)


def test_only_producers_outside_a_transaction_expire():
    log = new_log()
    append(log, b"a", producer=1)
    append(log, b"b", producer=2, transactional=True)
    append(log, b"c", producer=3, at=NOW + 1)
    log.producers.expire(NOW, NOW, grace_ms=0)
    assert [producer.producer_id for producer in log.producers] == [2, 3]
