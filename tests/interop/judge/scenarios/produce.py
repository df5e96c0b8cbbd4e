"""Produce: what a batch must be, and idempotence."""

from mqhost.records.batch import (
    ATTRIBUTES_POSITION,
    CONTROL_FLAG,
    DELETE_HORIZON_FLAG,
    HEADER_BYTES,
    LOG_APPEND_TIME_FLAG,
    LOG_OVERHEAD_BYTES,
    assemble_batch,
    read_header,
    seal,
)
from mqhost.records.compression import Codec
from mqhost.records.record import Record
from tests.interop.judge.cases import scenario
from tests.interop.judge.session import Topic
from tests.interop.judge.steps import (
    LATEST,
    MAX_TIMESTAMP,
    batch,
    delete_records,
    delete_topics,
    describe_producers,
    fetch,
    list_offsets,
    move_leader,
    produce,
)

HOUR_MS = 3_600_000
PLAIN_AND_COMPRESSED = (Codec.NONE, Codec.GZIP)


def with_body(whole, body):
    """A batch's header over other bytes, as they are, with the right length and checksum."""
    changed = bytearray(whole[:HEADER_BYTES] + body)
    changed[8:12] = (len(changed) - LOG_OVERHEAD_BYTES).to_bytes(4)
    seal(changed)
    return bytes(changed)


def idempotent(s, topic):
    """A function that writes `count` records from a new producer."""
    producer_id = s.ask("InitProducerId", transactional_id=None).producer_id

    def write(sequence, count=1, epoch=0, **arguments):
        header = {"producer_id": producer_id, "producer_epoch": epoch, "base_sequence": sequence}
        produce(s, topic, batch(s, *[b"value"] * count, **header), **arguments)

    return write


@scenario(once=True)
def every_version(s):
    topic = s.topic(replicas=[[1, 2, 3]])
    for version in s.versions["Produce"]:
        produce(s, topic, batch(s), version=version)
        produce(s, topic, batch(s), version=version, to=2)
        produce(s, topic, batch(s, codec=Codec.ZSTD), version=version)
        produce(s, s.no_topic(), batch(s), version=version)


@scenario
def keys_values_and_headers_come_back_as_they_went(s):
    topic = s.topic()
    headed = Record(3, s.time(5), b"key", b"value", [("a", b"1"), ("a", None), ("", b""), ("é", b"\xff")])
    produce(s, topic, batch(s, (None, None), (b"", b""), (b"key", None), headed))
    fetch(s, topic)


@scenario
def acks(s):
    topic = s.topic()
    for value in (1, -1, 2, -2):
        produce(s, topic, batch(s), acks=value)
    produce(s, s.no_topic(), batch(s), acks=2)


@scenario
def partitions_that_are_not_there(s):
    topic = s.topic()
    produce(s, topic, batch(s), partition=1)
    produce(s, topic, batch(s), partition=-1)
    produce(s, topic, batch(s), to=2)
    produce(s, Topic("bad name!", bytes(16)), batch(s))
    produce(s, Topic("", bytes(16)), batch(s))


@scenario
def internal_topics(s):
    for name in ("__consumer_offsets", "__transaction_state"):
        produce(s, s.existing_topic(name), batch(s, (b"key", b"value")))


@scenario
def each_partition_has_its_own_outcome(s):
    topic, missing = s.topic(replicas=[[1], [1], [2], [1]]), s.no_topic()
    contents = [batch(s), batch(s)[:-1] + b"!", batch(s), batch(s, b"a", b"b"), batch(s)]
    data = [{"index": index, "records": content} for index, content in enumerate(contents)]
    topics = [{"name": t.name, "topic_id": t.id, "partition_data": data} for t in (topic, missing)]
    s.ask("Produce", acks=-1, timeout_ms=15_000, topic_data=topics)


@scenario
def a_request_with_nothing_in_it(s):
    topic = s.topic()
    s.ask("Produce", acks=-1, timeout_ms=15_000)
    s.ask("Produce", acks=1, timeout_ms=15_000, topic_data=[{"name": topic.name, "topic_id": topic.id}])


@scenario
def a_partition_named_twice(s):
    topic = s.topic()
    data = [{"index": 0, "records": batch(s, value)} for value in (b"first", b"second")]
    topics = [{"name": topic.name, "topic_id": topic.id, "partition_data": data}]
    s.ask("Produce", acks=-1, timeout_ms=15_000, topic_data=topics)
    fetch(s, topic)


@scenario
def no_records(s):
    topic = s.topic()
    produce(s, topic, b"")
    produce(s, topic, with_body(batch(s, record_count=0, last_offset_delta=-1), b""))


@scenario
def more_than_one_batch(s):
    topic = s.topic()
    produce(s, topic, batch(s) + batch(s))
    produce(s, topic, batch(s) + batch(s)[:30])
    produce(s, topic, batch(s) + b"tail")
    produce(s, topic, batch(s) + bytes(40))
    fetch(s, topic)


@scenario
def a_batch_that_is_cut_short(s):
    topic, whole = s.topic(), batch(s)
    for size in (5, 12, 17, 40, 61, len(whole) - 1):
        produce(s, topic, whole[:size])
    for length in (-1, 0, 13, 14, 30, 48):
        produce(s, topic, (whole[:8] + length.to_bytes(4, signed=True) + whole[12:])[: max(12 + length, 20)])


@scenario
def a_wrong_checksum(s):
    topic = s.topic()
    produce(s, topic, batch(s)[:-2] + b"X\0")
    list_offsets(s, topic, LATEST)


@scenario
def other_magic_numbers(s):
    topic = s.topic()
    for magic in (0, 1, 3, -1):
        produce(s, topic, batch(s, magic=magic))


@scenario
def a_header_that_miscounts(s):
    topic = s.topic()
    for codec in PLAIN_AND_COMPRESSED:
        for count, last in [(1, 1), (2, 0), (3, 2), (1, 0), (-1, 1), (0, 1)]:
            produce(s, topic, batch(s, b"a", b"b", codec=codec, record_count=count, last_offset_delta=last))
    fetch(s, topic)


@scenario
def offsets_chosen_by_the_client(s):
    topic, recompressing = s.topic(), s.topic("recompressing", compression_type="lz4")
    produce(s, topic, batch(s, base_offset=5))
    produce(s, topic, batch(s, leader_epoch=9))
    for codec in PLAIN_AND_COMPRESSED:
        for deltas in [(0, 2), (1, 0), (0, 0)]:
            misnumbered = batch(s, *[Record(delta, s.time(), None, b"v") for delta in deltas], codec=codec)
            produce(s, topic, misnumbered)
            produce(s, recompressing, misnumbered)
    fetch(s, topic)
    fetch(s, recompressing)


@scenario
def flags_that_are_the_brokers_to_set(s):
    topic = s.topic()
    for codec in PLAIN_AND_COMPRESSED:
        for flag in (CONTROL_FLAG, LOG_APPEND_TIME_FLAG, DELETE_HORIZON_FLAG, 0x100):
            produce(s, topic, batch(s, attributes=flag, codec=codec))
    fetch(s, topic)


@scenario
def malformed_records(s):
    topic, whole = s.topic(), batch(s, (b"key", b"value"))
    body = whole[HEADER_BYTES:]
    for broken in [
        body[:-1],
        body + b"\0",
        b"\x01" + body[1:],  # a negative length
        body[:4] + b"\x7e" + body[5:],  # a key longer than its record
        body[:-1] + b"\x01",  # a negative count of headers
        body[:-1] + b"\x02",  # a header that is not there
        b"\xff" * len(body),
    ]:
        produce(s, topic, with_body(whole, broken))
        produce(s, topic, bytes(assemble_batch(read_header(whole)._replace(attributes=1), broken)))
    list_offsets(s, topic, LATEST)


@scenario(once=True)
def lengths_below_minus_one(s):
    whole = batch(s, (None, None))
    for position in (4, 5):  # The lengths of the key and the value.
        body = bytearray(whole[HEADER_BYTES:])
        body[position] = 3  # -2, as a varint.
        produce(s, s.topic(f"topic-{position}"), with_body(whole, body))


@scenario
def every_codec(s):
    topic = s.topic()
    for codec in Codec:
        produce(s, topic, batch(s, b"a" * 100, b"b" * 100, codec=codec))
    for offset in range(0, 10, 2):
        fetch(s, topic, offset, max_bytes=1)


@scenario
def bytes_that_are_not_of_their_codec(s):
    topic = s.topic()
    for codec in (1, 2, 3, 4, 5, 7):
        whole = bytearray(batch(s))
        whole[ATTRIBUTES_POSITION + 1] = codec
        produce(s, topic, with_body(bytes(whole), b"not compressed at all"))
    list_offsets(s, topic, LATEST)


@scenario
def a_topic_with_its_own_compression(s):
    for name in ("uncompressed", "gzip", "snappy", "lz4", "zstd"):
        topic = s.topic(name, compression_type=name)
        rows = [Record(0, s.time(9), b"k", b"v", [("h", b"1")]), Record(1, s.time(2), None, b"w")]
        for codec in (Codec.NONE, Codec.LZ4):
            produce(s, topic, batch(s, *rows, codec=codec))
        fetch(s, topic)


@scenario
def the_size_limit_counts_the_whole_compressed_batch(s):
    limit = len(batch(s, b"x" * 200))
    topic = s.topic(max_message_bytes=limit)
    produce(s, topic, batch(s, b"x" * 200))
    produce(s, topic, batch(s, b"x" * 201))
    produce(s, topic, batch(s, b"x" * 5000, codec=Codec.GZIP))
    inflating = s.topic("inflating", max_message_bytes=limit, compression_type="uncompressed")
    produce(s, inflating, batch(s, b"x" * 5000, codec=Codec.GZIP))


@scenario(once=True)
def a_batch_larger_than_a_segment(s):
    topic = s.topic(segment_bytes=2**20, max_message_bytes=2**21)
    produce(s, topic, batch(s, bytes(2**20)))
    produce(s, s.topic("default"), batch(s, bytes(2**20)))


@scenario(once=True)
def a_batch_that_inflates_past_the_topics_limit(s):
    topic = s.topic(max_decompressed_message_bytes=1000)
    for values in ([bytes(900)], [bytes(2000)], [bytes(900)] * 3):
        for codec in PLAIN_AND_COMPRESSED:
            produce(s, topic, batch(s, *values, codec=codec))


@scenario
def a_compacted_topic_needs_keys(s):
    topic = s.topic(cleanup_policy="compact")
    for codec in PLAIN_AND_COMPRESSED:
        produce(s, topic, batch(s, (b"k", b"v"), (None, b"v"), (b"", None), (None, None), codec=codec))
        produce(s, topic, batch(s, (b"", None), codec=codec))


@scenario
def timestamps_out_of_bounds(s):
    topic = s.topic(message_timestamp_before_max_ms=10 * HOUR_MS, cleanup_policy="compact,delete")
    for codec in PLAIN_AND_COMPRESSED:
        for times in [(0, 9 * HOUR_MS), (-20 * HOUR_MS, 0, -30 * HOUR_MS)]:
            rows = [Record(index, s.time(at), b"k", b"v") for index, at in enumerate(times)]
            produce(s, topic, batch(s, *rows, codec=codec))
        keyless_and_late = [Record(0, s.time(), None, b"v"), Record(1, s.time(9 * HOUR_MS), b"k", b"v")]
        produce(s, topic, batch(s, *keyless_and_late, codec=codec))


@scenario
def missing_and_negative_timestamps(s):
    topic = s.topic(retention_ms=-1)
    for timestamp in (-1, -5, 0):
        produce(s, topic, batch(s, Record(0, timestamp, None, b"v")))
        list_offsets(s, topic, MAX_TIMESTAMP)
    fetch(s, topic)


@scenario
def the_highest_timestamp_is_not_taken_on_trust(s):
    topic = s.topic()
    rows = [Record(index, s.time(at), None, b"v") for index, at in enumerate((5, 9, 1))]
    for codec in PLAIN_AND_COMPRESSED:
        for claimed in (s.time(2), s.time(50), -1):
            produce(s, topic, batch(s, *rows, codec=codec, max_timestamp=claimed))
    fetch(s, topic)


@scenario
def log_append_time(s):
    topic = s.topic(message_timestamp_type="LogAppendTime")
    for codec in PLAIN_AND_COMPRESSED:
        produce(s, topic, batch(s, b"a", b"b", codec=codec))
    produce(s, topic, batch(s, Record(0, 2**50, None, b"far ahead")))
    write = idempotent(s, topic)
    write(0)
    write(0)
    fetch(s, topic)
    list_offsets(s, topic, s.time(100))


@scenario
def retries_of_the_last_five_batches(s):
    topic = s.topic()
    write = idempotent(s, topic)
    for sequence in [0, 2, 4, 6, 8, 10, 10, 2, 0]:
        write(sequence, count=2)
    list_offsets(s, topic, LATEST)
    describe_producers(s, topic)


@scenario
def sequences_with_gaps_and_overlaps(s):
    write = idempotent(s, s.topic())
    for sequence, count in [(0, 3), (4, 1), (2, 2), (0, 2), (1, 2), (-1, 1), (3, 1)]:
        write(sequence, count)


@scenario
def a_new_producer_that_does_not_start_at_zero(s):
    topic = s.topic()
    idempotent(s, topic)(17)
    idempotent(s, topic)(0)
    idempotent(s, topic)(17)
    idempotent(s, topic)(0, epoch=-1)
    describe_producers(s, topic)


@scenario
def producer_epochs(s):
    topic = s.topic()
    write = idempotent(s, topic)
    for sequence, epoch in [(0, 1), (1, 0), (0, 0), (1, 2), (0, 2), (0, 1), (0, 2)]:
        write(sequence, epoch=epoch)
    describe_producers(s, topic)


@scenario
def sequences_wrap(s):
    topic = s.topic()
    produce(s, topic, batch(s))
    write = idempotent(s, topic)
    for sequence, count in [(2**31 - 2, 3), (2**31 - 2, 3), (0, 1), (1, 1)]:
        write(sequence, count)
    describe_producers(s, topic)


@scenario
def a_producer_outlives_its_records_but_not_its_topic(s):
    topic = s.topic()
    write = idempotent(s, topic)
    write(0)
    delete_records(s, topic, -1)
    write(0)
    write(5)
    write(1)
    delete_topics(s, topic.name)
    describe_producers(s, s.topic())


@scenario
def a_new_leader_recognises_a_retry(s):
    topic = s.topic(replicas=[[1, 2, 3]])
    write = idempotent(s, topic)
    write(0, count=2)
    move_leader(s, topic, [2, 1, 3])
    write(0, count=2)
    write(0, count=2, to=2)
    write(2, to=2)
    fetch(s, topic, to=2)


@scenario
def more_copies_required_than_there_are_replicas(s):
    topic = s.topic(replicas=[[1, 2]], min_insync_replicas=3)
    produce(s, topic, batch(s))
    fetch(s, topic)


@scenario
def producers_of_partitions_that_are_elsewhere(s):
    topic = s.topic(replicas=[[1, 2]])
    describe_producers(s, topic, to=2)
    describe_producers(s, topic, to=3)
    describe_producers(s, topic, partition=1)
    describe_producers(s, s.no_topic())
    describe_producers(s, Topic("bad name!", bytes(16)))
