"""Mending a damaged replica from a sound one. Kafka leaves this to an operator.

Suppose that broker 1 leads with the ISR 1,2,3 in leader epoch 7, and finds a bad checksum at offset 40.

1. It records a `log_damaged` event. It goes on serving what it can, and refuses reads of the damaged batch.
2. It asks one in-sync follower after another to read its whole replica. Broker 2 finds its own undamaged.
3. It asks the controller to give its replica up. Epoch 8 begins, with leader 2 and the ISR 2,3.
4. It learns of epoch 8, and empties its log before it fetches in that epoch.
5. It copies broker 2's log like any follower that is behind, rejoins the ISR, and records `log_mended`.

A damaged follower does the same, and asks only its leader. The whole log is copied, and not only the
damaged batch, because each replica compacts at its own pace: a piece of another's log could bring back a
key whose tombstone this one has already dropped.

If the last in-sync replica cannot even be opened, it asks the replicas outside the ISR too, and gives way to
one that has its last batch, and so its whole log.

Invariant: a replica is emptied only when no election can choose it, and its leader's log was read in full
and found sound. With no such leader nothing is deleted, and step 2 is repeated until there is one.
"""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from mqhost.bus.bus import CONTROLLER
from mqhost.bus.messages.broker import CheckReplica, GetLogEnds
from mqhost.bus.messages.controller import GiveUpReplica
from mqhost.disk.damage import DamagedLogError
from mqhost.disk.leader_epochs import EpochStart, LeaderEpochs
from mqhost.disk.log import Log
from mqhost.errors import MqhostError
from mqhost.metadata.nodes import PartitionState, TopicPartition
from mqhost.observe.events import EventKind
from mqhost.observe.repeats import Repeats
from mqhost.replication.links.protocol import LinkKey
from mqhost.replication.replica import Replica, ReplicaHost

_NO_SOUND_PEER = "no other replica is sound, and {}"
_ONLY_SHORTER_PEERS = (
    "the sound replicas may lack its newest records, and {}. To go on without those records, "
    "stop this broker, run `mqhost partition elect TOPIC PARTITION --unclean`, and start it again"
)


@dataclass
class _DamagedReplica:
    topic_id: bytes
    damage: DamagedLogError
    is_still_damaged: Callable[[], bool]  # Retention, truncation or deleting the topic may remove the damage.
    empty: Callable[[], None]
    asking: asyncio.Task[None] | None = None
    request: GiveUpReplica | None = None  # The latest. The controller may carry it out, answered or not.
    unsound_peers: set[int] = field(default_factory=set)
    shorter_peers: set[int] = field(default_factory=set)  # Sound, but not known to have our whole log.
    failures: Repeats = field(default_factory=Repeats)


class Mender:
    def __init__(self, host: ReplicaHost, replicas: Mapping[LinkKey, Replica]) -> None:
        self._host = host
        self._environment = host.environment
        self._replicas = replicas
        self._damaged: dict[TopicPartition, _DamagedReplica] = {}
        self._refilling: dict[TopicPartition, bytes] = {}  # The topic id of each replica that was emptied.
        self._scrubs: dict[Log, asyncio.Task[bool]] = {}

    def on_unopened(self, key: TopicPartition, topic_id: bytes, damage: DamagedLogError) -> None:
        """The broker found damage as it started, and left the log's files alone.

        They are set aside and never deleted, because the controller may have elected a shorter replica.
        """
        logs = self._host.logs
        self._begin(
            key, _DamagedReplica(topic_id, damage, lambda: key in logs.unopened, lambda: logs.set_aside(key))
        )

    def on_damage(self, log: Log, damage: DamagedLogError) -> None:
        segment = next((each for each in log.segments if each.path == damage.path), None)
        truncations = log.truncations

        def is_still_damaged() -> bool:
            return not log.is_deleted and log.truncations == truncations and segment in log.segments

        def empty() -> None:
            log.restart_at(log.log_start_offset)

        self._begin(
            (log.topic, log.partition), _DamagedReplica(log.topic_id, damage, is_still_damaged, empty)
        )

    def _begin(self, key: TopicPartition, damaged: _DamagedReplica) -> None:
        if damaged.is_still_damaged() and self._find(key) is None:
            self._damaged[key] = damaged
            self._report(EventKind.LOG_DAMAGED, key, "is damaged", str(damaged.damage))
            self._ask_soon(key)

    def damage(self) -> dict[TopicPartition, DamagedLogError]:
        """What is wrong with each replica that is still damaged."""
        return {key: each.damage for key, each in self._damaged.items() if each.is_still_damaged()}

    def _find(self, key: TopicPartition) -> _DamagedReplica | None:
        if key in self._damaged and not self._damaged[key].is_still_damaged():
            del self._damaged[key]
        return self._damaged.get(key)

    def on_tick(self) -> None:
        for key in list(self._damaged):
            self._ask_soon(key)

    def on_metadata(self, key: TopicPartition, topic_id: bytes, state: PartitionState) -> None:
        """Call it before the replica takes up the state, so that it cannot fetch with its damaged log."""
        broker_id = self._environment.broker_id
        if key in self._refilling and broker_id in state.isr and self._refilling.pop(key) == topic_id:
            self._report(EventKind.LOG_MENDED, key, "is whole again", "it was copied from a sound replica")
        damaged = self._find(key)
        if damaged is None:
            return
        if state.leader != broker_id:
            damaged.shorter_peers.clear()
        request = damaged.request
        if request is None or state.leader_epoch == request.leader_epoch:
            return self._ask_soon(key)
        # Empty the log now or not at all: once the replica fetches in this epoch, it may rejoin the ISR.
        damaged.request = None
        if (
            state.leader != request.sound_broker_id
            or state.leader_epoch != request.leader_epoch + 1
            or broker_id in state.isr + state.eligible_leaders
        ):
            return self._ask_soon(key)
        try:
            damaged.empty()
        except OSError as error:
            return self._host.alarm.report(key, error, "mend")
        del self._damaged[key]
        self._refilling[key] = topic_id

    def _ask_soon(self, key: TopicPartition) -> None:
        if (damaged := self._find(key)) and (damaged.asking is None or damaged.asking.done()):
            damaged.asking = self._environment.tasks.spawn(self._ask(key, damaged))

    async def _ask(self, key: TopicPartition, damaged: _DamagedReplica) -> None:
        """Look for a sound replica, and ask to give this one up. If that fails, the next tick tries again."""
        own_id, state = self._environment.broker_id, self._environment.image.partition(*key)
        if state is None:
            return
        # Followers cannot fetch from a log that is not open, so they would never rejoin its ISR.
        is_stuck = state.isr == (own_id,) and key in self._host.logs.unopened
        in_sync = state.isr if state.leader == own_id else (state.leader,)
        for peer_id in state.replicas if is_stuck else in_sync:
            request = GiveUpReplica(own_id, damaged.topic_id, key[1], state.leader_epoch, peer_id, is_stuck)
            with suppress(MqhostError):
                if peer_id != own_id and await self._can_take_over(key, damaged, request):
                    damaged.request = request
                    return await self._environment.ask(CONTROLLER, request)
        ruled_out = damaged.unsound_peers | damaged.shorter_peers | {own_id}
        if ruled_out.issuperset(state.replicas) and damaged.failures.is_news():
            template = _ONLY_SHORTER_PEERS if damaged.shorter_peers else _NO_SOUND_PEER
            news = "cannot be mended, and is left as it is"
            self._report(EventKind.STORAGE_FAILED, key, news, template.format(damaged.damage))

    async def _can_take_over(
        self, key: TopicPartition, damaged: _DamagedReplica, call: GiveUpReplica
    ) -> bool:
        environment, peer = self._environment, self._environment.image.brokers.get(call.sound_broker_id)
        if peer is None or peer.id in damaged.shorter_peers:
            return False  # A shorter peer cannot grow while we lead, so it is not read again.
        if not await environment.ask(peer.address, CheckReplica(call.topic_id, key[1], call.leader_epoch)):
            damaged.unsound_peers.add(peer.id)
            return False
        if call.has_whole_log and not await self._has_our_last_batch(peer.address, key):
            damaged.shorter_peers.add(peer.id)
            return False
        # While we waited, our replica may have fetched in a later epoch, and so be counted on again.
        now = environment.image.partition(*key)
        return now is not None and now.leader_epoch == call.leader_epoch

    async def _has_our_last_batch(self, address: str, key: TopicPartition) -> bool:
        """If so the peer has every batch, as logs with the same epoch at an offset are equal up to there."""
        (end,) = await self._environment.ask(address, GetLogEnds([key]))
        last = await self._host.logs.last_batch_of_unopened(key)
        if last is None or last.last_offset >= end.offset:
            return False
        epochs = LeaderEpochs([EpochStart(*start) for start in end.epoch_starts])
        return epochs.epoch_at(last.last_offset) == last.leader_epoch

    async def check_replica(self, call: CheckReplica) -> bool:
        """The other side of step 2: read our whole replica for a peer, and say whether it is sound."""
        replica = self._replicas.get((call.topic_id, call.partition))
        if replica is None or replica.state.leader_epoch != call.leader_epoch:
            raise MqhostError("The replica is not in that leader epoch.")
        if self._find(replica.key):
            return False
        log = replica.log
        if log not in self._scrubs:  # A long log outlasts the call, and the next call joins the same scrub.
            self._scrubs[log] = self._environment.tasks.spawn(self._scrub(log))
        return await self._scrubs[log]

    async def _scrub(self, log: Log) -> bool:
        try:
            if not await self._host.logs.scrub(log):
                raise MqhostError("The replica was truncated or deleted while it was read.")
            return True
        except OSError:
            return False
        finally:
            del self._scrubs[log]

    def _report(self, kind: EventKind, key: TopicPartition, news: str, cause: str) -> None:
        text = f"Broker {self._environment.broker_id}'s replica of {key[0]}-{key[1]} {news}"
        self._environment.report(kind, key, text, cause)
