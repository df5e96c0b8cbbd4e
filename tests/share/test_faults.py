"""Faults on one partition of a share group's requests, and errors that follow an acknowledgement."""

import pytest

from mqhost import Cluster, faults
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.alter_share_group_offsets import AlterShareGroupOffsetsRequest
from mqhost.protocol.messages.describe_share_group_offsets import DescribeShareGroupOffsetsRequest
from mqhost.protocol.messages.share_acknowledge import ShareAcknowledgeRequest
from mqhost.protocol.messages.share_fetch import ShareFetchRequest
from mqhost.protocol.partition_entries import partition_entries
from tests.support.share import ACCEPT, ShareMember
from tools.wire import make

pytestmark = pytest.mark.processes

MARK = ErrorCode.NOT_LEADER_OR_FOLLOWER


@pytest.fixture(scope="module")
def shared():
    with Cluster(1, topics=["jobs:2"]) as started:
        yield started


@pytest.fixture
def cluster(shared):
    shared.reset()
    for partition in (0, 1):
        shared.produce("jobs", "first", partition=partition)
    return shared


@pytest.fixture
def member(cluster):
    with ShareMember(cluster, "workers", "jobs") as member:
        assert start_at_0(member) == {0: 0, 1: 0}
        yield member


def by_partition(member, request, field="error_code"):
    reply = member.connection.call(request)
    assert not vars(reply).get("error_code")
    return {index: getattr(entry, field) for _, index, entry in partition_entries(reply, {})}


def start_at_0(member):
    topics = [{"topic_name": "jobs", "partitions": [{"partition_index": index} for index in (0, 1)]}]
    return by_partition(member, make(AlterShareGroupOffsetsRequest, group_id="workers", topics=topics))


def offsets(member, field):
    group = {"group_id": "workers", "topics": [{"topic_name": "jobs", "partitions": [0, 1]}]}
    return by_partition(member, make(DescribeShareGroupOffsetsRequest, groups=[group]), field)


def both(member, accepted=(0, 1)):
    batches = [{"first_offset": 0, "last_offset": 0, "acknowledge_types": [ACCEPT]}]
    partitions = [
        {"partition_index": i, "acknowledgement_batches": batches * (i in accepted)} for i in (0, 1)
    ]
    return [{"topic_id": member.topic_id, "partitions": partitions}]


def fetch_both(member):
    request = member.fetch_request(topics=both(member, accepted=()), min_bytes=0)
    assert all(by_partition(member, request, "acquired_records").values())


def accept(member, layout, accepted=(0, 1)):
    field = "acknowledge_error_code" if layout is ShareFetchRequest else "error_code"
    return by_partition(member, member.request(layout, topics=both(member, accepted)), field)


def test_one_partition_of_a_share_session_is_refused_and_the_session_goes_on(cluster, member):
    with cluster.inject(faults.ErrorReply(MARK.name, topic="jobs", partition=1)):
        assert by_partition(member, member.fetch_request(topics=both(member, accepted=()))) == {0: 0, 1: MARK}
        assert member.fetch(topics=[]) == MARK  # Though only the session names it.
        assert offsets(member, "error_code") == start_at_0(member) == {0: 0, 1: MARK}
    assert by_partition(member, member.fetch_request(topics=[]), "acquired_records")[1][0].delivery_count == 1


@pytest.mark.parametrize("layout", [ShareAcknowledgeRequest, ShareFetchRequest])
@pytest.mark.parametrize(("kind", "lag"), [(faults.ErrorReply, 1), (faults.LateError, 0)])
def test_only_a_late_error_leaves_the_acknowledgement_stored(cluster, member, layout, kind, lag):
    fetch_both(member)
    with cluster.inject(kind(MARK.name, api=layout.API_NAME, partition=1)):
        assert accept(member, layout) == {0: 0, 1: MARK}
    assert offsets(member, "lag") == {0: 0, 1: lag}


def test_a_late_error_waits_for_a_fetch_that_acknowledges(cluster, member):
    fault = cluster.inject(faults.LateError(MARK.name, times=1))
    fetch_both(member)
    assert accept(member, ShareFetchRequest, accepted=[1]) == {1: MARK}
    assert fault.hits == 1
