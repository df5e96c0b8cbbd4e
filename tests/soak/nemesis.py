"""The faults. The seed alone decides which come, in what order, and how long each lasts."""

import random
import time
from collections import Counter
from functools import partial

from mqhost.bus.messages.controller import Reassign, Reassignment
from mqhost.cluster.session import check_outcomes

SESSION_TIMEOUT_MS = 1500
RECOVERY_TIMEOUT_SECONDS = 60
_MOST_TROUBLED_BROKERS = 2
_WEIGHTS = {
    "kill": 5,
    "kill_and_lose_unflushed": 4,
    "stop": 3,
    "pause": 4,
    "isolate": 4,
    "pause_controller": 2,
    "reassign": 4,
    "kill_all": 1,
}


class Nemesis:
    def __init__(self, cluster, seed, wait_for_progress, say):
        self.counts = Counter()
        self._cluster = cluster
        self._random = random.Random(seed)
        self._wait_for_progress = wait_for_progress
        self._say = say
        self._brokers = cluster.brokers
        self._partitions = [(each.topic, each.partition) for each in cluster.snapshot().partitions]
        self._remedies = {}  # By troubled broker.
        self._may_lack_records = False  # A broker lost its unflushed tail, and may not have caught up.

    def run(self, faults):
        for number in range(1, faults + 1):
            (kind,) = self._random.choices(list(_WEIGHTS), list(_WEIGHTS.values()))
            # Without time to recover, clients would spend the whole run backing off.
            if self._random.random() < 0.25 or (kind == "kill_and_lose_unflushed" and self._may_lack_records):
                self.recover()
            while len(self._remedies) >= self._random.randint(1, _MOST_TROUBLED_BROKERS):
                self._mend(self._random.choice(list(self._remedies)))
            self.counts[kind] += 1
            getattr(self, f"_{kind}")(partial(self._announce, number, kind))
            self._linger()
        self.recover()

    def recover(self):
        for broker in list(self._remedies):
            self._mend(broker)
        self._cluster.wait_until_healthy(timeout=RECOVERY_TIMEOUT_SECONDS)
        self._wait_for_progress()
        self._may_lack_records = False

    def _announce(self, number, kind, target=""):
        self._say(f"fault {number}: {kind} {target}")

    def _linger(self):
        """Some faults end before the cluster's timeouts notice them, and some after."""
        low, high = self._random.choice([(0, 0.1), (0.1, 0.6), (0.1, 0.6), (0.9, 1.8)])
        time.sleep(self._random.uniform(low, high) * SESSION_TIMEOUT_MS / 1000)

    def _mend(self, broker):
        remedy = self._remedies.pop(broker)
        self._say(f"  {remedy} {broker.id}")
        getattr(broker, remedy)()

    def _victim(self, announce, remedy):
        broker = self._random.choice([broker for broker in self._brokers if broker not in self._remedies])
        announce(broker.id)
        self._remedies[broker] = remedy
        return broker

    def _kill(self, announce):
        self._victim(announce, "start").kill()

    def _kill_and_lose_unflushed(self, announce):
        """Nothing may be lost, as long as min.insync.replicas is 2 and this befalls one broker at a time."""
        self._may_lack_records = True
        self._victim(announce, "start").kill(lose_unflushed=True)

    def _stop(self, announce):
        self._victim(announce, "start").stop()

    def _pause(self, announce):
        self._victim(announce, "resume").pause()

    def _isolate(self, announce):
        self._victim(announce, "heal").isolate()

    def _kill_all(self, announce):
        announce()
        for broker in self._random.sample(self._brokers, len(self._brokers)):
            if self._remedies.get(broker) != "start":
                broker.kill()
                self._remedies[broker] = "start"

    def _pause_controller(self, announce):
        announce()
        self._cluster.pause_controller()
        self._linger()
        self._cluster.resume_controller()

    def _reassign(self, announce):
        moves = [
            Reassignment(*partition, [broker.id for broker in self._random.sample(self._brokers, 3)])
            for partition in self._random.sample(self._partitions, 3)
        ]
        announce(", ".join(f"{move.topic}-{move.partition} to {move.replicas}" for move in moves))
        check_outcomes("reassign", self._cluster._session.call(Reassign(moves, "the soak asked")))
