"""Storing quotas, and being throttled by them. Each scenario throttles only client ids of its own."""

import time
from contextlib import contextmanager

from tests.interop.judge.cases import scenario
from tests.interop.judge.session import layout_of
from tests.interop.judge.share_members import start_at
from tests.interop.judge.steps import (
    batch,
    delete_topics,
    fetch,
    fill,
    new_topic,
    produce,
    produce_fields,
)
from tools.wire import make

NAME, DEFAULT, ANY = range(3)
THROTTLE = ["throttle_time_ms"]


def entry(names, **values):
    """A value of None removes the quota."""
    return {
        "entity": [{"entity_type": kind, "entity_name": name} for kind, name in names.items()],
        "ops": [{"key": key, "value": value or 0, "remove": value is None} for key, value in values.items()],
    }


def alter(s, *entries, **arguments):
    return s.ask("AlterClientQuotas", entries=list(entries), **arguments)


def describe(s, *filters, **arguments):
    components = [{"entity_type": kind, "match_type": how, "match": name} for kind, how, name in filters]
    return s.ask("DescribeClientQuotas", components=components, **arguments)


@contextmanager
def quota(s, names, **values):
    s.arrange("AlterClientQuotas", entries=[entry(names, **values)])
    try:
        yield
    finally:
        s.arrange("AlterClientQuotas", entries=[entry(names, **dict.fromkeys(values))])


def note_seconds(s, reply, unit_seconds):
    """The throttle time shrinks while a scenario runs, so compare it in whole units."""
    s.note("throttle time", round(reply.throttle_time_ms / 1000 / unit_seconds))


@scenario
def setting_and_describing_quotas(s):
    user, client = s.name("user /=,%"), s.name("client")
    entities = [
        {"user": user},
        {"user": user, "client-id": client},
        {"user": user, "client-id": None},
        {"user": None, "client-id": client},
        {"client-id": client},
    ]
    values = {"producer_byte_rate": 2**40, "request_percentage": 0.5, "controller_mutation_rate": 1.5}
    alter(s, entry(entities[0], **values), validate_only=True)
    describe(s, ("user", NAME, user))
    alter(
        s,
        *[entry(names, **values) for names in entities],
        entry({"ip": "10.1.2.3"}, connection_creation_rate=5),
    )
    describe(s)
    describe(s, strict=True)
    for strict in (False, True):
        describe(s, ("user", NAME, user), strict=strict)
        describe(s, ("user", DEFAULT, None), strict=strict)
        describe(s, ("client-id", ANY, None), strict=strict)
        describe(s, ("user", ANY, None), ("client-id", DEFAULT, None), strict=strict)
        describe(s, ("ip", ANY, None), strict=strict)
    alter(s, entry(entities[0], producer_byte_rate=None, consumer_byte_rate=7))
    describe(s, ("user", NAME, user), strict=True)
    removals = dict.fromkeys([*values, "consumer_byte_rate", "no_such_key"])
    alter(
        s,
        *[entry(names, **removals) for names in entities],
        entry({"ip": "10.1.2.3"}, connection_creation_rate=None),
    )
    describe(s)


@scenario
def quotas_that_are_refused(s):
    user, address = {"user": s.name("user")}, {"ip": "10.1.2.3"}
    twice = entry(user, producer_byte_rate=1)
    for wrong in (
        entry({}, producer_byte_rate=1),
        entry({"user": ""}, producer_byte_rate=1),
        entry({"group": "a"}, producer_byte_rate=1),
        entry(user | {"group": "a"}, producer_byte_rate=1),
        entry(user | address, connection_creation_rate=1),
        entry({"ip": "not an address"}, connection_creation_rate=1),
        entry(address, producer_byte_rate=1),
        entry(address, connection_creation_rate=2**31),
        entry(address, connection_creation_rate=1.5),
        entry(user, connection_creation_rate=1),
        entry(user, consumer_byte_rate=1, no_such_key=1),
        *[entry(user, producer_byte_rate=value) for value in (0, -1, 1.5, 1e19)],
        entry(user, request_percentage=0),
        twice | {"ops": twice["ops"] * 2},
    ):
        alter(s, wrong, validate_only=True)
    alter(s, entry(user, consumer_byte_rate=1, producer_byte_rate=0))
    describe(s)
    alter(s, twice, entry(user, consumer_byte_rate=2))
    describe(s)
    alter(s, entry(user, producer_byte_rate=None, consumer_byte_rate=None))
    for filters in (
        [("", ANY, None)],
        [("group", ANY, None)],
        [("user", NAME, None)],
        [("user", DEFAULT, "a")],
        [("user", ANY, "a")],
        [("user", 3, None)],
        [("user", ANY, None), ("user", DEFAULT, None)],
        [("user", ANY, None), ("ip", ANY, None)],
    ):
        describe(s, *filters)


@scenario(secured=True)
def quotas_need_permission(s):
    describe(s, user="alice")
    alter(s, entry({"user": "alice"}, producer_byte_rate=1), user="alice")


@scenario
def a_throttled_producer(s):
    topic, client = s.topic(), s.name("client")
    with quota(s, {"client-id": client}, producer_byte_rate=1000):
        connection = s.connect(client_id=client)
        produce(s, topic, batch(s, b"x" * 5000), to=connection)
        produce(s, topic, batch(s, b"x" * 5000))  # Another client.
        note_seconds(s, produce(s, topic, batch(s, b"x" * 205_000), to=connection, blur=THROTTLE), 20)
        # The account is the client id's, and not the connection's.
        note_seconds(s, produce(s, topic, batch(s), to=s.connect(client_id=client), blur=THROTTLE), 20)
        produce(s, s.topic("elsewhere", [[2]]), batch(s), to=s.connect(2, client))


@scenario(once=True)
def a_throttled_connection_is_muted(s):
    topic = s.topic()
    for acks in (1, 0):
        client = s.name(f"client-{acks}")
        with quota(s, {"client-id": client}, producer_byte_rate=10_000):
            connection, started = s.connect(client_id=client), time.monotonic()
            request = make(layout_of("Produce"), **produce_fields(topic, batch(s, b"x" * 107_000), acks=acks))
            connection.send(request, s.version("Produce"), expect_reply=bool(acks))
            if acks:
                s.note("throttle time", round(connection.receive().throttle_time_ms, -2))
            s.ask("Metadata", to=connection, topics=[], noted=False)
            s.note("the next request waited", time.monotonic() - started > 0.69)


@scenario(once=True)
def the_most_specific_quota_wins(s):
    topic, client, large = s.topic(), s.name("client"), batch(s, b"x" * 210_000)
    with quota(s, {"client-id": client}, producer_byte_rate=1000):
        with quota(s, {"user": "ANONYMOUS", "client-id": client}, producer_byte_rate=10**9):
            produce(s, topic, large, to=s.connect(client_id=client))
        with quota(s, {"user": None, "client-id": client}, consumer_byte_rate=10**9):  # Each key by itself.
            note_seconds(s, produce(s, topic, large, to=s.connect(client_id=client), blur=THROTTLE), 20)
    with quota(s, {"client-id": None}, producer_byte_rate=1000):
        for client_id in (s.name("one"), s.name("two"), ""):
            note_seconds(s, produce(s, topic, large, to=s.connect(client_id=client_id), blur=THROTTLE), 20)


@scenario
def a_throttled_consumer(s):
    topic, client = s.topic(), s.name("client")
    fill(s, topic, batch(s, b"x" * 210_000), batch(s))
    with quota(s, {"client-id": client}, consumer_byte_rate=1000):
        for fields in ({}, {"session_epoch": 0}):
            note_seconds(s, fetch(s, topic, to=s.connect(client_id=client), blur=THROTTLE, **fields), 20)
        fetch(s, topic, 1, to=s.connect(client_id=client))  # The bytes that it never got were not counted.


@scenario(once=True)
def a_throttled_fetch_session(s):
    topic, client = s.topic(), s.name("client")
    with quota(s, {"client-id": client}, consumer_byte_rate=1000):
        connection = s.connect(client_id=client)
        session_id = fetch(s, topic, to=connection, session_epoch=0).session_id
        fill(s, topic, batch(s, b"x" * 13_000), batch(s))
        s.ask("Fetch", to=connection, session_id=session_id, session_epoch=1, blur=THROTTLE)
    s.ask("Fetch", to=connection, session_id=session_id, session_epoch=2)


@scenario(once=True)
def a_throttled_share_consumer(s):
    topic, client = s.topic(), s.name("client")
    fill(s, topic, batch(s, b"x" * 210_000), batch(s))
    start_at(s, topic, 0, noted=False)
    asked = [{"topic_id": topic.id, "partitions": [{"partition_index": 0}]}]
    fields = {"group_id": s.name("group"), "topics": asked, "max_records": 1, "batch_size": 1}
    fields |= {"min_bytes": 1, "max_wait_ms": 10_000}
    with quota(s, {"client-id": client}, consumer_byte_rate=1000):
        connection = s.connect(client_id=client)
        note_seconds(s, s.ask("ShareFetch", to=connection, member_id="a", blur=THROTTLE, **fields), 20)
        s.ask("ShareFetch", to=s.connect(), member_id="b", **fields)  # The first record is still locked.


@scenario(once=True)
def a_client_that_takes_too_much_time(s):
    client = s.name("client")
    with quota(s, {"client-id": client}, request_percentage=1e-7):
        s.ask("ListGroups", to=s.connect(client_id=client), states_filter=["none"])
        fetch(s, s.topic(), to=s.connect(client_id=client))


@scenario
def too_many_partitions_at_once(s):
    client, names = s.name("client"), [s.name(f"t{number}") for number in range(3)]

    def as_client(broker_id):
        return {"to": s.connect(broker_id, client), "blur": [*THROTTLE, "configs"]}

    with quota(s, {"client-id": client}, controller_mutation_rate=0.01):
        s.ask("CreateTopics", topics=[new_topic(names[0], 5, 9)], timeout_ms=15_000, **as_client(1))
        note_seconds(
            s, s.ask("CreateTopics", topics=[new_topic(names[0], 2)], timeout_ms=15_000, **as_client(1)), 100
        )
        # Whichever broker is asked, the controller has the debt.
        topics = [new_topic(names[1]), new_topic(names[2], 1, 9)]
        note_seconds(s, s.ask("CreateTopics", topics=topics, timeout_ms=15_000, **as_client(2)), 100)
        grown = [{"name": names[0], "count": 3, "assignments": None}]
        note_seconds(s, s.ask("CreatePartitions", topics=grown, timeout_ms=15_000, **as_client(3)), 100)
        note_seconds(s, delete_topics(s, names[0], **as_client(1)), 100)


@scenario(once=True)
def too_many_connections_at_once(s):
    with quota(s, {"ip": "127.0.0.1"}, connection_creation_rate=1):
        replies = []
        while len(replies) < 30 and "connection closed" not in replies:
            replies.append(s.ask("ApiVersions", to=s.connect(3), version=0, noted=False))
        s.note("ten seconds' worth got through, and then one was closed", 8 <= len(replies) < 30)
