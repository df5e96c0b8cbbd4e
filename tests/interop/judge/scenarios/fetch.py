"""Fetch, its sessions, and the other ways to ask about a log: offsets, epochs and deletion."""

from mqhost.records.compression import Codec
from mqhost.records.record import Record
from tests.interop.judge.cases import scenario
from tests.interop.judge.session import Topic
from tests.interop.judge.steps import (
    EARLIEST,
    LATEST,
    MAX_TIMESTAMP,
    READ_COMMITTED,
    batch,
    delete_records,
    delete_topics,
    fetch,
    fill,
    list_offsets,
    move_leader,
    produce,
    produce_fields,
    wanted,
)

LONG_WAIT = {"min_bytes": 1, "max_wait_ms": 60_000}  # Longer than a session waits for any reply.


def filled(s, suffix="topic", replicas=((1,),), **settings):
    """A topic whose every partition holds offsets 0 to 5 in three batches."""
    topic = s.topic(suffix, replicas, **settings)
    for partition, (leader, *_) in enumerate(replicas):
        batches = [batch(s, b"even", b"odd", at=at) for at in (10, 20, 30)]
        fill(s, topic, *batches, partition=partition, to=leader)
    return topic


def end_of_epoch(s, topic, epoch, partition=0, current_leader_epoch=-1, **arguments):
    asked = {"partition": partition, "leader_epoch": epoch, "current_leader_epoch": current_leader_epoch}
    topics = [{"topic": topic.name, "partitions": [asked]}]
    s.ask("OffsetForLeaderEpoch", topics=topics, **{"replica_id": -1} | arguments)


def three_epochs(s):
    """Epoch 0 holds offsets 0 to 5, epoch 1 nothing, and epoch 2 offset 6."""
    topic = filled(s, replicas=[[1, 2]])
    move_leader(s, topic, [2, 1])
    move_leader(s, topic, [1, 2])
    fill(s, topic, batch(s, at=40))
    return topic


def fetch_session(s, *topics, **arguments):
    """Open a session, and return a function that sends its next request."""
    arguments["to"] = s.connect()
    session_id = s.ask("Fetch", topics=list(topics), session_epoch=0, **arguments).session_id
    epochs = iter(range(1, 100))

    def again(*topics, **fields):
        usual = {"session_id": session_id, "session_epoch": next(epochs), "topics": list(topics)}
        s.ask("Fetch", **usual | arguments | fields)

    return again


@scenario(once=True)
def every_version(s):
    topic, zstd = filled(s, replicas=[[1, 2]]), s.topic("zstd", compression_type="zstd")
    fill(s, zstd, batch(s))
    for version in s.versions["Fetch"]:
        for target, offset in [(topic, 4), (topic, 7), (s.no_topic(), 0), (zstd, 0)]:
            fetch(s, target, offset, version=version)
        fetch(s, topic, to=3, version=version)
        s.ask("Fetch", topics=[wanted(topic, 0, current_leader_epoch=5)], version=version, max_bytes=1)


@scenario
def an_empty_partition(s):
    topic = s.topic()
    fetch(s, topic)
    fetch(s, topic, isolation_level=READ_COMMITTED)
    fetch(s, topic, min_bytes=1, max_wait_ms=30)


@scenario
def offsets_inside_at_and_beyond_the_log(s):
    topic = filled(s)
    for offset in (3, 5, 6, 7, -1, -2):
        fetch(s, topic, offset)
        fetch(s, topic, offset, isolation_level=READ_COMMITTED)


@scenario
def partitions_that_are_not_there(s):
    topic, missing = filled(s), s.no_topic()
    s.ask("Fetch", topics=[wanted(missing, 0, 0), wanted(topic, 4, 0)], **LONG_WAIT)
    s.ask("Fetch", topics=[wanted(topic, 0, partition=-1)], **LONG_WAIT)
    fetch(s, Topic("bad name!", bytes(16)), **LONG_WAIT)


@scenario
def nothing_asked_for(s):
    s.ask("Fetch", **LONG_WAIT)
    s.ask("Fetch", topics=[wanted(s.topic())], **LONG_WAIT)


@scenario
def a_partition_named_twice(s):
    topic = filled(s, replicas=[[1], [1]])
    s.ask("Fetch", topics=[wanted(topic, 4, 4), wanted(topic, 2)])


@scenario
def replies_keep_the_order_of_the_request(s):
    first, second = filled(s, "first", [[1], [1]]), filled(s, "second")
    s.ask("Fetch", topics=[wanted(first, 4, partition=1), wanted(second, 4), wanted(first, 4)])


@scenario
def the_limit_on_a_partition(s):
    topic, size = filled(s), len(batch(s, b"even", b"odd"))
    for limit in (0, 1, size, size + 5, size + 30, 2 * size, -1):
        s.ask("Fetch", topics=[wanted(topic, 0, partition_max_bytes=limit)])


@scenario
def the_limit_on_a_reply(s):
    topic, size = filled(s, replicas=[[1]] * 3), len(batch(s, b"even", b"odd"))
    for limit in (0, 1, size + 20, 2 * size, 3 * size + 20, -1):
        s.ask("Fetch", topics=[wanted(topic, 6, 2, 2)], max_bytes=limit)


@scenario
def only_the_first_partition_with_data_may_exceed_its_limit(s):
    s.ask("Fetch", topics=[wanted(filled(s, replicas=[[1]] * 3), 6, 0, 0, partition_max_bytes=10)])


@scenario
def an_unknown_isolation_level(s):
    topic = filled(s)
    fetch(s, topic, isolation_level=2)
    list_offsets(s, topic, LATEST, isolation_level=2)


@scenario
def a_parked_fetch_wakes_for_enough_bytes(s):
    topic, size = s.topic(replicas=[[1, 2, 3]]), len(batch(s))
    parked = s.send("Fetch", s.connect(), topics=[wanted(topic, 0)], min_bytes=size + 1, max_wait_ms=60_000)
    produce(s, topic, batch(s))
    produce(s, topic, batch(s))
    s.receive(parked)
    fetch(s, topic, min_bytes=10 * size, max_wait_ms=30)


@scenario
def a_parked_fetch_wakes_when_the_leader_moves(s):
    topic = s.topic(replicas=[[1, 2]])
    connection = s.connect()
    fetch(s, topic, to=connection)
    parked = s.send("Fetch", connection, topics=[wanted(topic, 0, current_leader_epoch=0)], **LONG_WAIT)
    move_leader(s, topic, [2, 1])
    s.receive(parked)


@scenario
def a_follower_serves_consumers(s):
    topic = filled(s, replicas=[[1, 2]])

    def knows_all(reply):
        partition = reply.responses[0].partitions[0]
        return partition.error_code not in (0, 78) or partition.high_watermark == 6

    fetch(s, topic, 4, to=2, wait_for=knows_all)
    fetch(s, topic, 7, to=2)
    fetch(s, topic, 4, rack_id="somewhere")


@scenario
def the_clients_idea_of_the_leader_epoch(s):
    topic = three_epochs(s)
    for epoch in (0, 2, 3, -2):
        for broker_id in (1, 3):
            s.ask("Fetch", to=broker_id, topics=[wanted(topic, 6, current_leader_epoch=epoch)])
        for broker_id in (1, 2, 3):
            list_offsets(s, topic, LATEST, current_leader_epoch=epoch, to=broker_id)
            end_of_epoch(s, topic, 0, current_leader_epoch=epoch, to=broker_id)


@scenario(once=True)
def a_consumer_whose_log_has_diverged(s):
    topic = three_epochs(s)
    for offset, epoch in [(6, 0), (7, 0), (6, 1), (7, 2), (9, 2), (6, 3)]:
        s.ask("Fetch", topics=[wanted(topic, offset, last_fetched_epoch=epoch)])
    delete_records(s, topic, 4)
    s.ask("Fetch", topics=[wanted(topic, 2, last_fetched_epoch=0)])


@scenario
def where_each_epoch_ends(s):
    topic = three_epochs(s)
    for epoch in (-1, 0, 1, 2, 3):
        end_of_epoch(s, topic, epoch)
    delete_records(s, topic, 7)
    end_of_epoch(s, topic, 0)
    end_of_epoch(s, topic, 0, partition=1)
    end_of_epoch(s, s.no_topic(), 0)
    end_of_epoch(s, s.topic("empty"), 0)


@scenario
def the_epochs_of_listed_offsets(s):
    topic = three_epochs(s)
    for timestamp in (LATEST, EARLIEST, s.time(20), s.time(35), MAX_TIMESTAMP):
        list_offsets(s, topic, timestamp)


@scenario(once=True)
def a_client_that_claims_to_be_a_replica(s):
    topic = filled(s, replicas=[[1, 2]])
    for replica_id in (3, -2):
        fetch(s, topic, 4, version=12, replica_id=replica_id)
        list_offsets(s, topic, LATEST, replica_id=replica_id)
        list_offsets(s, topic, EARLIEST, replica_id=replica_id, to=2)


@scenario(once=True)
def a_session_sends_only_what_changed(s):
    topic = filled(s, replicas=[[1]] * 3)
    for version in (7, s.version("Fetch")):
        again = fetch_session(s, wanted(topic, 6, 6), version=version)
        again()
        fill(s, topic, batch(s), partition=1)
        again()
        again(wanted(topic, 7, partition=1), wanted(topic, 6, partition=2))
        again(forgotten_topics_data=[{"topic": topic.name, "topic_id": topic.id, "partitions": [1]}])
        fill(s, topic, batch(s), partition=1)
        delete_records(s, topic, version % 5)
        again()


@scenario(once=True)
def a_session_takes_turns_among_its_partitions(s):
    again = fetch_session(s, wanted(filled(s, replicas=[[1]] * 3), 0, 0, 0), max_bytes=1)
    for _ in range(4):
        again()


@scenario(once=True)
def sessions_that_are_unknown_stale_or_closed(s):
    topic = s.topic()
    s.ask("Fetch", topics=[wanted(topic, 0)], session_id=12345, session_epoch=1)
    s.ask("Fetch", topics=[wanted(topic, 0)], session_id=0, session_epoch=1)
    again = fetch_session(s, wanted(topic, 0))
    again(session_epoch=5)
    again(session_epoch=1)
    again(session_epoch=2, version=12)
    again(wanted(topic, 0), session_epoch=-1)
    again(session_epoch=2)
    fetch_session(s)()


@scenario(once=True)
def a_session_that_forgets_everything_ends(s):
    topic = s.topic()
    again = fetch_session(s, wanted(topic, 0))
    again(forgotten_topics_data=[{"topic_id": topic.id, "partitions": [0]}])
    again()


@scenario(once=True)
def a_session_on_another_connection(s):
    fetch_session(s, wanted(s.topic(), 0))(to=s.connect())


@scenario(once=True)
def a_session_outlives_its_topic(s):
    topic = s.topic()
    sessions = [fetch_session(s, wanted(topic, 0), version=version) for version in (12, s.version("Fetch"))]
    delete_topics(s, topic.name)
    for again in sessions:
        again()
    s.topic()
    for again in sessions:
        again()


@scenario(once=True)
def a_parked_session_wakes_for_a_partition_that_it_did_not_name(s):
    topic, connection = s.topic(), s.connect()
    session_id = s.ask("Fetch", to=connection, topics=[wanted(topic, 0)], session_epoch=0).session_id
    parked = s.send("Fetch", connection, session_id=session_id, session_epoch=1, **LONG_WAIT)
    s.ask("Produce", **produce_fields(topic, batch(s)))
    s.receive(parked)


@scenario(once=True)
def special_timestamps_at_every_version(s):
    topic = filled(s)
    for version in s.versions["ListOffsets"]:
        for timestamp in range(-7, 1):
            list_offsets(s, topic, timestamp, version=version)


@scenario
def offsets_of_an_empty_log(s):
    topic = s.topic()
    for timestamp in (LATEST, EARLIEST, MAX_TIMESTAMP, -4, 0, s.time()):
        list_offsets(s, topic, timestamp)


@scenario
def a_time_inside_a_batch_of_unsorted_records(s):
    for codec in (Codec.NONE, Codec.LZ4):
        topic = s.topic(codec.name)
        for times in [(10, 50, 30), (20, 70, 70), (60,)]:
            rows = [Record(index, s.time(at), None, b"v") for index, at in enumerate(times)]
            fill(s, topic, batch(s, *rows, codec=codec))
        for at in (0, 10, 11, 30, 50, 51, 60, 70, 71):
            list_offsets(s, topic, s.time(at))
        list_offsets(s, topic, MAX_TIMESTAMP)


@scenario
def offsets_of_partitions_that_are_elsewhere(s):
    topic = s.topic(replicas=[[1, 2]])
    list_offsets(s, topic, LATEST, to=2)
    list_offsets(s, topic, LATEST, to=3)
    list_offsets(s, topic, LATEST, partition=1)
    list_offsets(s, s.no_topic(), LATEST)
    list_offsets(s, topic, LATEST, topics=[])


@scenario
def offsets_of_a_partition_named_twice(s):
    topic = filled(s, replicas=[[1], [1]])
    partitions = [{"partition_index": index, "timestamp": LATEST} for index in (0, 1, 0)]
    list_offsets(s, topic, LATEST, topics=[{"name": topic.name, "partitions": partitions}])


@scenario
def deleting_records_up_to_the_middle_of_a_batch(s):
    topic = filled(s, replicas=[[1, 2, 3]])
    delete_records(s, topic, 3)
    for offset in (2, 3):
        fetch(s, topic, offset)
    for timestamp in (EARLIEST, s.time(0), s.time(20)):
        list_offsets(s, topic, timestamp)
    produce(s, topic, batch(s))


@scenario
def deleting_records_at_odd_offsets(s):
    topic = filled(s)
    for offset in (7, -2, 0, 4, 2, -1):
        delete_records(s, topic, offset)
    fetch(s, topic, 6)
    for timestamp in (EARLIEST, MAX_TIMESTAMP, s.time(0)):
        list_offsets(s, topic, timestamp)


@scenario
def deleting_records_where_it_cannot_be_done(s):
    topic = s.topic(replicas=[[1, 2]])
    delete_records(s, topic, 0, to=2)
    delete_records(s, topic, 0, to=3)
    delete_records(s, topic, 0, partition=1)
    delete_records(s, s.no_topic(), 0)
    delete_records(s, s.existing_topic("__consumer_offsets"), 0)
    for index, policy in enumerate(("compact", "compact,delete", "")):
        delete_records(s, s.topic(f"policy{index}", cleanup_policy=policy), 0)
