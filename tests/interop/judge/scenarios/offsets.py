"""Committed offsets."""

from tests.interop.judge.cases import scenario
from tests.interop.judge.members import ClassicMember, stable_pair, subscription
from tests.interop.judge.steps import (
    LATEST,
    commit,
    delete_offsets,
    delete_topics,
    describe_group,
    fetch_offsets,
    list_offsets,
    offsets,
)


@scenario(once=True)
def every_version(s):
    topic, group = s.topic(replicas=[[1], [1]]), s.name("group")
    for version in s.versions["OffsetCommit"]:
        known = offsets(topic, version, committed_metadata="note", committed_leader_epoch=3)
        commit(s, group, known, offsets(s.no_topic(), 1), version=version)
        fetch_offsets(s, group, topic, [0, 1], version=version)
        fetch_offsets(s, group, s.no_topic(), version=version)
        fetch_offsets(s, group, None, version=version)
        fetch_offsets(s, group, topic, version=version, to=s.other_than(s.coordinator(group)))


@scenario(once=True)
def offsets_are_stored_in_the_partition_that_the_group_hashes_to(s):
    log, topic = s.existing_topic("__consumer_offsets"), s.topic()
    partitions = s.arrange("Metadata", topics=[{"name": log.name}]).topics[0].partitions
    leaders = sorted((partition.partition_index, partition.leader_id) for partition in partitions)

    def ends():
        replies = [list_offsets(s, log, LATEST, index, to=leader, noted=False) for index, leader in leaders]
        return [reply.topics[0].partitions[0].offset for reply in replies]

    for group in ("j0000000-é🙂", "j0000000-long enough to overflow"):
        before = ends()
        commit(s, group, *[offsets(topic, 1)] * 100, noted=False)  # Far more than any timer writes.
        s.note(group, [end - start >= 100 for start, end in zip(before, ends(), strict=True)])


@scenario
def committing_without_being_a_member(s):
    topic, group = s.topic(), s.name("group")
    fetch_offsets(s, group, topic)
    commit(s, group, offsets(topic, 1), generation_id_or_member_epoch=1)
    commit(s, group, offsets(topic, 2), member_id="stranger")
    commit(s, group, offsets(topic, 3))
    commit(s, group, offsets(topic, 4), generation_id_or_member_epoch=0)
    fetch_offsets(s, group, topic)
    describe_group(s, group)
    s.ask("ListGroups", to=s.coordinator(group))
    ClassicMember(s).settle()
    commit(s, group, offsets(topic, 5))


@scenario
def odd_offsets_and_metadata(s):
    topic, group = s.topic(), s.name("group")
    for offset, note in [(-1, ""), (-5, None), (2**63 - 1, "x" * 4096), (7, "x" * 4097), (8, "é" * 4096)]:
        commit(s, group, offsets(topic, offset, committed_metadata=note))
        fetch_offsets(s, group, topic)


@scenario
def committing_for_partitions_that_are_not_there(s):
    topic, group = s.topic(), s.name("group")
    commit(s, group)
    commit(s, group, offsets(topic, 1, partition=1), offsets(s.no_topic(), 1))
    commit(s, group, offsets(topic, 1, partition=-1))
    describe_group(s, group)
    fetch_offsets(s, group, topic, [1, -1])
    fetch_offsets(s, group, topic, [])


@scenario
def the_group_with_no_name(s):
    topic = s.topic()
    commit(s, "", offsets(topic, 1))
    fetch_offsets(s, "", topic)
    delete_offsets(s, "", topic)
    s.ask("DeleteGroups", to=s.coordinator(""), groups_names=[""])


@scenario
def committing_through_a_rebalance(s):
    topic, (leader, follower) = s.topic(), stable_pair(s)
    leader.commit(offsets(topic, 1))
    leader.commit(offsets(topic, 2), generation_id_or_member_epoch=1)
    leader.commit(offsets(topic, 3), member_id="stranger")
    leader.commit(offsets(topic, 4), generation_id_or_member_epoch=-1)
    follower.leave()
    leader.commit(offsets(topic, 5))
    leader.join()
    leader.commit(offsets(topic, 6))
    fetch_offsets(s, leader.group, topic)


@scenario(once=True)
def fetching_for_several_groups(s):
    topic, group = s.topic(), s.name("group")
    commit(s, group, offsets(topic, 1))
    fetch_offsets(s, group, None, groups=[{"group_id": group, "topics": None}] * 2)
    fetch_offsets(s, group, None, groups=[])
    fetch_offsets(s, group, topic, [0, 0])
    fetch_offsets(s, group, topic, member={"member_id": "stranger", "member_epoch": 4})


@scenario
def deleting_a_topic_deletes_its_offsets(s):
    topic, kept, group = s.topic(), s.topic("kept"), s.name("group")
    commit(s, group, offsets(topic, 1), offsets(kept, 2))
    delete_topics(s, topic.name)
    s.topic()
    fetch_offsets(s, group, None, version=7, wait_for=lambda reply: len(reply.topics) == 1)


@scenario
def deleting_offsets(s):
    read, unread = s.topic("read"), s.topic("unread")
    delete_offsets(s, s.name("group"), read)
    member = ClassicMember(s, protocols=[{"name": "range", "metadata": subscription(read)}]).settle()
    member.commit(offsets(read, 1), offsets(unread, 2))
    for topic in (read, unread, unread, s.no_topic()):
        delete_offsets(s, member.group, topic)
    delete_offsets(s, member.group, unread, partition=1)
    fetch_offsets(s, member.group, None, version=7)
    member.leave()
    delete_offsets(s, member.group, read)
    fetch_offsets(s, member.group, read)
