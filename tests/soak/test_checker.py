"""The checker finds each anomaly, and nothing in what Kafka allows."""

import pytest

from mqhost.records.batch import TRANSACTIONAL_FLAG
from mqhost.records.markers import build_marker
from tests.soak.checker import find_anomalies
from tests.soak.history import Delivery, History, Operation, Read, Send
from tests.soak.replicas import compare_replicas
from tools.wire import batch

P, OUT = ("t", 0), ("out", 0)


def wrote(outcome="ok", client=None, reads=(), key=None, **offsets):
    sends = [Send(P, value, offset, key) for value, offset in offsets.items()]
    return Operation(client or "writer of " + "".join(offsets), outcome, sends, list(reads))


def read(stint=0, **offsets):
    return [Read(P, value, offset, stint) for value, offset in offsets.items()]


def polled(stint=0, **offsets):
    return Operation("reader", "ok", reads=read(stint, **offsets))


def result(value, offset, source):
    return Operation("processor", "ok", [Send(OUT, value, offset, source=source)])


def shared(*deliveries):
    """Of the one record: when each was received and let go, whether accepted, and whether confirmed."""
    held = [Delivery("worker", *read(a=0), at, accepted, until, ok) for at, until, accepted, ok in deliveries]
    return History([wrote(a=0)], read(a=0), shared_topics=("t",), deliveries=held)


ABC = wrote(a=0, b=1, c=5)
ALL = read(a=0, b=1, c=5)
COMPACTED = {"compacted_topics": ("t",)}
PROCESSED = {"processed_topics": ("t",)}

ANOMALOUS = [
    ("share-lost", shared((1, 2, False, True))),
    ("share-two-holders", shared((1, 3, False, True), (2, 4, True, True))),
    ("share-came-back", shared((1, 2, True, True), (3, 4, False, True))),
    ("inconsistent-offsets", History([wrote(a=0), wrote(b=0)], read(a=0, b=0))),
    ("duplicate", History([wrote(a=0)], read(a=0) + read(a=1))),
    ("duplicate", History([wrote(a=0)], read(a=3))),
    ("duplicate", History([wrote(a=1)], read(a=0) + read(a=1), producer_epochs={(P, 0): 4, (P, 1): 4})),
    ("unseen", History([wrote(a=4, b=None)], [], start_offsets={P: 5})),
    ("phantom", History([], read(a=0))),
    ("lost-write", History([ABC], read(a=0, c=5))),
    ("lost-write", History([wrote("unknown", a=0, b=1)], read(b=1))),
    ("lost-write", History([wrote("unknown", a=None), polled(a=0), wrote(b=1)], read(b=1))),
    ("lost-write", History([ABC], read(c=5), start_offsets={P: 1})),
    ("lost-write", History([wrote(a=0, key="x"), wrote(b=1, key="y")], read(b=1), **COMPACTED)),
    ("unseen", History([wrote(a=0, key="x"), wrote("failed", b=1, key="x")], [], **COMPACTED)),
    ("unseen", History([ABC], read(a=0, b=1))),
    ("unseen", History([wrote("unknown", a=0, b=None)], read(a=0))),
    ("G1a", History([wrote("failed", a=0), polled(a=0)])),
    ("G1a", History([wrote("failed", a=None)], read(a=0))),
    ("precommitted-read", History([wrote(a=0, reads=read(a=0))], read(a=0))),
    ("G1c", History([wrote(a=0, reads=read(b=1)), wrote(b=1, reads=read(a=0))], read(a=0, b=1))),
    ("poll-skip", History([ABC, polled(a=0), polled(c=5)], ALL)),
    ("int-poll-skip", History([ABC, polled(a=0, c=5)], ALL)),
    ("nonmonotonic-poll", History([ABC, polled(a=0, b=1), polled(b=1)], ALL)),
    ("int-nonmonotonic-poll", History([ABC, polled(b=1, a=0)], ALL)),
    ("nonmonotonic-send", History([wrote(client="w", b=1), wrote(client="w", a=0)], read(a=0, b=1))),
    ("int-nonmonotonic-send", History([wrote(b=1, a=0)], read(a=0, b=1))),
    ("missing-result", History([wrote(a=0)], read(a=0), **PROCESSED)),
    (
        "repeated-result",
        History(
            [wrote(a=0), result("x", 0, "a"), result("y", 1, "a")],
            [*read(a=0), Read(OUT, "x", 0), Read(OUT, "y", 1)],
            **PROCESSED,
        ),
    ),
]

ALLOWED = {
    "gaps in offsets": History([ABC, polled(a=0, b=1), polled(c=5)], ALL),
    "interleaved transactions": History([wrote(a=0, c=5), wrote(b=1)], ALL),
    "either end of an unknown outcome": History([wrote("unknown", a=None), wrote("unknown", b=1)], read(a=0)),
    "passing over an aborted write": History(
        [wrote(a=0, c=5), wrote("failed", b=1), polled(a=0, c=5)], ALL[::2]
    ),
    "moves at a rebalance": History([ABC, polled(0, a=0), polled(1, c=5), polled(2, a=0)], ALL),
    "a write sent again under a new epoch": History(
        [wrote(a=1)], read(a=0) + read(a=1), producer_epochs={(P, 0): 4, (P, 1): 5}
    ),
    "retention of a write with no offset": History([wrote(a=3, b=None)], [], start_offsets={P: 5}),
    "retention": History([ABC], read(c=5), start_offsets={P: 2}),
    "compaction": History([wrote(a=0, b=1, key="x")], read(b=1), **COMPACTED),
    "one result": History([wrote(a=0), result("x", 0, "a")], [*read(a=0), Read(OUT, "x", 0)], **PROCESSED),
}


@pytest.mark.parametrize(("kind", "history"), ANOMALOUS, ids=[kind for kind, _ in ANOMALOUS])
def test_each_anomaly_is_found_under_its_own_name(kind, history):
    assert {anomaly.kind for anomaly in find_anomalies(history)} == {kind}


@pytest.mark.parametrize("name", ALLOWED)
def test_what_kafka_allows_is_no_anomaly(name):
    assert find_anomalies(ALLOWED[name]) == []


def at(offset, value, **header):
    return batch((b"key", value), timestamp_ms=1, base_offset=offset, **header)


ABORTED = at(1, b"b", attributes=TRANSACTIONAL_FLAG, producer_id=7, producer_epoch=0)
ABORT_MARKER = (2).to_bytes(8) + build_marker(7, 0, False, 0, 1)[8:]


@pytest.mark.parametrize(
    ("first", "second", "compacted", "is_equal"),
    [
        (at(0, b"a") + at(1, b"b"), at(0, b"a") + at(1, b"b"), False, True),
        (at(0, b"a") + at(1, b"b"), at(0, b"a"), False, False),
        (at(0, b"a") + at(1, b"b"), at(0, b"x") + at(1, b"b"), False, False),
        (at(0, b"a") + at(1, b"b"), at(1, b"b"), False, False),
        (at(0, b"a") + at(1, b"b"), at(1, b"b"), True, True),
        (at(0, b"a") + at(1, b"b"), at(1, b"x"), True, False),
        (at(0, b"a") + ABORTED + ABORT_MARKER, at(0, b"a") + ABORT_MARKER, True, True),
        (at(0, b"a") + ABORTED + ABORT_MARKER, ABORTED + ABORT_MARKER, True, False),
    ],
    ids=["same", "short", "diverged", "hole", "compacted", "other value", "abort cleaned", "abort displaced"],
)
def test_replicas_are_equal_but_for_cleaning(tmp_path, first, second, compacted, is_equal):
    directories = [tmp_path / "broker-1" / "t-0", tmp_path / "broker-2" / "t-0"]
    for directory, batches in zip(directories, (first, second), strict=True):
        directory.mkdir(parents=True)
        (directory / f"{0:020}.log").write_bytes(batches)
    assert (list(compare_replicas("t-0", directories, compacted=compacted)) == []) == is_equal
