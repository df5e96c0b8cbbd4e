"""Reading from the replica in the consumer's rack. Brokers 1, 2 and 3 are in racks a, b and c."""

from tests.interop.judge.cases import scenario
from tests.interop.judge.session import BROKER_RESOURCE
from tests.interop.judge.steps import READ_COMMITTED, batch, describe_configs, fetch, fill, reassign, wanted


def is_redirect(reply):
    return reply.responses[0].partitions[0].preferred_read_replica >= 0


def has_records(reply):
    return any(data.records for topic in reply.responses for data in topic.partitions)


def replicated_topic(s):
    topic = s.topic(replicas=[[1, 2], [1, 3]])
    fill(s, topic, batch(s, b"one", b"two"))
    return topic


@scenario(once=True)
def the_leader_names_the_replica_in_the_consumers_rack(s):
    topic = replicated_topic(s)
    for version in (11, s.version("Fetch")):
        fetch(s, topic, rack_id="b", version=version, wait_for=is_redirect)
        fetch(s, topic, rack_id="b", version=version, isolation_level=READ_COMMITTED)
        fetch(s, topic, 2, rack_id="b", version=version, min_bytes=1, max_wait_ms=60_000)  # At once.
        fetch(s, topic, 3, rack_id="b", version=version)
        for rack in ("a", "c", "nowhere", ""):
            fetch(s, topic, rack_id=rack, version=version)
    fetch(s, topic, rack_id="b", version=10)
    fetch(s, topic, rack_id="b", version=11, replica_id=-2)
    s.ask("Fetch", rack_id="b", topics=[wanted(topic, 0, 0)])
    s.ask("Fetch", rack_id="b", topics=[wanted(topic, 2, last_fetched_epoch=5)])


@scenario(once=True)
def a_session_repeats_the_redirect(s):
    topic, connection = replicated_topic(s), s.connect()
    fetch(s, topic, rack_id="b", wait_for=is_redirect, noted=False)
    session_id = fetch(s, topic, 2, to=connection, rack_id="b", session_epoch=0).session_id
    s.ask("Fetch", to=connection, rack_id="b", session_id=session_id, session_epoch=1)


@scenario(once=True)
def a_follower_serves_what_is_committed(s):
    topic = replicated_topic(s)
    fetch(s, topic, to=2, rack_id="b", wait_for=has_records)
    fetch(s, topic, to=2, rack_id="a")  # Only the leader redirects.
    fetch(s, topic, 3, to=2, rack_id="b")
    fetch(s, topic, to=2, version=10)
    waiting = s.send(
        "Fetch", to=s.connect(2), topics=[wanted(topic, 2)], rack_id="b", min_bytes=1, max_wait_ms=60_000
    )
    fill(s, topic, batch(s, b"three"))
    s.receive(waiting)
    reassign(s, topic, [1], noted=False)
    fetch(s, topic, rack_id="b", wait_for=has_records)


@scenario
def a_brokers_rack_is_a_setting(s):
    describe_configs(s, "2", "broker.rack", "replica.selector.class", kind=BROKER_RESOURCE, to=2)
