"""One soak: start a cluster and its clients, inflict the faults, let all settle, and judge what is left."""

import faulthandler
import pprint
from collections import Counter
from dataclasses import dataclass, field

from confluent_kafka import Consumer, KafkaError, KafkaException

from mqhost import Cluster
from mqhost.errors import MqhostError, WaitTimeoutError
from tests.soak import clients
from tests.soak.checker import find_anomalies
from tests.soak.clients import COMPACTED, ECHOES, EVENTS, EXPIRING, NEXT_STAGE, PARTITIONS, RESULTS
from tests.soak.history import Anomaly, History
from tests.soak.impatient_client import ImpatientClient
from tests.soak.nemesis import RECOVERY_TIMEOUT_SECONDS, SESSION_TIMEOUT_MS, Nemesis
from tests.soak.replicas import StoredLog, compare_replicas
from tools.waiting import until

BROKERS = 4
SETTINGS = {
    "min.insync.replicas": 2,
    "broker.session.timeout.ms": SESSION_TIMEOUT_MS,
    "broker.heartbeat.interval.ms": SESSION_TIMEOUT_MS // 6,
    "replica.lag.time.max.ms": SESSION_TIMEOUT_MS,
    "log.roll.ms": 5000,  # So that the internal topics are compacted too.
    "log.cleaner.backoff.ms": 1000,
    "leader.imbalance.check.interval.seconds": 5,
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.num.partitions": 3,
    "share.coordinator.state.topic.num.partitions": 3,
    "share.coordinator.state.topic.prune.interval.ms": 5000,
    "group.share.max.delivery.count.limit": 25,
}
_SHARE_GROUP_SETTINGS = {
    "share.auto.offset.reset": "earliest",
    "share.isolation.level": "read_committed",
    "share.delivery.count.limit": 25,  # So that no record runs out of deliveries, and each must be accepted.
}
_SMALL_SEGMENTS = {"internal.segment.bytes": 64 * 1024}
TOPICS = {
    EVENTS: {},
    RESULTS: {},
    ECHOES: {},
    COMPACTED: {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": 0.1, **_SMALL_SEGMENTS},
    EXPIRING: {"retention.bytes": 64 * 1024, **_SMALL_SEGMENTS},
}


@dataclass
class Report:
    faults: Counter = field(default_factory=Counter)
    figures: dict = field(default_factory=dict)
    anomalies: list = field(default_factory=list)


class Soak:
    def __init__(self, seed, data_dir, say=print):
        self.report = Report()
        self.history = History(
            compacted_topics=(COMPACTED,),
            processed_topics=tuple(NEXT_STAGE),
            shared_topics=clients.SHARED_TOPICS,
        )
        self.cluster = Cluster(BROKERS, config=SETTINGS, data_dir=data_dir)
        self._seed = seed
        self._data_dir = data_dir
        self._say = say
        self._events = {}
        self._clients = []

    def run(self, faults):
        snapshot = None
        with self.cluster:
            for name, config in TOPICS.items():
                self.cluster.create_topic(name, PARTITIONS, 3, config)
            self.cluster.alter_group(clients.SHARE_GROUP, _SHARE_GROUP_SETTINGS)
            self._start_clients()
            try:
                self._wait_for_progress()  # The nemesis then finds the share state's partitions too.
                nemesis = Nemesis(self.cluster, self._seed, self._wait_for_progress, self._say)
                self.report.faults = nemesis.counts
                nemesis.run(faults)
                snapshot = self._settle()
            except (MqhostError, TimeoutError) as error:
                self._found("stuck", str(error))
            finally:
                for client in self._clients:
                    client.stopping.set()
                self._note_events()
        if snapshot:
            self._judge(snapshot)
            self._count()
        self._judge_processes()
        return self.report

    def _found(self, kind, detail):
        self.report.anomalies.append(Anomaly(kind, detail))

    def _start_clients(self):
        def start(kind, name, **options):
            self._clients.append(
                kind(name, self.cluster.bootstrap_servers, self.history, self._seed, **options)
            )
            self._clients[-1].start()
            return self._clients[-1]

        self._writers = [start(clients.Writer, f"writer{n}") for n in (1, 2)] + [
            start(ImpatientClient, "impatient")
        ]
        self._processors = [start(clients.Processor, f"processor{n}") for n in (1, 2)]
        # With more members than partitions, each partition is given to two.
        self._workers = [start(clients.Worker, f"worker{n + 1}") for n in range(PARTITIONS + 1)]
        self._readers = [start(clients.Reader, "assigned")] + [
            start(clients.Reader, f"{group_id}{n}", group_id=group_id, group=group)
            for group_id, group in (("classic", clients.CLASSIC_GROUP), ("consumer", clients.CONSUMER_GROUP))
            for n in (1, 2)
        ]

    def _wait(self, wanted, obstacles):
        """Wait until `obstacles` returns none."""

        def look():
            for client in self._clients:
                if client.failure:
                    raise MqhostError(f"{client.name} failed: {client.failure!r}")
            return obstacles()[:5]

        try:
            until(look, lambda found: not found, RECOVERY_TIMEOUT_SECONDS)
        except TimeoutError as error:
            with open(self._data_dir / "stuck.txt", "a") as evidence:
                faulthandler.dump_traceback(evidence)
                pprint.pprint(self.cluster.snapshot(), evidence)
            raise TimeoutError(f"waiting for {wanted}: {error}") from None

    def _expect(self, wanted, obstacles):
        """Go on even if it never comes: the checker may show why."""
        try:
            self._wait(wanted, obstacles)
        except TimeoutError as error:
            self._found("stuck", str(error))

    def _wait_for_progress(self):
        teams = {client.name: [client] for client in (*self._writers, self._readers[0])}
        teams["processors"] = self._processors
        teams["workers"] = self._workers
        before = {name: _successes(team) for name, team in teams.items()}
        self._wait("progress", lambda: [name for name in teams if _successes(teams[name]) == before[name]])
        self._note_events()

    def _note_events(self):
        self._events |= {event.number: event for event in self.cluster.events()}

    def _stop(self, team):
        for client in team:
            client.stopping.set()
        self._wait("clients to finish", lambda: [client.name for client in team if client.is_alive()])

    def _settle(self):
        self._say("settling")
        self._expect("retention and compaction to have run", self._uncleaned)
        self._stop(self._writers)
        self._expect("the processors to catch up", self._unprocessed)
        self._stop(self._processors)
        self._expect("every transaction to end, and every replica to catch up", self._unsettled)
        for topic in (COMPACTED, EXPIRING):
            self.cluster.run_cleanup(topic)
        self._read_everything()
        self._expect("every group to have read every record", self._unread)
        self._expect("the share group to have finished every record", self._unshared)
        self._stop(self._readers + self._workers)
        self._expect("every replica to catch up", self._unsettled)
        self.cluster.wait_until_healthy(timeout=RECOVERY_TIMEOUT_SECONDS)
        return self.cluster.snapshot()

    def _uncleaned(self):
        self._note_events()
        seen = {(event.kind, event.topic) for event in self._events.values()}
        return sorted({("segments_deleted", EXPIRING), ("log_compacted", COMPACTED)} - seen)

    def _unprocessed(self):
        seen = set(self._readers[0].values)
        sends = [send for operation in list(self.history.operations) for send in list(operation.sends)]
        processed = {send.source for send in sends if send.value in seen}
        return [
            send
            for send in sends
            if send.value not in processed
            and (send.partition[0] == EVENTS or (send.partition[0] == RESULTS and send.value in seen))
        ]

    def _unsettled(self):
        snapshot = self.cluster.snapshot()
        return list(snapshot.transactions) + [
            partition
            for partition in snapshot.partitions
            if partition.stale or {log.end_offset for log in partition.logs} != {partition.last_stable_offset}
        ]

    def _unread(self):
        everything = {
            read.value for read in self.history.final_reads if read.partition[0] in clients.READ_TOPICS
        }
        unread = {}
        for reader in self._readers:
            unread[reader.group_id] = unread.get(reader.group_id, everything) - reader.values
        return [(group_id, min(values), len(values)) for group_id, values in unread.items() if values]

    def _unshared(self):
        # Not by its lag, which also counts the markers that librdkafka leaves unacknowledged.
        try:
            self.cluster.wait_until_consumed(clients.SHARE_GROUP, timeout=0)
        except WaitTimeoutError as error:
            return [str(error)]
        return []

    def _read_everything(self):
        settings = {"group.id": "final", "enable.partition.eof": True, "auto.offset.reset": "earliest"}
        consumer = Consumer(self.cluster.client_config() | settings | {"enable.auto.commit": False})
        consumer.assign(clients.from_the_start(TOPICS))
        unfinished = {(topic, index) for topic in TOPICS for index in range(PARTITIONS)}
        while unfinished:
            if (message := consumer.poll(RECOVERY_TIMEOUT_SECONDS)) is None:
                raise TimeoutError(f"the last read did not reach the end of {sorted(unfinished)}")
            if message.error() is None:
                self.history.final_reads.append(clients.as_read(message))
            elif message.error().code() == KafkaError._PARTITION_EOF:
                unfinished.discard((message.topic(), message.partition()))
            else:
                raise KafkaException(message.error())
        consumer.close()

    def _judge(self, snapshot):
        history, topic = self.history, snapshot.topic(EXPIRING)
        history.start_offsets = {(EXPIRING, each.partition): each.start_offset for each in topic.partitions}
        for partition in snapshot.partitions:
            directories = [
                self._data_dir / f"broker-{broker}" / partition.name for broker in partition.replicas
            ]
            compacted = partition.topic == COMPACTED or snapshot.topic(partition.topic).internal
            self.report.anomalies += compare_replicas(partition.name, directories, compacted=compacted)
            for directory in directories:
                for offset, epoch in StoredLog(directory).producer_epochs().items():
                    history.producer_epochs[(partition.topic, partition.partition), offset] = epoch
        self.report.anomalies += find_anomalies(history)

    def _count(self):
        history = self.history
        acknowledged = Counter(
            send.partition[0] for each in history.operations if each.outcome == "ok" for send in each.sends
        )
        kept = Counter(read.partition[0] for read in history.final_reads)
        transactions = Counter(
            each.outcome for each in history.operations if each.client.startswith(("processor", "impatient"))
        )
        self.report.figures = {
            "records acknowledged": acknowledged.total(),
            "records written again under a new producer epoch": len(history.final_reads)
            - len({read.value for read in history.final_reads}),
            "records read": sum(len(each.reads) for each in history.operations),
            "deliveries to the share group": len(history.deliveries),
            "acknowledgements that were not confirmed": sum(not d.is_confirmed for d in history.deliveries),
            "records removed by retention": acknowledged[EXPIRING] - kept[EXPIRING],
            "records removed by compaction": acknowledged[COMPACTED] - kept[COMPACTED],
            "transactions committed": transactions["ok"],
            "transactions aborted": transactions["failed"],
            "transactions of unknown outcome": transactions["unknown"],
        }

    def _judge_processes(self):
        (self._data_dir / "events.txt").write_text(
            "".join(f"{event.time_ms} {event.kind}: {event}\n" for event in self._events.values())
        )
        for event in self._events.values():
            if event.kind in ("broker_died", "unclean_election"):
                self._found(event.kind.replace("_", "-"), str(event))
        for output in sorted((self._data_dir / "output").glob("*.log*")):
            if b"Traceback" in output.read_bytes():
                self._found("exception", f"see {output}")


def _successes(team):
    return sum(client.successes for client in team)
