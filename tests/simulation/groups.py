"""Members of consumer groups, under either protocol, and what their coordinator must never tell them."""

import asyncio
import math
from collections import defaultdict
from dataclasses import dataclass

from mqhost.metadata.nodes import OFFSETS_TOPIC
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest
from mqhost.protocol.messages.heartbeat import HeartbeatRequest
from mqhost.protocol.messages.join_group import JoinGroupRequest
from mqhost.protocol.messages.leave_group import LeaveGroupRequest
from mqhost.protocol.messages.offset_commit import OffsetCommitRequest
from mqhost.protocol.messages.offset_fetch import OffsetFetchRequest
from mqhost.protocol.messages.sync_group import SyncGroupRequest
from tests.simulation.clients import RETRIABLE, Client
from tools.wire import make

TOPIC, PARTITIONS = "orders", (0, 1)
_COORDINATOR = (OFFSETS_TOPIC, 0)
_HEARTBEAT_MS, _SESSION_MS, _REBALANCE_MS = 400, 1500, 1000
_SUBSCRIPTION = b"\0\0" + b"\0\0\0\1\0\6orders" + b"\xff\xff\xff\xff"  # Version 0, one topic, no user data.
_MUST_REJOIN = (
    ErrorCode.REBALANCE_IN_PROGRESS,
    ErrorCode.ILLEGAL_GENERATION,
    ErrorCode.UNKNOWN_MEMBER_ID,
    ErrorCode.FENCED_MEMBER_EPOCH,
    ErrorCode.STALE_MEMBER_EPOCH,
    ErrorCode.GROUP_ID_NOT_FOUND,
)
SETTINGS = {
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": _SESSION_MS,
    "group.consumer.session.timeout.ms": _SESSION_MS,
    "group.consumer.min.session.timeout.ms": _SESSION_MS,
    "group.consumer.heartbeat.interval.ms": _HEARTBEAT_MS,
    "group.consumer.min.heartbeat.interval.ms": _HEARTBEAT_MS,
}


@dataclass
class Commit:
    partition: int
    sent_step: int
    acknowledged_step: float = math.inf


class Group:
    """All that the members of one group were told. An epoch here is a generation or a member epoch."""

    def __init__(self, cluster, member_class, size):
        self.id = member_class.__name__
        self.members = [member_class(cluster, f"member-{number}", self) for number in range(size)]
        self.commits = []  # Each commits its own place in this list as the offset, so that none is alike.
        self.calm_step = None  # When the members stopped leaving and hanging.
        self._owners = defaultdict(dict)  # By partition, then by epoch.
        self._cluster = cluster
        self._require = cluster.checker.require

    def on_assigned(self, member_id, epoch, partitions):
        for partition in partitions:
            owner = self._owners[partition].setdefault(epoch, member_id)
            self._require(
                owner == member_id, f"partition {partition} has two owners in epoch {epoch} of {self.id}"
            )

    def has_passed_on(self, partition, member_id, epoch):
        return any(later > epoch and owner != member_id for later, owner in self._owners[partition].items())

    def begin_commit(self, partition):
        self.commits.append(Commit(partition, self._cluster.world.steps))
        return len(self.commits) - 1

    def on_acknowledged(self, offset, was_passed_on):
        commit = self.commits[offset]
        commit.acknowledged_step = self._cluster.world.steps
        self._require(
            not was_passed_on, f"a former owner of partition {commit.partition} committed in {self.id}"
        )
        committed = self._cluster.checker.history(_COORDINATOR).committed
        self._require(
            any(_label(offset).encode() in entry.batch for entry in reversed(committed)),
            f"commit {offset} of {self.id} was acknowledged before it was replicated",
        )

    def on_fetched(self, partition, offset, asked_step):
        """A commit that timed out may land at any time. So only acknowledged commits have a known order."""
        found = self.commits[offset] if offset >= 0 else Commit(partition, -1, -1)
        self._require(found.partition == partition, f"offset {offset} was never committed to {partition}")
        for lost_offset, commit in enumerate(self.commits):
            if commit.partition == partition and found.acknowledged_step < commit.sent_step:
                self._require(
                    commit.acknowledged_step >= asked_step,
                    f"{self.id} lost the acknowledged commit {lost_offset}, and has {offset}",
                )

    async def check_final_offsets(self):
        while not await self.members[0].fetch_offsets():
            pass

    def calm_down(self):
        self.calm_step = self._cluster.world.steps

    def unsettled(self):
        """Once all is healed, each partition must get one owner, which commits to it."""
        owned = sorted(partition for member in self.members for partition in member.owned)
        recent = (each for each in self.commits if self.calm_step < each.sent_step)
        committed = {each.partition for each in recent if each.acknowledged_step < math.inf}
        if tuple(owned) == PARTITIONS == tuple(sorted(committed)):
            return []
        return [f"the members of {self.id} own {owned}, and have committed to {committed}"]


def _label(offset):
    return f"<commit {offset}>"


class Member(Client):
    """Keeps up its membership, commits to what it owns, and now and then leaves, crashes or hangs."""

    def __init__(self, cluster, name, group):
        super().__init__(cluster, name, _HEARTBEAT_MS)
        self._group = group
        self._forget()

    def _forget(self):
        self.member_id, self.epoch, self.owned = "", 0, ()

    async def run(self):
        while True:
            await self._keep_membership()
            await asyncio.sleep(self._random.uniform(0.5, 1) * _HEARTBEAT_MS / 1000)
            mishap = self._random.choices((None, "leave", "crash", "hang"), (30, 2, 1, 2))[0]
            if mishap and self._group.calm_step is None:
                await self._suffer(mishap)
            if self.owned:
                await self._commit(self._random.choice(self.owned))

    async def _suffer(self, mishap):
        self._cluster.world.note(f"{self.name} of {self._group.id}: {mishap}")
        if mishap == "hang":  # It wakes as a zombie, which still believes that it owns its partitions.
            return await asyncio.sleep(self._random.uniform(0.8, 2) * _SESSION_MS / 1000)
        if mishap == "leave" and self.member_id:
            self.owned = ()
            await self._leave()
        self._forget()

    async def _ask(self, layout, version, result_of=lambda response: response, expected=(), **fields):
        request = make(layout, group_id=self._group.id, **fields)
        code, result = await self._attempt(_COORDINATOR, request, version, result_of)
        is_usual = not code or code in RETRIABLE + _MUST_REJOIN + expected
        self._checker.require(is_usual, f"{self.name}'s {layout.API_NAME} was told {code.name}")
        return code, result

    async def _take(self, partitions):
        gained = set(partitions) - set(self.owned)
        self.owned = tuple(sorted(partitions))
        self._group.on_assigned(self.member_id, self.epoch, self.owned)
        if gained:
            await self.fetch_offsets()

    async def _commit(self, partition):
        was_passed_on = self._group.has_passed_on(partition, self.member_id, self.epoch)
        offset = self._group.begin_commit(partition)
        entry = {
            "partition_index": partition,
            "committed_offset": offset,
            "committed_metadata": _label(offset),
        }
        code, _ = await self._ask(
            OffsetCommitRequest,
            9,
            lambda response: response.topics[0].partitions[0],
            member_id=self.member_id,
            generation_id_or_member_epoch=self.epoch,
            topics=[{"name": TOPIC, "partitions": [entry]}],
        )
        if not code:
            self._group.on_acknowledged(offset, was_passed_on)

    async def fetch_offsets(self):
        """Say whether a current coordinator answered. As in Kafka, a deposed one may give old offsets."""
        asked_step = self._cluster.world.steps
        is_deposed = self._cluster.is_out_of_date(self._route(_COORDINATOR), _COORDINATOR)
        topics = [{"name": TOPIC, "partition_indexes": list(PARTITIONS)}]
        code, response = await self._ask(OffsetFetchRequest, 7, topics=topics)
        if code or is_deposed:
            return False
        for each in response.topics[0].partitions:
            self._group.on_fetched(each.partition_index, each.committed_offset, asked_step)
        return True


class ClassicMember(Member):
    """JoinGroup, SyncGroup and Heartbeat. The group's leader deals the partitions out at random."""

    async def _keep_membership(self):
        if self.epoch:
            code, _ = await self._ask(HeartbeatRequest, 4, generation_id=self.epoch, member_id=self.member_id)
            if code not in _MUST_REJOIN:
                return
        self.epoch, self.owned = 0, ()
        if joined := await self._join():
            await self._sync(joined)

    async def _join(self):
        code, joined = await self._ask(
            JoinGroupRequest,
            7,
            expected=(ErrorCode.MEMBER_ID_REQUIRED,),
            session_timeout_ms=_SESSION_MS,
            rebalance_timeout_ms=_REBALANCE_MS,
            member_id=self.member_id,
            protocol_type="consumer",
            protocols=[{"name": "random", "metadata": _SUBSCRIPTION}],
        )
        if code in (ErrorCode.MEMBER_ID_REQUIRED, ErrorCode.UNKNOWN_MEMBER_ID):
            self.member_id = joined.member_id if code is ErrorCode.MEMBER_ID_REQUIRED else ""
            return await self._join()
        return None if code else joined

    async def _sync(self, joined):
        shares = defaultdict(bytes)
        for partition in PARTITIONS if joined.members else ():
            shares[self._random.choice(joined.members).member_id] += bytes([partition])
        code, synced = await self._ask(
            SyncGroupRequest,
            4,
            generation_id=joined.generation_id,
            member_id=self.member_id,
            assignments=[{"member_id": member_id, "assignment": each} for member_id, each in shares.items()],
        )
        if not code:
            self.epoch = joined.generation_id
            await self._take(synced.assignment)

    async def _leave(self):
        await self._ask(LeaveGroupRequest, 2, member_id=self.member_id)


class ConsumerMember(Member):
    """ConsumerGroupHeartbeat (KIP-848). Each heartbeat reports what the member owns."""

    async def _keep_membership(self):
        if not self.epoch:
            self.member_id = f"{self.name}-{next(self._numbers)}"
        owned = {"topic_id": self._cluster.image.topics[TOPIC].id, "partitions": list(self.owned)}
        code, response = await self._ask(
            ConsumerGroupHeartbeatRequest,
            1,
            member_id=self.member_id,
            member_epoch=self.epoch,
            rebalance_timeout_ms=_REBALANCE_MS,
            subscribed_topic_names=[TOPIC],
            topic_partitions=[owned] if self.owned else [],
        )
        if code in _MUST_REJOIN:
            self._forget()
        elif not code:
            self.epoch, given = response.member_epoch, response.assignment
            await self._take(
                [p for each in given.topic_partitions for p in each.partitions] if given else self.owned
            )

    async def _leave(self):
        await self._ask(ConsumerGroupHeartbeatRequest, 1, member_id=self.member_id, member_epoch=-1)
