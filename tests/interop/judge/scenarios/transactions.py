"""Transactions: in the older form at the oldest versions, and in that of KIP-890 at the newest."""

from tests.interop.judge.cases import scenario
from tests.interop.judge.members import ClassicMember, Consumer
from tests.interop.judge.steps import (
    LATEST,
    MAX_TIMESTAMP,
    READ_COMMITTED,
    Producer,
    batch,
    commit,
    delete_topics,
    describe_producers,
    fetch,
    fetch_offsets,
    fill,
    list_offsets,
    move_leader,
    offsets,
    produce,
    wanted,
)

COMMIT, ABORT = True, False


def read_committed(s, topic, offset=0, **arguments):
    fetch(s, topic, offset, isolation_level=READ_COMMITTED, **arguments)


def list_transactions(s, producer, **arguments):
    s.ask("ListTransactions", to=producer.to, **arguments)


def begun(s, topic):
    producer = Producer(s).init()
    producer.write(topic)
    return producer


@scenario
def producer_ids_without_transactions(s):
    first = s.ask("InitProducerId", transactional_id=None)
    s.ask("InitProducerId", transactional_id=None, producer_id=first.producer_id, producer_epoch=0)
    s.ask("InitProducerId", transactional_id=None, producer_id=first.producer_id)
    s.ask("InitProducerId", transactional_id="")


@scenario
def timeouts_out_of_bounds(s):
    producer = Producer(s)
    for timeout_ms in (0, -1, 900_001, 900_000):
        producer.init(transaction_timeout_ms=timeout_ms)
        producer.describe()


@scenario(once=True)
def initialising_with_a_known_epoch(s):
    producer = Producer(s).init().init()
    for epoch in (1, 1, 0, 9):
        producer.init(producer_id=producer.id, producer_epoch=epoch)
    producer.init(producer_id=producer.id, producer_epoch=0, version=3)
    producer.init(producer_id=producer.id + 10**6, producer_epoch=2)
    producer.init(producer_epoch=2)
    Producer(s, "unknown").init(producer_id=producer.id, producer_epoch=2)


@scenario
def a_commit(s):
    topic = s.topic(replicas=[[1, 2, 3]])
    producer = begun(s, topic)
    fill(s, topic, batch(s, at=50))
    for _ in range(2):
        producer.describe()
        describe_producers(s, topic)
        list_transactions(s, producer)
        read_committed(s, topic)
        read_committed(s, topic, 1)
        fetch(s, topic)
        for timestamp in (LATEST, s.time(50), MAX_TIMESTAMP):
            list_offsets(s, topic, timestamp, isolation_level=READ_COMMITTED)
        producer.end(COMMIT)


@scenario
def an_abort(s):
    topic = s.topic()
    producer = begun(s, topic)
    producer.end(ABORT)
    producer.describe()
    producer.write(topic)
    producer.end(COMMIT)
    for offset in range(3):
        read_committed(s, topic, offset)
    fetch(s, topic)


@scenario
def interleaved_transactions(s):
    topic = s.topic()
    first, second = Producer(s, "first").init(), Producer(s, "second").init()
    for producer in (first, second, first):
        producer.write(topic)
    second.end(ABORT)
    read_committed(s, topic)
    first.end(ABORT)
    for offset in range(5):
        read_committed(s, topic, offset)
    read_committed(s, topic, max_bytes=1)


@scenario
def a_marker_wakes_a_parked_fetch(s):
    topic = s.topic()
    producer = begun(s, topic)
    fields = {"isolation_level": READ_COMMITTED, "min_bytes": 1, "max_wait_ms": 60_000}
    parked = s.send("Fetch", s.connect(), topics=[wanted(topic, 0)], **fields)
    producer.end(COMMIT)
    s.receive(parked)


@scenario
def ending_a_transaction_that_never_began(s):
    producer = Producer(s).init()
    for outcome in (COMMIT, ABORT, ABORT, COMMIT):
        producer.end(outcome)
        producer.describe()


@scenario
def ending_a_transaction_twice(s):
    topic = s.topic()
    for outcome in (COMMIT, ABORT):
        producer = begun(s, topic)
        epoch = producer.epoch
        producer.end(outcome)
        producer.end(outcome, producer_epoch=epoch)
        producer.end(not outcome, producer_epoch=epoch)
        producer.end(not outcome)


@scenario
def wrong_ids_and_epochs(s):
    topic = s.topic()
    producer = Producer(s).init().init().init()
    producer.write(topic)
    for wrong in [
        {"producer_id": producer.id + 10**6},
        {"producer_epoch": 0},
        {"producer_epoch": 1},
        {"producer_epoch": 9},
        {"transactional_id": ""},
        {"to": s.other_than(producer.to)},
    ]:
        producer.add(topic, **wrong)
        producer.ask("AddOffsetsToTxn", group_id=s.name("group"), **wrong)
        producer.ask("EndTxn", committed=COMMIT, **wrong)
    producer.init(to=s.other_than(producer.to))
    producer.describe(to=s.other_than(producer.to))


@scenario
def an_id_that_was_never_initialised(s):
    topic, producer = s.topic(), Producer(s)
    producer.id, producer.epoch = 10**9, 0
    producer.write(topic)
    producer.commit_offsets(s.name("group"), offsets(topic, 1))
    producer.end(ABORT)
    producer.describe(transactional_ids=[producer.name, ""])


@scenario
def a_successor_fences_and_aborts(s):
    topic = s.topic()
    zombie = begun(s, topic)
    successor = Producer(s).init()
    zombie.write(topic)
    zombie.commit_offsets(s.name("group"), offsets(topic, 1))
    zombie.end(COMMIT)
    zombie.end(ABORT)
    successor.write(topic)
    successor.end(COMMIT)
    read_committed(s, topic)


@scenario(once=True)
def fencing_at_every_version(s):
    topic, zombie = s.topic(), Producer(s).init()
    Producer(s).init().init()
    for version in range(4):
        zombie.add(topic, version=version)
    for version in s.versions["AddOffsetsToTxn"]:
        zombie.ask("AddOffsetsToTxn", group_id=s.name("group"), version=version)
    for version in s.versions["EndTxn"]:
        zombie.ask("EndTxn", version=version)
    for version in s.versions["Produce"]:
        produce(s, topic, zombie.batch(), transactional_id=zombie.name, version=version)
    for version in s.versions["TxnOffsetCommit"]:
        fields = {"group_id": s.name("group"), "topics": [offsets(topic, 1)]}
        zombie.ask("TxnOffsetCommit", to=s.coordinator(s.name("group")), version=version, **fields)


@scenario
def a_transaction_times_out(s):
    topic = s.topic()
    producer = Producer(s).init(transaction_timeout_ms=1000)
    producer.write(topic)
    producer.wait_while("Ongoing")
    producer.wait_while("Prepare")
    producer.describe()
    read_committed(s, topic)
    producer.end(COMMIT)
    producer.write(topic)
    producer.init(producer_id=producer.id, producer_epoch=producer.epoch)


@scenario
def adding_partitions_is_all_or_nothing(s):
    topic, producer = s.topic(), Producer(s).init()
    producer.add(topic, [0, 1])
    producer.add(s.no_topic())
    producer.describe()
    producer.add(topic)
    producer.add(topic)
    producer.add(s.existing_topic("__transaction_state"))
    producer.describe()


@scenario(once=True)
def verifying_partitions_as_a_broker_does(s):
    topic, producer = s.topic(replicas=[[1], [1]]), Producer(s).init()
    own = {"transactional_id": producer.name, "producer_id": producer.id, "producer_epoch": producer.epoch}
    for partitions, verify_only in [([0], True), ([0], False), ([0, 1], True), ([2], True), ([1, 2], False)]:
        asked = own | {"verify_only": verify_only, "topics": [{"name": topic.name, "partitions": partitions}]}
        s.ask("AddPartitionsToTxn", to=producer.to, transactions=[asked])


@scenario(once=True)
def writing_to_a_partition_that_was_not_added(s):
    topic, producer = s.topic(), Producer(s).init()
    for version in (3, 10, 11, 12):
        produce(s, topic, producer.batch(), transactional_id=producer.name, version=version)
    producer.describe()


@scenario
def a_write_that_arrives_after_the_end(s):
    topic = s.topic()
    producer = begun(s, topic)
    retry, late = producer.batch(b"value"), producer.batch(base_sequence=1)
    produce(s, topic, retry, transactional_id=producer.name)
    producer.end(ABORT)
    produce(s, topic, late, transactional_id=producer.name)
    produce(s, topic, retry, transactional_id=producer.name)
    list_offsets(s, topic, LATEST, isolation_level=READ_COMMITTED)


@scenario
def batches_that_do_not_match_their_transaction(s):
    topic, other = s.topic(), s.topic("other")
    producer = begun(s, topic)
    plain = batch(s, producer_id=producer.id, producer_epoch=producer.epoch, base_sequence=1)
    produce(s, topic, plain)
    produce(s, topic, producer.batch(base_sequence=1))
    produce(s, topic, producer.batch(base_sequence=5), transactional_id=producer.name)
    produce(s, topic, batch(s), transactional_id=producer.name)
    produce(s, topic, producer.batch(producer_id=-1), transactional_id=producer.name)
    producer.add(other)
    produce(s, other, producer.batch(base_sequence=5), transactional_id=producer.name)


@scenario
def a_transaction_outlives_a_leader_and_a_topic(s):
    topic, doomed = s.topic(replicas=[[1, 2]]), s.topic("doomed")
    producer = begun(s, topic)
    producer.write(doomed)
    move_leader(s, topic, [2, 1])
    delete_topics(s, doomed.name)
    producer.write(topic, to=2)
    producer.end(ABORT)
    read_committed(s, topic, to=2)


@scenario
def offsets_within_a_transaction(s):
    topic, group, producer = s.topic(replicas=[[1], [1]]), s.name("group"), Producer(s).init()
    for offset, outcome in [(5, COMMIT), (9, ABORT)]:
        producer.commit_offsets(
            group, offsets(topic, offset, committed_leader_epoch=2, committed_metadata="m")
        )
        fetch_offsets(s, group, topic, [0, 1])
        fetch_offsets(s, group, topic, [0, 1], require_stable=True, version=7)
        fetch_offsets(s, group, None, require_stable=True, version=7)
        producer.end(outcome)
        fetch_offsets(s, group, topic)


@scenario
def a_later_plain_commit_beats_a_transactional_one(s):
    topic, group, producer = s.topic(), s.name("group"), Producer(s).init()
    producer.commit_offsets(group, offsets(topic, 5))
    commit(s, group, offsets(topic, 3))
    producer.end(COMMIT)
    fetch_offsets(s, group, topic)


@scenario
def transactional_offsets_that_are_refused(s):
    topic, group, producer = s.topic(), s.name("group"), Producer(s).init()
    producer.ask("TxnOffsetCommit", to=s.coordinator(group), group_id=group, topics=[offsets(topic, 1)])
    producer.commit_offsets(group, offsets(s.no_topic(), 1), offsets(topic, 1, partition=1))
    producer.commit_offsets(group, offsets(topic, 1, committed_metadata="x" * 5000))
    producer.commit_offsets(group, offsets(topic, 1), to=s.other_than(s.coordinator(group)))


@scenario(once=True)
def transactional_offsets_of_group_members(s):
    topic, producer = s.topic(), Producer(s).init()
    classic, consumer = ClassicMember(s, instance="one").settle(), Consumer(s, group="new")
    consumer.join(topic)
    for group, member_id, epoch in [
        (classic.group, classic.id, classic.generation),
        (consumer.group, consumer.id, consumer.epoch),
        (s.name("missing"), "stranger", 1),
    ]:
        own = {"member_id": member_id, "generation_id_or_member_epoch": epoch}
        for claim in [
            own,
            own | {"generation_id_or_member_epoch": epoch + 1},
            own | {"member_id": "stranger"},
            own | {"member_id": "stranger", "group_instance_id": "one"},
            {},
        ]:
            for version in (5, s.version("TxnOffsetCommit")):
                producer.commit_offsets(group, offsets(topic, 1), version=version, **claim)


@scenario
def listing_transactions(s):
    producer = begun(s, s.topic())
    for filters in [
        {"state_filters": ["Ongoing", "nonsense", "ongoing"]},
        {"state_filters": ["Empty"]},
        {"state_filters": ["nonsense"]},
        {"producer_id_filters": [producer.id]},
        {"producer_id_filters": [producer.id + 10**6]},
        {"duration_filter": 10**7},
        {"transactional_id_pattern": ".*trans.*"},
        {"transactional_id_pattern": "trans"},
        {"transactional_id_pattern": ""},
        {"transactional_id_pattern": "("},
    ]:
        list_transactions(s, producer, **filters)


@scenario
def an_administrator_aborts_a_transaction(s):
    topic = s.topic(replicas=[[1, 2]])
    producer = Producer(s).init().init()
    producer.write(topic)

    def write_marker(name=topic.name, to=1, **fields):
        marker = {"producer_id": producer.id, "producer_epoch": producer.epoch, "coordinator_epoch": 500}
        topics = [{"name": name, "partition_indexes": [0]}]
        s.ask("WriteTxnMarkers", to=to, markers=[marker | {"topics": topics} | fields])

    write_marker(s.name("missing"))
    write_marker(to=2)
    write_marker(to=3)
    write_marker(producer_epoch=0)
    write_marker(transaction_version=2)
    write_marker()
    write_marker(coordinator_epoch=499)
    s.ask("WriteTxnMarkers", markers=[])
    read_committed(s, topic)
    describe_producers(s, topic)
