"""One seed: a cluster of some shape works through faults, is healed, and must then be whole."""

import random
import traceback
from typing import NamedTuple

from tests.simulation import compacted, groups, share_groups, time_jumps
from tests.simulation.checker import read_log
from tests.simulation.clients import CarelessProducer, Consumer, IdempotentProducer, TransactionalProducer
from tests.simulation.cluster import PATIENCE_MS, SimulatedCluster
from tests.simulation.compacted import LEDGER, LedgerWriter, latest_values
from tests.simulation.nemesis import SCRATCH, Nemesis, Promise
from tests.simulation.world import Violation

_FAULTS_MS = 5000
_LOOK_INTERVAL_MS = 100
_KEYS = [("orders", 0), ("orders", 1)]
_COMPACTED = ("table", 0)


class Outcome(NamedTuple):
    seed: int
    failure: str  # Empty if it passed.
    journal: list
    steps: int
    committed_records: int

    def __str__(self):
        verdict = f"failed: {self.failure}" if self.failure else "passed"
        return f"Seed {self.seed} {verdict}\nReplay it with: python -m tests.simulation --seed {self.seed}"


def simulate(seed, *, promise=None, faults=None, has_ledger=False, member_class=None, shares=False):
    chance = random.Random(f"shape {seed}")
    advances_time = promise is None and seed % 4 == 3
    shares = shares or (promise is None and seed % 3 == 1)
    promise = promise or chance.choices(list(Promise), (3, 4, 3, 1))[0]
    with _shape_cluster(seed, chance, promise) as cluster:
        failure = ""
        try:
            _play(cluster, chance, promise, faults, has_ledger, member_class, advances_time, shares)
        except Violation as violation:
            failure = str(violation)
        except Exception:
            failure = traceback.format_exc()
        committed = sum(len(history.committed) for history in cluster.checker.histories.values())
        return Outcome(seed, failure, list(cluster.world.journal), cluster.world.steps, committed)


def _shape_cluster(seed, chance, promise):
    settings = {
        "min.insync.replicas": 2 if promise in (Promise.ONE_DISK, Promise.FLUSHED) else chance.randint(1, 2),
        "replica.lag.max.messages": chance.choice((-1, -1, -1, 4)),
        "auto.leader.rebalance.enable": chance.choice(("true", "false")),
        "leader.imbalance.check.interval.seconds": 2,
        "log.cleaner.backoff.ms": 200,
    }
    if promise is Promise.FLUSHED:
        settings["log.flush.interval.messages"] = 1
    if promise is Promise.NOTHING:
        settings["unclean.leader.election.enable"] = "true"
    shape = {
        "brokers": chance.choice((3, 3, 4)),
        "timings": chance.choice(("fast", "fast", "fast", "kafka")),
        "ring_bytes": chance.choice((256, 1024, 16384)),
    }
    cluster = SimulatedCluster(seed, settings=settings | groups.SETTINGS | share_groups.SETTINGS, **shape)
    cluster.checker.is_strict = promise is not Promise.NOTHING
    if seed % 4 == 2:  # A third of the reads must wait for the disk, and the log can change meanwhile.
        cache = random.Random(f"cache {seed}")
        for broker_id in range(1, shape["brokers"] + 1):
            cluster.disks[broker_id].is_cached = lambda path: cache.random() > 1 / 3
    cluster.world.note(f"{promise.value}; {shape}; {settings}")
    return cluster


def _play(cluster, chance, promise, faults, has_ledger, member_class, advances_time, shares):
    cluster.wait(cluster.up())
    settings = chance.choice(({}, {"internal.segment.bytes": 1000}))
    if settings and chance.random() < 0.6:
        settings["retention.bytes"] = chance.choice((0, 1500))
    replicas = chance.choice((2, 3, 3, 3))
    cluster.world.note(f"the topic has {settings}")
    assignments = [chance.sample(cluster.broker_ids, replicas) for _ in _KEYS]
    cluster.wait(cluster.create_topic("orders", assignments, settings))

    start = cluster.outside.create_task
    cluster.checker.unfollowed = {SCRATCH, _COMPACTED, LEDGER}
    producers = {key: IdempotentProducer(cluster, f"idempotent-{key[1]}", 300) for key in _KEYS}
    if chance.random() < 0.25:
        settings = {
            "cleanup.policy": "compact",
            "internal.segment.bytes": 700,
            "min.cleanable.dirty.ratio": 0,
        }
        cluster.wait(cluster.create_topic(_COMPACTED[0], assignments[:1], settings))
        producers[_COMPACTED] = IdempotentProducer(cluster, "keyed", 150)
    writing = [start(producer.run(key)) for key, producer in producers.items()]
    writing.append(start(CarelessProducer(cluster, "careless", 250).run([*_KEYS, SCRATCH])))
    transactors = []
    if cluster.checker.is_strict and chance.random() < 0.6:
        transactors = [TransactionalProducer(cluster, "transactor", 300, bumps_epoch=chance.random() < 0.6)]
        writing.append(start(transactors[0].run(_KEYS)))
    consumers = [
        Consumer(cluster, "consumer", 300, key, read_committed=chance.random() < 0.7) for key in _KEYS
    ]
    for consumer in consumers:
        start(consumer.run())
    ledger_writer = None
    if has_ledger or (cluster.checker.is_strict and chance.random() < 0.2):
        cluster.wait(cluster.create_topic(LEDGER[0], assignments[:1], compacted.SETTINGS))
        ledger_writer = LedgerWriter(cluster)
        writing.append(start(ledger_writer.run([LEDGER])))
    group = None
    if member_class or (cluster.checker.is_strict and chance.random() < 0.4):
        member_class = member_class or chance.choice((groups.ClassicMember, groups.ConsumerMember))
        group = groups.Group(cluster, member_class, size=chance.choice((2, 2, 3)))
        consuming = [start(member.run()) for member in group.members]
    share_group = None
    if shares and cluster.checker.is_strict:
        share_group = share_groups.ShareGroup(cluster, 3, reads_committed=chance.random() < 0.5)
        cluster.wait(cluster.configure_group(share_groups.GROUP, share_group.settings))
        sharing = [start(member.run()) for member in share_group.members]

    if advances_time:
        start(time_jumps.advance_now_and_then(cluster, chance, _FAULTS_MS))
    nemesis = Nemesis(cluster, promise, faults)
    nemesis.run(_FAULTS_MS)
    nemesis.heal()

    if group:
        group.calm_down()
    if share_group:
        share_group.is_calm = True
    _await(cluster, lambda: _unsettled(cluster))
    before = {producer: len(producer.acknowledged) for producer in producers.values()}
    _await(cluster, lambda: [f"{p.name} cannot write" for p in before if len(p.acknowledged) == before[p]])
    for task in writing:
        task.cancel()
    if group:
        _await(cluster, group.unsettled)
        for task in consuming:
            task.cancel()
    if share_group:
        _await(cluster, lambda: _unfinished(cluster) or share_group.unfinished())
        for task in sharing:
            task.cancel()
    _await(cluster, lambda: _unsettled(cluster) or _unfinished(cluster) or _unread(cluster, consumers))
    if ledger_writer:
        ledger_writer.check(
            {b: cluster.replica(b, LEDGER).log for b in cluster.image.partition(*LEDGER).replicas}
        )
    _check_equal(cluster)
    if advances_time and cluster.checker.is_strict:
        time_jumps.check_ages(cluster)
    for transactor in transactors:
        _check_atomic(cluster, transactor.transactions)
    if _COMPACTED in producers and cluster.checker.is_strict:
        _check_latest_values(cluster, producers[_COMPACTED])
    if group:
        cluster.wait(start(group.check_final_offsets()))


def _await(cluster, complaints):
    deadline_ms = cluster.world.now_ms + PATIENCE_MS
    while found := complaints():
        if cluster.world.now_ms > deadline_ms:
            raise Violation(f"{PATIENCE_MS} ms after healing, " + "; ".join(found))
        cluster.advance(_LOOK_INTERVAL_MS)


def _unsettled(cluster):
    return [
        f"{key} is not whole: {state}"
        for key, state in cluster.image.partitions()
        if len(state.isr) < len(state.replicas) or state.adding_replicas or state.removing_replicas
    ]


def _unfinished(cluster):
    """Every replica has come as far, all of it is committed, and no transaction is open."""
    for key, state in cluster.image.partitions():
        replicas = [cluster.replica(broker_id, key) for broker_id in state.replicas]
        if not all(replicas):
            return [f"{key} lacks a replica"]
        logs = [replica.log for replica in replicas]
        ends = [(log.last_stable_offset, log.high_watermark, log.log_end_offset) for log in logs]
        if len({offset for offsets in ends for offset in offsets}) > 1:
            return [f"the stable offsets, high watermarks and ends of {key} on {state.replicas} are {ends}"]
    coordinators = (p.broker.transactions for p in cluster.run.brokers.values() if p.is_listening)
    return [f"{summary} is left open" for each in coordinators for summary in each.summaries()]


def _unread(cluster, consumers):
    return [
        f"the consumer of {consumer.key} is stuck at offset {consumer.offset}"
        for consumer in consumers
        if consumer.offset < len(cluster.checker.history(consumer.key).committed)
    ]


def _check_equal(cluster):
    for key, state in cluster.image.partitions():
        logs = [cluster.replica(broker_id, key).log for broker_id in state.replicas]
        start_offset = max(log.log_start_offset for log in logs)
        first, *others = (
            latest_values(log) if key in (_COMPACTED, LEDGER) else read_log(log, start_offset) for log in logs
        )
        if any(other != first for other in others):
            raise Violation(f"the replicas of {key} differ")


def _check_latest_values(cluster, producer):
    latest = latest_values(cluster.replica(cluster.image.partition(*_COMPACTED).leader, _COMPACTED).log)
    for key, values in producer.sent.items():
        later = values[values.index(latest[key]) + 1 :] if key in latest else values
        if lost := [value for value in later if value in producer.acknowledged]:
            raise Violation(f"the compacted topic lost {lost[-1]}, the latest value of its key")


def _check_atomic(cluster, transactions):
    for transaction in transactions:
        visible = {cluster.checker.history(k).is_visible.get(value, False) for k, value in transaction.writes}
        if len(visible) > 1 or not visible <= set(transaction.outcomes):
            raise Violation(f"read_committed sees {visible} of {transaction}")
