"""Builds a snapshot's topics and groups, by joining the metadata with the brokers' last reports.

Only what a report or a metadata change touched is rebuilt. Each part remembers the revision in which
it last changed, so a watcher is sent only what it lacks.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from mqhost.metadata import nodes
from mqhost.metadata.image import MetadataImage
from mqhost.metadata.nodes import PartitionState, TopicPartition
from mqhost.observe.reports import ApiCounter, BrokerReport, Evidence, ReplicaReport, ShareReport
from mqhost.observe.snapshot import (
    NO_TRAFFIC,
    GroupInfo,
    GroupOffset,
    PartitionInfo,
    Rates,
    ReplicaInfo,
    TopicInfo,
    TransactionInfo,
    group_offsets,
    share_offsets,
)
from mqhost.pacing import paced

# While records flow, a sample is taken every two seconds. After a longer gap the traffic is over: show 0.
_LONGEST_RATE_WINDOW_MS = 5000


PARTS_PER_TURN = 100  # Partitions or topics, built before other requests get a turn.


class BrokerView:
    """All of one broker's reports, merged. It is kept after the broker dies, marked as stale."""

    def __init__(self) -> None:
        self.stale = True
        self.replicas: dict[TopicPartition, ReplicaReport] = {}
        self.ring_fill: dict[int, float] = {}
        self.memory_bytes: int | None = None
        self.groups: list[GroupInfo] = []
        self.shares: list[ShareReport] = []
        self.transactions: list[TransactionInfo] = []
        self.counters: list[ApiCounter] = []
        self.evidence = Evidence()
        self.rates = NO_TRAFFIC
        self.requests_per_second = 0.0
        self.unrated_traffic: dict[TopicPartition, Rates] = {}  # Totals since the last sample.
        self.unrated_requests = 0

    def forget_clients(self) -> None:
        self.counters = []
        self.evidence = Evidence()


class SnapshotBuilder:
    def __init__(self, image: MetadataImage) -> None:
        self.revision = 0
        self.brokers: dict[int, BrokerView] = {}
        self.topics: dict[str, TopicInfo] = {}
        self.groups: dict[str, GroupInfo] = {}
        self._image = image
        self._image_version = -1
        self._partitions: dict[TopicPartition, PartitionInfo] = {}
        self._rates: dict[TopicPartition, Rates] = {}
        self._touched: set[TopicPartition] = set()
        self._all_touched = self._groups_touched = False
        self._partition_revisions: dict[TopicPartition, int] = {}
        self._topic_revisions: dict[str, int] = {}
        self._group_revisions: dict[str, int] = {}

    def broker(self, broker_id: int) -> BrokerView:
        if broker_id not in self.brokers:
            self.brokers[broker_id] = BrokerView()
        return self.brokers[broker_id]

    def set_stale(self, broker_id: int, stale: bool) -> None:
        view = self.broker(broker_id)
        if view.stale != stale:
            view.stale = stale
            self._all_touched = True

    def take(self, broker_id: int, report: BrokerReport) -> None:
        view = self.broker(broker_id)
        self.set_stale(broker_id, False)
        earlier = view.replicas
        if report.is_complete:
            view.replicas = {}
            self._all_touched = True
        for replica in report.replicas:
            key = (replica.topic, replica.partition)
            if (traffic := _traffic_between(earlier.get(key), replica)) != NO_TRAFFIC:
                view.unrated_traffic[key] = _total([traffic, view.unrated_traffic.get(key, NO_TRAFFIC)])
            view.replicas[key] = replica
            self._touched.add(key)
        for key in report.removed_replicas:
            view.replicas.pop(key, None)
        view.ring_fill = report.ring_fill
        view.memory_bytes = report.memory_bytes or view.memory_bytes
        if report.groups is not None:
            view.groups = report.groups
            self._groups_touched = True
        if report.shares is not None:
            view.shares = report.shares
            self._groups_touched = True
        if report.transactions is not None:
            view.transactions = report.transactions
        if report.counters is not None:
            before, after = (sum(c.requests for c in each) for each in (view.counters, report.counters))
            view.unrated_requests += max(0, after - before)
            view.counters = report.counters
        if report.evidence is not None:
            view.evidence = report.evidence

    def sample_rates(self, elapsed_ms: int) -> None:
        per_second = 1000 / max(elapsed_ms, 1) if elapsed_ms < _LONGEST_RATE_WINDOW_MS else 0.0
        self._touched.update(self._rates)
        self._rates = {}
        for view in self.brokers.values():
            rates = {key: _total([traffic], per_second) for key, traffic in view.unrated_traffic.items()}
            view.rates = _total(rate for key, rate in rates.items() if key[0] not in nodes.INTERNAL_TOPICS)
            view.requests_per_second = view.unrated_requests * per_second
            view.unrated_traffic, view.unrated_requests = {}, 0
            for key, rate in rates.items():
                self._rates[key] = _total([rate, self._rates.get(key, NO_TRAFFIC)])
        self._touched.update(self._rates)

    async def update(self) -> None:
        """Bring `topics` and `groups` up to date. Nobody may read them until this returns."""
        image = self._image
        everything = self._all_touched or image.version != self._image_version
        if not (everything or self._touched or self._groups_touched):
            return
        self.revision += 1
        keys = [key for key, _ in image.partitions()] if everything else sorted(self._touched)
        # The metadata may change between two turns, and reports may come. Those are for the next update.
        touched = {key: state for key in keys if (state := image.partition(*key))}
        partition_counts = {name: len(image.topics[name].partitions) for name, _ in touched}
        self._touched.clear()
        self._all_touched = self._groups_touched = False
        self._image_version = image.version
        if everything:
            self._drop_deleted(keys)
        async for key, state in paced(touched.items(), PARTS_PER_TURN):
            if (partition := self._partition(key, state)) != self._partitions.get(key):
                self._partitions[key] = partition
                self._partition_revisions[key] = self.revision
        async for name, count in paced(partition_counts.items(), PARTS_PER_TURN):
            if (topic := self._topic(name, count, read_config=everything)) != self.topics.get(name):
                self.topics[name] = topic
                self._topic_revisions[name] = self.revision
        self._update_groups()

    def topics_changed_after(self, revision: int) -> Iterator[TopicInfo]:
        """Each with only those of its partitions that changed."""
        for name, topic in self.topics.items():
            if self._topic_revisions[name] > revision:
                changed = (
                    p for p in topic.partitions if self._partition_revisions[name, p.partition] > revision
                )
                yield replace(topic, partitions=tuple(changed))

    def groups_changed_after(self, revision: int) -> Iterator[GroupInfo]:
        return (group for name, group in self.groups.items() if self._group_revisions[name] > revision)

    def transactions(self) -> tuple[TransactionInfo, ...]:
        found = {
            transaction.transactional_id: replace(transaction, coordinator=broker_id, stale=view.stale)
            for broker_id, view in self._coordinators(nodes.TRANSACTIONS_TOPIC)
            for transaction in view.transactions
        }
        return tuple(found[name] for name in sorted(found))

    def _drop_deleted(self, existing: list[TopicPartition]) -> None:
        for key in sorted(self._partitions.keys() - set(existing)):
            del self._partitions[key], self._partition_revisions[key]
            self.topics.pop(key[0], None)
            self._topic_revisions.pop(key[0], None)

    def _partition(self, key: TopicPartition, state: PartitionState) -> PartitionInfo:
        views = {broker_id: self.broker(broker_id) for broker_id in state.replicas}
        reports = {broker_id: view.replicas[key] for broker_id, view in views.items() if key in view.replicas}
        # If the leader has not reported, use the replica with the highest offsets.
        lead = reports.get(state.leader) or max(
            reports.values(), key=lambda report: (report.high_watermark, report.end_offset), default=None
        )
        stale = state.leader not in reports or views[state.leader].stale
        logs = []
        for broker_id, view in views.items():
            own = reports.get(broker_id)
            if own is None or lead is None:
                logs.append(ReplicaInfo(broker_id, stale=True))
                continue
            # Prefer the leader's view of a follower: two reports made at different moments would show
            # a lag that never existed.
            end_offset = own.end_offset if stale else lead.follower_offsets.get(broker_id, own.end_offset)
            lag = max(0, lead.end_offset - end_offset)
            logs.append(ReplicaInfo(broker_id, end_offset, lag, own.size_bytes, own.segments, view.stale))
        return PartitionInfo(
            *key,
            leader=None if state.leader == nodes.NO_LEADER else state.leader,
            replicas=state.replicas,
            isr=state.isr,
            leader_epoch=state.leader_epoch,
            start_offset=lead.start_offset if lead else 0,
            last_stable_offset=lead.last_stable_offset if lead else 0,
            high_watermark=lead.high_watermark if lead else 0,
            end_offset=lead.end_offset if lead else 0,
            logs=tuple(logs),
            eligible_leaders=state.eligible_leaders,
            adding_replicas=state.adding_replicas,
            removing_replicas=state.removing_replicas,
            records_in_per_second=self._rates.get(key, NO_TRAFFIC).records_in_per_second,
            stale=stale,
        )

    def _topic(self, name: str, partition_count: int, *, read_config: bool) -> TopicInfo:
        keys = [(name, index) for index in range(partition_count)]
        partitions = tuple(self._partitions[key] for key in keys)
        rates = _total(self._rates[key] for key in keys if key in self._rates)
        if not read_config:
            return replace(self.topics[name], partitions=partitions, rates=rates)
        config = self._image.settings(nodes.TOPIC_CONFIGS + name)
        min_insync_replicas = self._image.broker_config().topic_config(config).min_insync_replicas
        return TopicInfo(name, partitions, name in nodes.INTERNAL_TOPICS, config, min_insync_replicas, rates)

    def _coordinators(self, topic: str) -> list[tuple[int, BrokerView]]:
        """The brokers that lead, or last held, part of this internal topic. Fresh ones come last, and win."""
        found = self._image.topics.get(topic)
        states = found.partitions.values() if found else ()
        leading = {state.leader for state in states}
        leading |= {b for state in states if state.leader == nodes.NO_LEADER for b in state.replicas}
        views = [
            (broker_id, view) for broker_id, view in sorted(self.brokers.items()) if broker_id in leading
        ]
        return sorted(views, key=lambda entry: not entry[1].stale)

    def _update_groups(self) -> None:
        groups = {
            group.name: replace(group, coordinator=broker_id, stale=view.stale, offsets=self._offsets(group))
            for broker_id, view in self._coordinators(nodes.OFFSETS_TOPIC)
            for group in view.groups
        }
        shares = self._shares()
        groups |= {
            name: self._shared(g, shares.get(name, {})) for name, g in groups.items() if g.type == "share"
        }
        self._group_revisions = {
            name: self._group_revisions[name] if group == self.groups.get(name) else self.revision
            for name, group in groups.items()
        }
        self.groups = dict(sorted(groups.items()))

    def _shares(self) -> dict[str, dict[TopicPartition, ShareReport]]:
        """By group: what the share coordinators have stored, or else what the partition's leader has."""
        views = self._coordinators(nodes.SHARE_STATE_TOPIC)
        reports = [each for _, view in views for each in view.shares if each.deliveries is None]
        for broker_id, view in self.brokers.items():
            for each in view.shares:
                state = self._image.partition(each.topic, each.partition)
                if each.deliveries is not None and state and state.leader == broker_id:
                    reports.append(each)
        shares: dict[str, dict[TopicPartition, ShareReport]] = {}
        for each in reports:
            if (each.topic, each.partition) in self._partitions:
                shares.setdefault(each.group, {})[each.topic, each.partition] = each
        return shares

    def _shared(self, group: GroupInfo, reports: dict[TopicPartition, ShareReport]) -> GroupInfo:
        progress = {}
        for key, each in reports.items():
            lag = max(0, self._partitions[key].high_watermark - each.start_offset - each.finished_count)
            progress[key] = each.start_offset, lag if each.start_offset >= 0 else -1
        return replace(
            group,
            offsets=share_offsets(group.members, progress, self._spans(group, reports)),
            deliveries=[each for key in sorted(reports) for each in reports[key].deliveries or ()],
        )

    def _offsets(self, group: GroupInfo) -> list[GroupOffset]:
        committed = {(offset.topic, offset.partition): offset.committed_offset for offset in group.offsets}
        return group_offsets(group.members, committed, self._spans(group, committed))

    def _spans(
        self, group: GroupInfo, keys: Iterable[TopicPartition]
    ) -> dict[TopicPartition, tuple[int, int]]:
        return {
            key: (partition.start_offset, partition.high_watermark)
            for key in (*keys, *(key for member in group.members for key in member.assignment))
            if (partition := self._partitions.get(key)) and partition.leader is not None
        }


def _traffic_between(earlier: ReplicaReport | None, later: ReplicaReport) -> Rates:
    # Counters start again with the process, and with a topic that is made anew.
    if earlier is None or later.bytes_in < earlier.bytes_in or later.bytes_out < earlier.bytes_out:
        return Rates(later.records_in, later.bytes_in, later.bytes_out)
    return Rates(
        later.records_in - earlier.records_in,
        later.bytes_in - earlier.bytes_in,
        later.bytes_out - earlier.bytes_out,
    )


def _total(parts: Iterable[Rates], factor: float = 1.0) -> Rates:
    records_in = bytes_in = bytes_out = 0.0
    for part in parts:
        records_in += part.records_in_per_second
        bytes_in += part.bytes_in_per_second
        bytes_out += part.bytes_out_per_second
    return Rates(records_in * factor, bytes_in * factor, bytes_out * factor)
