"""Share groups: sessions, acquiring and acknowledging records, locks, and the dead-letter queue."""

import random

from mqhost.records.batch import iter_batches, iter_records
from tests.interop.judge.cases import scenario
from tests.interop.judge.share_members import (
    ACCEPT,
    CLOSE,
    GAP,
    RECORD_LIMIT,
    REJECT,
    RELEASE,
    RENEW,
    Sharer,
    configure,
    describe_offsets,
    ranges_in,
    start_at,
)
from tests.interop.judge.steps import Producer, batch, delete_records, delete_topics, fetch, fill, move_leader

SEEDS = range(3)
STEPS = 80


def queue_of(s, *sizes, replicas=((1,),), **settings):
    """A topic with batches of these sizes, which the group reads from its start."""
    topic = s.topic(replicas=replicas)
    fill(s, topic, *[batch(s, *[b"x"] * size) for size in sizes])
    if settings:
        configure(s, **settings)
    start_at(s, topic, *[0] * len(replicas), noted=False)
    return topic


@scenario
def a_share_sessions_epochs(s):
    topic = queue_of(s, 2, 2)
    a = Sharer(s, topic)
    for epoch in (0, 1, CLOSE):
        a.acknowledge(share_session_epoch=epoch)
    for wrong in [
        {"share_session_epoch": 1},
        {"share_session_epoch": CLOSE},
        {"group_id": None},
        {"member_id": None},
        {"member_id": "x" * 37},
    ]:
        a.look(**wrong)
    a.look((0, 0, ACCEPT))
    a.fetch(max_records=1)
    a.look(share_session_epoch=5)
    a.acknowledge(share_session_epoch=5)
    a.acknowledge()
    a.fetch(share_session_epoch=0)  # Opening it again releases nothing.
    a.look(topics=[])
    a.fetch((0, 0, ACCEPT), share_session_epoch=CLOSE)
    a.fetch_again()
    a.look(topics=[], forgotten_topics_data=[{"topic_id": topic.id, "partitions": [0]}])
    a.acknowledge(topics=[], share_session_epoch=CLOSE)  # Nor does this, as the partition has left it.
    a.look()


@scenario
def acknowledgements_that_are_refused(s):
    topic = queue_of(s, 4, 4, 4)
    a, b = Sharer(s, topic, "a"), Sharer(s, topic, "b")
    a.fetch(max_records=1)
    b.fetch(max_records=1)
    for wrong in [
        [(2, 1, ACCEPT)],
        [(2, 3, ACCEPT), (0, 1, ACCEPT)],
        [(0, 1, ACCEPT), (1, 2, ACCEPT)],
        [(0, 1)],
        [(0, 2, ACCEPT, ACCEPT)],
        [(0, 0, 5)],
        [(0, 0, RENEW)],
        [(-5, -2, ACCEPT)],
        [(3, 4, ACCEPT)],
        [(0, 8, ACCEPT)],
        [(9, 9, ACCEPT)],
    ]:
        a.acknowledge(*wrong)
    a.fetch((4, 4, ACCEPT))
    a.acknowledge((0, 3, ACCEPT, GAP, REJECT, ACCEPT), (8, 11, ACCEPT))
    a.acknowledge((0, 3, RELEASE))
    a.acknowledge((8, 8, ACCEPT))
    b.acknowledge((2, 7, ACCEPT))
    b.acknowledge((12, 12, ACCEPT))


@scenario
def partitions_that_cannot_be_shared(s):
    topic, unassigned, missing = (
        queue_of(s, 1, replicas=[[1, 2], [2, 1], [2, 3]]),
        s.topic("other"),
        s.no_topic(),
    )
    for number, (asked, partition) in enumerate(
        [(topic, 1), (topic, 2), (topic, 3), (missing, 0), (unassigned, 0)]
    ):
        member = Sharer(s, asked, str(number))
        member.fetch(partition=partition, max_wait_ms=2000)
        member.acknowledge((0, 0, ACCEPT), partition=partition)
        member.fetch((0, 0, ACCEPT), partition=partition, max_wait_ms=2000)
    a = Sharer(s, topic)
    a.fetch(topics=[{"topic_id": topic.id, "partitions": [{"partition_index": i} for i in (0, 1, 3)]}])
    a.look(topics=[])
    delete_topics(s, topic.name, noted=False)
    a.look((0, 0, ACCEPT))


@scenario
def limits_on_a_share_fetch(s):
    topic = queue_of(s, *[10] * 14, share_partition_max_record_locks=100)
    a = Sharer(s, topic)
    a.fetch(max_records=25, batch_size=15)
    a.look(max_records=0)
    a.fetch(max_bytes=1)
    a.fetch(max_records=1, min_bytes=10**6, max_wait_ms=50)
    a.fetch(max_records=1, min_bytes=0)
    a.fetch(batch_size=1)
    a.acknowledge((1, 99, ACCEPT))
    a.look()
    a.acknowledge((0, 0, RELEASE))
    a.fetch()
    a.fetch((0, 0, ACCEPT))


@scenario(once=True)
def exact_limits_and_renewals(s):
    topic = queue_of(s, 5, 5)
    a = Sharer(s, topic)
    for max_records in (2, 2, 3):
        a.fetch(max_records=max_records, batch_size=1, share_acquire_mode=RECORD_LIMIT)
    a.look(share_acquire_mode=2, member_id="b", share_session_epoch=0)
    a.acknowledge((0, 2, RENEW, ACCEPT, RENEW), is_renew_ack=True)
    a.fetch((0, 0, RENEW), is_renew_ack=True)
    a.look((0, 0, RENEW), is_renew_ack=True, min_bytes=0, max_bytes=0, max_records=0)
    configure(s, share_renew_acknowledge_enable="false")
    a.acknowledge((0, 0, RENEW), is_renew_ack=True)


@scenario(once=True)
def a_record_that_keeps_failing(s):
    topic = queue_of(s, 8, 1)
    a = Sharer(s, topic)
    for _ in range(14):
        a.acknowledge(*[(*held, RELEASE) for held in ranges_in(a.fetch(batch_size=1))])
    describe_offsets(s)


@scenario(once=True)
def locks_expire_and_connections_break(s):
    topic = queue_of(s, 2, share_record_lock_duration_ms=1000)
    a, b = Sharer(s, topic, "a"), Sharer(s, topic, "b")
    a.fetch()
    configure(s, share_record_lock_duration_ms=60_000)
    b.fetch()
    a.acknowledge((0, 1, ACCEPT))
    b.leader.close()
    a.fetch_again()


@scenario(once=True)
def where_a_new_share_group_starts(s):
    topic = s.topic()
    fill(s, topic, batch(s, b"old", at=-900_000), batch(s, b"new", at=900_000))
    strategies = ["earliest", "by_duration:PT5000S", "by_duration:PT1S", "latest"]
    for number, strategy in enumerate(strategies):
        configure(s, f"g{number}", share_auto_offset_reset=strategy)
        member = Sharer(s, topic, group=f"g{number}").join()
        member.fetch(max_wait_ms=1500)
        describe_offsets(s, group=f"g{number}")
    fill(s, topic, batch(s, b"later"))
    member.fetch()


@scenario(once=True)
def the_log_start_overtakes_a_share_group(s):
    topic = queue_of(s, 3, 3, 3)
    a = Sharer(s, topic)
    a.fetch(max_records=1)
    a.acknowledge((0, 0, RELEASE))
    delete_records(s, topic, 4, noted=False)
    a.fetch_again()  # Kafka spends a fetch on finding out.
    a.acknowledge((1, 2, ACCEPT), (4, 8, ACCEPT))
    describe_offsets(s)


@scenario
def transactions_under_both_isolation_levels(s):
    topic, producer = queue_of(s, 1, share_isolation_level="read_committed"), Producer(s).init()
    for committed in (False, True):
        producer.write(topic, noted=False)
        fill(s, topic, batch(s))
        producer.end(committed, noted=False)
    producer.write(topic, noted=False)
    a = Sharer(s, topic)
    a.fetch()
    a.acknowledge((1, 1, ACCEPT))
    a.acknowledge((0, 0, ACCEPT), (2, 6, ACCEPT, GAP, ACCEPT, ACCEPT, GAP))
    a.look()
    start_at(s, topic, 0, group="all", noted=False)
    Sharer(s, topic, group="all").fetch()


@scenario(once=True)
def a_share_partitions_leader_moves(s):
    topic = queue_of(s, 3, 3, 3, replicas=[[1, 2]])
    a = Sharer(s, topic)
    a.fetch(batch_size=1)
    a.acknowledge((1, 1, ACCEPT), (4, 5, RELEASE))
    move_leader(s, topic, [2, 1])
    a.fetch((0, 0, ACCEPT))
    b = Sharer(s, topic, leader=2)
    b.fetch(max_records=2)
    b.fetch()
    describe_offsets(s)


@scenario(once=True)
def dead_letters(s):
    name = s.name("letters")
    s.transcript.prefix, prefix = "dlq.", s.transcript.prefix
    letters = s.topic(name, errors_deadletterqueue_group_enable="true")
    s.transcript.prefix = prefix
    settings = {"errors_deadletterqueue_topic_name": letters.name, "share_delivery_count_limit": 2}
    topic = queue_of(s, 3, **settings)
    a = Sharer(s, topic)

    def wait_for_letters(count):
        fetch(
            s, letters, noted=False, wait_for=lambda r: r.responses[0].partitions[0].high_watermark == count
        )

    a.fetch()
    a.acknowledge((0, 2, REJECT, REJECT, RELEASE))
    wait_for_letters(2)
    configure(s, errors_deadletterqueue_copy_record_enable="true")
    a.fetch()
    a.acknowledge((2, 2, RELEASE))
    wait_for_letters(3)
    data = fetch(s, letters, noted=False).responses[0].partitions[0].records
    rows = [row for _, each in iter_batches(data) for row in iter_records(each)]
    s.note("letters", sorted(repr((row.headers, row.key, row.value)) for row in rows))
    describe_offsets(
        s, blur=("start_offset",), wait_for=lambda r: r.groups[0].topics[0].partitions[0].lag == 0
    )
    delete_topics(s, letters.name, noted=False)


def members_that_fetch_and_acknowledge(s, seed):
    chance = random.Random(seed)
    sizes = chance.choices([1, 3, 12], k=40)
    topic = queue_of(s, *sizes, share_partition_max_record_locks=100, share_delivery_count_limit=3 + seed % 3)
    held = {Sharer(s, topic, name): [] for name in "abc"}
    for member in held:
        held[member] += ranges_in(member.fetch(max_records=1))
    for _ in range(STEPS):
        member, dice = chance.choice(list(held)), chance.random()
        if dice < 0.45 or not member.session_epoch:
            limits = {"max_records": chance.choice([1, 5, 40]), "batch_size": chance.choice([1, 8, 500])}
            held[member] += ranges_in(member.look(share_acquire_mode=chance.randrange(2), **limits))
        elif dice < 0.85 and held[member]:
            first, last = held[member].pop(chance.randrange(len(held[member])))
            count = chance.choice([1, last - first + 1])
            member.acknowledge((first, last, *chance.choices([ACCEPT, RELEASE, RELEASE, REJECT], k=count)))
        elif dice < 0.9:
            first = chance.randrange(sum(sizes))
            member.acknowledge((first, first + chance.randrange(3), ACCEPT))
        elif dice < 0.95:
            member.session_epoch = 0  # Closing would race: Kafka answers before its release is stored.
        else:
            describe_offsets(s)


for _seed in SEEDS:

    def _walk(s, seed=_seed):
        members_that_fetch_and_acknowledge(s, seed)

    _walk.__name__ = f"members_that_fetch_and_acknowledge_{_seed}"
    scenario(_walk, once=True)
