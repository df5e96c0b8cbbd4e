import pytest

from mqhost.groups.offsets.requests import delete_offsets
from mqhost.protocol.error_codes import ErrorCode
from tests.support.group_desk import GROUP, Classic, Consumer, Desk, form_classic_group

RETENTION_MS = 60_000


@pytest.fixture
def desk():
    return Desk({"offsets.retention.minutes": 1}, orders=4, refunds=1)


@pytest.fixture(params=["classic", "consumer"])
def member(request, desk):
    if request.param == "classic":
        return form_classic_group(desk, Classic(desk, "ann"))[0]
    consumer = Consumer(desk, "ann")
    consumer.join()
    return consumer


def stay(desk, member, time_ms):
    for _ in range(time_ms // 5000):
        desk.advance(5000)
        assert not member.heartbeat()


def test_a_tool_may_commit_only_while_the_group_has_no_members(desk, member):
    assert desk.commit(5) == ErrorCode.UNKNOWN_MEMBER_ID
    member.leave()
    assert desk.commit(5) == ErrorCode.NONE
    desk.fail_over()
    assert (desk.committed(), desk.committed(partition=1)) == (5, -1)


def test_long_metadata_is_refused(desk):
    assert desk.commit(1, metadata="x" * 4096) == ErrorCode.NONE
    assert desk.commit(2, metadata="x" * 4097) == ErrorCode.OFFSET_METADATA_TOO_LARGE
    assert desk.committed() == 1


@pytest.mark.parametrize(("committed", "expected"), [(True, 9), (False, 5)])
def test_an_offset_in_a_transaction_counts_only_once_that_commits(desk, committed, expected):
    desk.commit(5)
    desk.commit(9, producer_id=7)
    desk.fail_over()
    assert (desk.committed(), desk.committed(require_stable=True)) == (5, ErrorCode.UNSTABLE_OFFSET_COMMIT)
    desk.end_transaction(7, committed=committed)
    assert desk.committed(require_stable=True) == expected
    desk.fail_over()
    assert desk.committed(require_stable=True) == expected


def test_a_late_marker_does_not_overwrite_a_later_commit(desk):
    desk.commit(9, producer_id=7)
    desk.commit(5)
    desk.end_transaction(7, committed=True)
    assert desk.committed() == 5


def test_a_transaction_is_fenced_by_membership_only_if_it_claims_any(desk, member):
    assert desk.commit(1, producer_id=7) == member.commit(2, producer_id=7) == ErrorCode.NONE
    assert desk.commit(3, "zombie", 1, producer_id=8) == ErrorCode.UNKNOWN_MEMBER_ID


def test_only_the_offsets_of_topics_that_nobody_subscribes_to_expire(desk, member):
    member.commit(5)
    member.commit(6, topic="refunds")
    stay(desk, member, 2 * RETENTION_MS)
    assert (desk.committed(), desk.committed("refunds")) == (5, -1)


def test_an_empty_classic_group_counts_from_when_it_emptied(desk):
    (ann,) = form_classic_group(desk, Classic(desk, "ann"))
    ann.commit(5)
    stay(desk, ann, 2 * RETENTION_MS)
    ann.leave()
    desk.fail_over()
    desk.advance(RETENTION_MS - 1)
    assert desk.committed() == 5
    desk.advance(1)
    assert (desk.committed(), desk.group) == (-1, None)


def test_a_memberless_committer_counts_from_each_commit(desk):
    desk.commit(5)
    desk.advance(RETENTION_MS // 2)
    desk.commit(6, partition=1)
    desk.commit(7, partition=2, retention_ms=1000)
    desk.advance(RETENTION_MS // 2)
    assert [desk.committed(partition=index) for index in range(3)] == [-1, 6, -1]


def test_an_offset_does_not_expire_under_an_open_transaction(desk):
    desk.commit(5)
    desk.commit(9, producer_id=7)
    desk.advance(2 * RETENTION_MS)
    assert desk.committed() == 5


def test_a_deleted_topic_takes_its_offsets_along(desk):
    desk.commit(5)
    desk.commit(6, topic="refunds")
    desk.delete_topic("orders")
    desk.set_topic("orders", 4)
    desk.fail_over()
    assert (desk.committed(), desk.committed("refunds")) == (-1, 6)


def test_offsets_of_a_subscribed_topic_cannot_be_deleted(desk, member):
    member.commit(5)
    member.commit(6, topic="refunds")
    codes = desk.run(lambda machine: delete_offsets(machine, GROUP, [("orders", 0), ("refunds", 0)]))
    assert codes == [ErrorCode.GROUP_SUBSCRIBED_TO_TOPIC, ErrorCode.NONE]
    assert (desk.committed(), desk.committed("refunds")) == (5, -1)


def test_only_an_empty_group_can_be_deleted_and_it_leaves_nothing_in_the_log(desk, member):
    def delete():
        return desk.run(lambda machine: machine.delete_group(GROUP, "a test asked"))

    member.commit(5)
    assert delete() == ErrorCode.NON_EMPTY_GROUP
    member.leave()
    assert delete() is None
    desk.fail_over()
    assert delete() == ErrorCode.GROUP_ID_NOT_FOUND
    assert {value for _, _, value in desk.log} == {None}


def test_kafka_time_expires_unused_offsets_and_removes_no_member():
    desk = Desk(orders=4, refunds=1)
    ann = Consumer(desk, "ann")
    ann.join()
    ann.commit(5)
    ann.commit(6, topic="refunds")
    desk.now = desk.now._replace(kafka_ms=desk.now.kafka_ms + 8 * 24 * 3600 * 1000)
    desk.advance(0)
    assert (desk.committed(), desk.committed("refunds"), ann.heartbeat()) == (5, -1, ErrorCode.NONE)
