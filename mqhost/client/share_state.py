"""Which records a share group has not finished, from the state that its share coordinators have stored.

Neither the start offset nor the lag tells that. librdkafka does not acknowledge a transaction's marker that
it fetched alone. The start offset then waits at the marker, in front of records that are finished.
"""

from base64 import urlsafe_b64decode
from collections.abc import Mapping
from functools import cache, partial
from typing import Any

from mqhost.client import direct
from mqhost.client.admin import Admin
from mqhost.client.positions import TopicPartition
from mqhost.client.reader import SMALL_READS, Reader
from mqhost.client.records import Record
from mqhost.protocol.messages import read_share_group_state as state
from mqhost.protocol.messages import read_share_group_state_summary as summary
from mqhost.protocol.messages.find_coordinator import FindCoordinatorRequest
from mqhost.protocol.share_key import coordinator_key

_SHARE_PARTITION_KEY = 2
_FINISHED_STATES = (2, 4)  # Acknowledged, and archived.


def first_unfinished(admin: Admin, group: str, starts: Mapping[TopicPartition, int]) -> Record | None:
    """The first such committed record, in any one of these partitions. It takes a super user to ask."""
    finished = cache(partial(_finished_offsets, admin, group))
    settings, topics = {**admin.settings, **SMALL_READS}, [topic for topic, _ in starts]
    with Reader(
        settings, topics, start=starts, until_end=True, timeout_seconds=admin.timeout_seconds
    ) as rest:
        for record in rest:
            if not any(record.offset in each for each in finished(record.topic, record.partition)):
                return record
    return None


def _finished_offsets(admin: Admin, group: str, topic: str, partition: int) -> list[range]:
    doing = f"read the state of share group '{group}'"
    topic_id = urlsafe_b64decode(admin.topic_id(topic) + "==")

    def call(address: direct.Address, request: Any, version: int) -> Any:
        return direct.call(admin.settings, address, request, version, admin.timeout_seconds)

    keys = [coordinator_key(group, topic_id, partition)]
    finding = FindCoordinatorRequest(key_type=_SHARE_PARTITION_KEY, coordinator_keys=keys)
    [coordinator] = call(admin.broker_addresses()[0], finding, 6).coordinators
    direct.check(doing, coordinator.error_code)

    def read(layout: Any, asked: Any) -> Any:
        reply = call((coordinator.host, coordinator.port), layout(group_id=group, topics=[asked]), 0)
        direct.check(doing, (found := reply.results[0].partitions[0]).error_code)
        return found

    named = [summary.PartitionData(partition=partition)]
    stored = read(
        summary.ReadShareGroupStateSummaryRequest,
        summary.ReadStateSummaryData(topic_id=topic_id, partitions=named),
    )
    if stored.start_offset < 0:
        return []
    # With the stored epoch, since a lower one is refused and a higher one would fence the partition's leader.
    entries = [state.PartitionData(partition=partition, leader_epoch=stored.leader_epoch)]
    stored = read(
        state.ReadShareGroupStateRequest, state.ReadStateData(topic_id=topic_id, partitions=entries)
    )
    return [range(stored.start_offset)] + [
        range(batch.first_offset, batch.last_offset + 1)
        for batch in stored.state_batches
        if batch.delivery_state in _FINISHED_STATES
    ]
