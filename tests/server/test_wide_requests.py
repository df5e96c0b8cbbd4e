"""A request with very many entries leaves turns of the broker's loop to its other clients.

Work is counted, not timed: nearly every entry of every API is checked with the authorizer.
"""

from collections import Counter

import pytest

from mqhost.groups.group import GroupStore
from mqhost.metadata.nodes import Endpoint
from mqhost.protocol import codec
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.framing import body_position
from mqhost.protocol.wire import MalformedMessageError
from mqhost.replication.replica import Replica
from mqhost.security.acls import Acl, AclFilter
from mqhost.security.authorizer import Authorizer
from mqhost.security.login import Login
from mqhost.server import dispatcher, node_updates
from mqhost.server.context import Context
from mqhost.server.registry import served_apis
from tests.simulation.stories import Story
from tools.wire import make, request_header

NAMES = [f"name-{number}" for number in range(300)]
LAYOUTS = {api.request.API_NAME: api for api in served_apis().values()}


def each(field, names=NAMES, **others):
    return [{field: name, **others} for name in names]


def acls(names=NAMES):
    grant = {"principal": "User:a", "host": "*", "operation": 3, "permission_type": 3}
    return each("resource_name", names, resource_type=2, resource_pattern_type=3, **grant)


def wide_requests(names):
    """For each API, a version and the fields of a request that has an entry for each name."""
    topics, resources = each("name", names), each("resource_name", names, resource_type=2)
    return {
        "Metadata": (12, {"topics": topics, "allow_auto_topic_creation": False}),
        "DescribeTopicPartitions": (0, {"topics": topics}),
        "CreateTopics": (
            7,
            {"topics": each("name", names, num_partitions=1, replication_factor=1), "validate_only": True},
        ),
        "CreatePartitions": (3, {"topics": topics}),
        "DeleteTopics": (5, {"topic_names": names}),
        "DeleteRecords": (2, {"topics": each("name", names, partitions=[{}])}),
        "DescribeConfigs": (4, {"resources": each("resource_name", names, resource_type=32)}),
        "AlterConfigs": (2, {"resources": resources}),
        "IncrementalAlterConfigs": (1, {"resources": resources}),
        "FindCoordinator": (4, {"coordinator_keys": names}),
        "DescribeGroups": (5, {"groups": names}),
        "ConsumerGroupDescribe": (1, {"group_ids": names}),
        "DeleteGroups": (2, {"groups_names": names}),
        "OffsetFetch": (8, {"groups": each("group_id", names, topics=None)}),
        "OffsetCommit": (8, {"group_id": "g", "topics": each("name", names, partitions=[{}])}),
        "OffsetDelete": (0, {"group_id": "g", "topics": each("name", names, partitions=[{}])}),
        "DescribeProducers": (0, {"topics": topics}),
        "DescribeTransactions": (0, {"transactional_ids": names}),
    }


@pytest.fixture
def story(monkeypatch):
    monkeypatch.setattr(Authorizer, "is_enabled", True)  # So that ACLs can be stored. They deny nothing.
    with Story(brokers=1) as started:
        started.wait(started.up())
        yield started


def ask(story, name, version, **fields):
    """Send a request through the dispatcher, and return its reply."""
    layout, process, sent = LAYOUTS[name].request, story.process(1), []
    header = request_header(layout.API_KEY, version, 1, flexible=version in layout.FLEXIBLE_VERSIONS)
    frame = memoryview(header + codec.encode(make(layout, **fields), version))
    context = Context(process.broker, "PLAINTEXT", "127.0.0.1", Login())
    context.endpoint_of = lambda broker_id: Endpoint("localhost", 1)
    story.wait(process.create_task(process.server.dispatcher.dispatch(context, frame, sent.extend)))
    reply = memoryview(b"".join(sent))
    return codec.decode(layout.RESPONSE, version, reply, body_position(reply, 8, layout.RESPONSE, version))


def count_calls(story, monkeypatch, owner, name):
    """How often a method is called in each step of the loop."""
    counts, method = Counter(), getattr(owner, name)

    def counted(*arguments, **options):
        counts[story.world.steps] += 1
        return method(*arguments, **options)

    monkeypatch.setattr(owner, name, counted)
    return counts


@pytest.mark.parametrize("name", wide_requests([]))
def test_a_wide_request_is_handled_a_few_entries_in_each_turn(story, monkeypatch, name):
    checks = count_calls(story, monkeypatch, Authorizer, "allows")
    version, fields = wide_requests(NAMES)[name]
    ask(story, name, version, **fields)
    assert checks.total() >= len(NAMES)
    assert len(checks) >= len(NAMES) // 32


def test_a_large_reply_is_encoded_in_steps_and_arrives_whole(story):
    version, fields = wide_requests(NAMES[:16])["DescribeConfigs"]
    fields["resources"] = [{"resource_type": 4, "resource_name": "1"}] * 16  # Handled in one turn.
    before = story.world.steps
    (alone,) = ask(story, "DescribeConfigs", version, resources=fields["resources"][:1]).results
    small_steps, before = story.world.steps - before, story.world.steps
    reply = ask(story, "DescribeConfigs", version, **fields)
    assert reply.results == [alone] * 16
    steps_of_encoding = len(codec.encode(reply, version)) // codec.STEP_BYTES
    assert story.world.steps - before >= small_steps + steps_of_encoding > small_steps


def test_a_reply_past_the_limit_is_refused_by_name(story, monkeypatch):
    monkeypatch.setattr(dispatcher, "MAX_REPLY_BYTES", 100_000)
    with pytest.raises(MalformedMessageError, match="reply to its DescribeConfigs would pass"):
        ask(story, "DescribeConfigs", 4, resources=[{"resource_type": 4, "resource_name": "1"}] * 300)


def test_long_names_count_towards_the_entries_of_a_request():
    request = make(LAYOUTS["DescribeGroups"].request, groups=["g" * 32_000] * 400)
    with pytest.raises(MalformedMessageError, match="as much text"):
        codec.decode(type(request), 0, codec.encode(request, 0))


def test_a_group_that_is_named_many_times_is_looked_up_once(story, monkeypatch):
    story.create_partition([1])
    topics = [{"name": "orders", "partitions": [{"committed_offset": 7}]}]
    ask(story, "OffsetCommit", 8, group_id="g", topics=topics)
    look_ups = count_calls(story, monkeypatch, story.process(1).broker.groups, "run")
    reply = ask(story, "OffsetFetch", 8, groups=each("group_id", ["g"] * 300, topics=None))
    assert [group.topics[0].partitions[0].committed_offset for group in reply.groups] == [7] * 300
    assert look_ups.total() == 1


def test_work_on_acls_grows_with_those_named_and_not_with_those_stored(story, monkeypatch):
    assert not any(r.error_code for r in ask(story, "CreateAcls", 3, creations=acls()).results)
    parsed = count_calls(story, monkeypatch, Acl, "from_node")
    ask(story, "CreateAcls", 3, creations=acls(["one-more"]))
    assert parsed.total() == 1
    compared = count_calls(story, monkeypatch, AclFilter, "matches")
    anything = {"principal_filter": None, "host_filter": None, "operation": 1, "permission_type": 1}
    filters = each("resource_name_filter", resource_type_filter=2, pattern_type_filter=3, **anything)
    results = ask(story, "DeleteAcls", 3, filters=filters).filter_results
    assert [[acl.resource_name for acl in r.matching_acls] for r in results] == [[name] for name in NAMES]
    assert compared.total() == len(NAMES)


def test_a_change_of_too_many_nodes_is_refused_whole(story, monkeypatch):
    monkeypatch.setattr(node_updates, "MAX_CHANGED_NODES", len(NAMES) - 1)
    version = story.image.version
    results = ask(story, "CreateAcls", 3, creations=acls()).results
    assert {result.error_code for result in results} == {ErrorCode.POLICY_VIOLATION}
    assert story.image.version == version


def test_a_large_request_is_decoded_in_steps(story, monkeypatch):
    layout = LAYOUTS["DescribeLogDirs"].request.FIELDS["topics"].kind
    topics = [layout(topic=f"name-{number}") for number in range(5000)]
    built = count_calls(story, monkeypatch, layout, "__setattr__")
    monkeypatch.setattr(story.process(1).broker.logs, "directory", "/")
    assert not ask(story, "DescribeLogDirs", 4, topics=topics).error_code
    fields = len(layout.FIELDS)
    assert (built.total(), max(built.values())) == (5000 * fields, codec.STEP_ELEMENTS * fields)


def test_the_markers_of_a_wide_transaction_are_written_a_few_in_each_turn(story, monkeypatch):
    story.checker.unfollowed.update(("big", index) for index in range(200))
    story.wait(story.create_topic("big", [[1]] * 200))
    appends = count_calls(story, monkeypatch, Replica, "append")
    marker = {"producer_id": 5, "topics": [{"name": "big", "partition_indexes": list(range(200))}]}
    (result,) = ask(story, "WriteTxnMarkers", 1, markers=[marker]).markers
    assert [each.error_code for each in result.topics[0].partitions] == [ErrorCode.NONE] * 200
    assert max(appends.values()) <= 32


def test_a_partition_that_one_commit_names_many_times_is_written_each_time_as_kafka_does(story, monkeypatch):
    story.create_partition([1])
    writes = count_calls(story, monkeypatch, GroupStore, "write")
    topics = [{"name": "orders", "partitions": [{"committed_offset": offset} for offset in range(300)]}]
    assert len(ask(story, "OffsetCommit", 8, group_id="g", topics=topics).topics[0].partitions) == 300
    (group,) = ask(story, "OffsetFetch", 8, groups=[{"group_id": "g", "topics": None}]).groups
    assert (group.topics[0].partitions[0].committed_offset, writes.total()) == (299, 300)
