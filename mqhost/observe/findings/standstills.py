"""Remembers how long each committed offset has stood still, which no single snapshot tells."""

from mqhost.observe.findings.facts import Standstill, Standstills
from mqhost.observe.snapshot import GroupInfo, TopicInfo


def update_standstills(
    earlier: Standstills, time_ms: int, topics: dict[str, TopicInfo], groups: dict[str, GroupInfo]
) -> Standstills:
    """Keeps one entry for each offset of each group in the snapshot, and no others."""
    current: Standstills = {}
    end_offsets: dict[str, list[int]] = {}  # One list for each topic, shared by its entries.
    for group in groups.values():
        clients = {member.member_id: member.client_id for member in group.members}
        for each in group.offsets:
            topic = topics.get(each.topic)
            if topic is None or each.partition >= len(topic.partitions):
                continue
            partition, key = topic.partitions[each.partition], (group.name, each.topic, each.partition)
            offset = max(each.committed_offset or 0, partition.start_offset)
            still = earlier.get(key)
            if still is None or still.offset != offset:
                still = Standstill(offset, time_ms)
            current[key], still.committed_offset = still, each.committed_offset
            if still.verdict:  # It outlasts the member, which a test closes before its report is written.
                continue
            if each.member_id is None or offset >= partition.last_stable_offset:
                still.waiting_since_ms = None
            elif still.waiting_since_ms is None or still.member_id != each.member_id:
                if topic.name not in end_offsets:
                    end_offsets[topic.name] = [p.last_stable_offset for p in topic.partitions]
                still.waiting_since_ms, still.end_offsets = time_ms, end_offsets[topic.name]
                still.member_id, still.client_id = each.member_id, clients[each.member_id]
            if len(still.end_offsets) != len(topic.partitions):  # Partitions were added.
                still.waiting_since_ms = None
    return current
