"""Members of a share group, and what the partitions' leaders must never hand them.

As in Kafka, a deposed leader may go on handing out records from its old copy, though it can store no
acknowledgement. So a delivery is judged only if its broker was up to date.
"""

import asyncio
import math
from collections import defaultdict
from dataclasses import dataclass

from mqhost.metadata.nodes import OFFSETS_TOPIC
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.share_acknowledge import ShareAcknowledgeRequest
from mqhost.protocol.messages.share_fetch import ShareFetchRequest
from mqhost.protocol.messages.share_group_heartbeat import ShareGroupHeartbeatRequest
from tests.simulation.clients import RETRIABLE, Client
from tests.simulation.cluster import Connection
from tests.simulation.groups import PARTITIONS, TOPIC
from tests.support.share import ACCEPT, GAP, REJECT, RELEASE, RENEW
from tools.wire import make

GROUP = "workers"
_LOCK_MS, _DELIVERY_LIMIT, _TIMEOUT_MS = 1000, 10, 1200
_USUAL = (
    *RETRIABLE,
    ErrorCode.UNKNOWN_TOPIC_ID,
    ErrorCode.INVALID_RECORD_STATE,
    ErrorCode.UNKNOWN_MEMBER_ID,
    ErrorCode.FENCED_MEMBER_EPOCH,
    ErrorCode.GROUP_ID_NOT_FOUND,
)
SETTINGS = {
    "share.coordinator.state.topic.num.partitions": 1,
    "share.coordinator.state.topic.prune.interval.ms": 1500,
    "share.coordinator.snapshot.update.records.per.snapshot": 7,
    "group.share.min.record.lock.duration.ms": _LOCK_MS,
    "group.share.record.lock.duration.ms": _LOCK_MS,
    "group.share.delivery.count.limit": _DELIVERY_LIMIT,
    "group.share.partition.max.record.locks": 100,
}


@dataclass
class Lock:
    """The member surely holds its records until it lets go, the time is up, or the leader changes."""

    connection: Connection
    leader_epoch: int
    expires_ms: int
    is_let_go: bool = False


@dataclass
class Fate:
    """Of one record."""

    lock: Lock | None = None
    delivery_count: int = 0  # The highest that a member saw.
    may_be_finished: bool = False  # A member asked for that, whatever the reply.
    finished_step: float = math.inf  # When that was first confirmed.


class ShareGroup:
    """All that the members were told."""

    def __init__(self, cluster, size, *, reads_committed):
        self.members = [ShareMember(cluster, f"worker-{number}", self) for number in range(size)]
        self.reads_committed = reads_committed
        self.is_calm = False  # The members have stopped failing.
        self.fates = defaultdict(Fate)  # By partition and offset.
        self._cluster = cluster

    @property
    def settings(self):
        level = "read_committed" if self.reads_committed else "read_uncommitted"
        return {"share.auto.offset.reset": "earliest", "share.isolation.level": level}

    def on_delivered(self, key, offset, delivery_count, lock, asked_step):
        """`lock` is None if the broker was out of date."""
        checker, fate = self._cluster.checker, self.fates[key, offset]
        history, name = checker.history(key), f"offset {offset} of {key[0]}-{key[1]}"
        checker.require(delivery_count <= _DELIVERY_LIMIT, f"{name} was delivered {delivery_count} times")
        fate.delivery_count = max(fate.delivery_count, delivery_count)
        if self.reads_committed and not (entry := history.committed[offset]).header.is_control:
            checker.on_read_committed(key, entry.value(offset), True)
        # Below a log's start an acknowledgement succeeds and does nothing, and replicas' starts differ.
        if lock is None or offset < history.deleted_offset:
            return
        checker.require(asked_step <= fate.finished_step, f"{name} came back after it was finished")
        if self._is_held(key, lock):
            checker.require(not self._is_held(key, fate.lock), f"{name} is held by two members")
            fate.lock = lock

    def _is_held(self, key, lock):
        return (
            lock is not None
            and not lock.is_let_go
            and lock.connection.is_open
            and lock.leader_epoch == self._cluster.image.partition(*key).leader_epoch
            and _kafka_ms(lock.connection.process) < lock.expires_ms
        )

    def unfinished(self):
        """Replies get lost, so a record that was seen in its later deliveries may have run out of them."""
        for key in ((TOPIC, partition) for partition in PARTITIONS):
            history = self._cluster.checker.history(key)
            for offset, entry in list(enumerate(history.committed))[history.deleted_offset :]:
                fate = self.fates[key, offset]
                if (
                    fate.may_be_finished
                    or fate.delivery_count > _DELIVERY_LIMIT // 2
                    or entry.header.is_control
                ):
                    continue
                if not self.reads_committed or history.is_visible.get(entry.value(offset)):
                    return [f"the share group has lost offset {offset} of {key[0]}-{key[1]}"]
        return []


def _kafka_ms(process):
    return process.broker.environment.clock.kafka.now_ms()


class ShareMember(Client):
    """Reads one partition at a time. Now and then it renews its locks, outstays them, or hangs up."""

    def __init__(self, cluster, name, group):
        super().__init__(cluster, name, 60)
        self._group = group
        self._member_epoch, self._assigned = 0, []

    async def run(self):
        while True:
            await self._heartbeat()
            await self._pause()
            if self._assigned:
                self._key = TOPIC, self._random.choice(self._assigned)
                self._connection = Connection(self._cluster, self._route(self._key))
                # An id for each session, since a late request on the old connection could end the new one.
                self._member_id, self._session_epoch = f"{self.name}-{next(self._numbers)}", 0
                for _ in range(self._random.randint(2, 12)):
                    if not await self._work():
                        break
                self._connection.close()

    async def _heartbeat(self):
        request = ShareGroupHeartbeatRequest(
            group_id=GROUP,
            member_id=self.name,
            member_epoch=self._member_epoch,
            subscribed_topic_names=[TOPIC],
        )
        code, response = await self._attempt((OFFSETS_TOPIC, 0), request, 1, lambda response: response)
        self._checker.require(not code or code in _USUAL, f"{self.name}'s heartbeat was told {code.name}")
        self._member_epoch = 0 if code else response.member_epoch
        if not code and response.assignment:
            self._assigned = [p for each in response.assignment.topic_partitions for p in each.partitions]

    async def _work(self):
        """Say whether the session goes on."""
        cluster, key, connection = self._cluster, self._key, self._connection
        asked_step, lock = cluster.world.steps, None
        if connection.is_open and not cluster.is_out_of_date(connection.broker_id, key):
            epoch = cluster.image.partition(*key).leader_epoch
            lock = Lock(connection, epoch, _kafka_ms(connection.process) + _LOCK_MS)
        data = await self._ask(
            ShareFetchRequest,
            max_wait_ms=300,
            min_bytes=1,
            max_records=(count := self._random.choice((1, 4, 50))),
            batch_size=count,
            share_acquire_mode=self._random.randrange(2),
        )
        if data is None or not data.acquired_records:
            return data is not None
        self._checker.on_fetched(key, data.records)
        held = []
        for each in data.acquired_records:
            for offset in range(each.first_offset, each.last_offset + 1):
                self._group.on_delivered(key, offset, each.delivery_count, lock, asked_step)
                held.append(offset)
        await self._pause()
        mishap = self._random.choices((None, "renew", "hang", "crash"), (20, 2, 1, 1))[0]
        if mishap and not self._group.is_calm:
            cluster.world.note(f"{self.name}: {mishap}")
            if mishap == "crash" or (mishap == "renew" and not await self._renew(held, lock)):
                return False
            await asyncio.sleep(self._random.uniform(0.5, 1.5) * _LOCK_MS / 1000)
        if lock:
            lock.is_let_go = True
        return await self._acknowledge(held)

    async def _renew(self, held, lock):
        renewed_ms = _kafka_ms(self._connection.process) + _LOCK_MS
        data = await self._ask(ShareAcknowledgeRequest, dict.fromkeys(held, RENEW), is_renew_ack=True)
        if data and lock:
            lock.expires_ms = renewed_ms
        return data is not None

    async def _acknowledge(self, held):
        committed, weights = (
            self._checker.history(self._key).committed,
            (8, 1, 0 if self._group.is_calm else 2),
        )
        types = {
            offset: GAP
            if committed[offset].header.is_control
            else self._random.choices((ACCEPT, REJECT, RELEASE), weights)[0]
            for offset in held
        }
        finished = [self._group.fates[self._key, offset] for offset in held if types[offset] != RELEASE]
        for fate in finished:
            fate.may_be_finished = True
        if await self._ask(ShareAcknowledgeRequest, types) is None:
            return False
        for fate in finished:
            fate.finished_step = min(fate.finished_step, self._cluster.world.steps)
        return True

    async def _ask(self, layout, types=None, **fields):
        """The reply's entry for the partition, or None after an error."""
        batches = [
            {"first_offset": offset, "last_offset": offset, "acknowledge_types": [kind]}
            for offset, kind in sorted((types or {}).items())
        ]
        partitions = [{"partition_index": self._key[1], "acknowledgement_batches": batches}]
        request = make(
            layout,
            group_id=GROUP,
            member_id=self._member_id,
            share_session_epoch=self._session_epoch,
            topics=[{"topic_id": self._cluster.image.topics[TOPIC].id, "partitions": partitions}],
            **fields,
        )
        self._session_epoch += 1
        connection, code, data = self._connection, ErrorCode.NETWORK_EXCEPTION, None
        if response := await self._cluster.request(connection.broker_id, request, 2, _TIMEOUT_MS, connection):
            topics = layout.RESPONSE.FIELDS["responses"].kind
            empty = topics.FIELDS["partitions"].kind()
            data = response.responses[0].partitions[0] if response.responses else empty
            code = ErrorCode(response.error_code or data.error_code)
        if not code:
            return data
        self._checker.require(code in _USUAL, f"{self.name}'s {layout.API_NAME} was told {code.name}")
        self._routes.pop(self._key, None)
        await asyncio.sleep(0.15)
        return None
