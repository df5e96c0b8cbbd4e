"""A seeded schedule of failures, and the thread that carries it out.

The schedule depends only on the seed, the kinds, the interval and the brokers' ids. One failure happens
at a time, and the next waits until the cluster is healthy, so the default kinds lose no acknowledged
`acks=all` write and leave nothing that a client cannot retry. A kind that is aimed at groups or transactions
hits all that exist at its moment, so the schedule need not know their names.
"""

import random
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from mqhost import faults
from mqhost.bus.calls import Call
from mqhost.bus.messages import disturbances as calls
from mqhost.cluster.handle import Cluster
from mqhost.cluster.injection import Injection
from mqhost.cluster.session import Session
from mqhost.errors import MqhostError, NotRunningError, WaitTimeoutError
from mqhost.metadata.nodes import OFFSETS_TOPIC, TRANSACTIONS_TOPIC
from mqhost.real_time import real_seconds

_REQUEST_RATE = 0.2
_LATENESS_SECONDS = 0.3
_PATIENCE_SECONDS = 10  # Tell the user if the cluster stays unhealthy for longer.

# What each kind does. A step always picks a broker, so that the draws do not depend on its kind.
SURVIVABLE = {
    "kill": "kill broker {}",
    "stop": "stop broker {} cleanly",
    "pause": "pause broker {}",
    "isolate": "isolate broker {}",
    "slow-replica": "slow the replicas of broker {}",
    "delay": "delay some replies of broker {}",
    "disconnect": "drop some connections to broker {} as they produce or fetch",
    "lost-reply": "lose some of broker {}'s replies to Produce",
    "error-reply": "refuse some writes to broker {} with NOT_ENOUGH_REPLICAS",
    "late-error": "fail some writes to broker {} after they were stored",
    "late-request": "deliver some writes to broker {} late, after closing their connections",
    "hold-partition": "hold one of broker {}'s partitions back from consumers",
    "small-fetches": "answer every fetch with one batch",
    "move-leader": "move the leaders of broker {}'s partitions",
    "move-coordinator": "move broker {}'s group and transaction coordinators",
    "rebalance": "rebalance every group",
    "evict": "evict one member of every group",
}
HARSH = {
    "disk-full": "fill the disk of broker {}",
    "power-cut": "cut the power of every broker, starting with broker {}",
    # An exactly-once app repeats its output if its offsets go back, and many clients end when fenced.
    "redeliver": "give every group its last records again",
    "abort-transaction": "abort every open transaction",
    "fence-producer": "fence every transactional producer",
}
# These leave nothing to undo. A step's `seconds` is then the time that the app gets to recover.
_SUDDEN = (
    "move-leader",
    "move-coordinator",
    "rebalance",
    "evict",
    "redeliver",
    "abort-transaction",
    "fence-producer",
)
KINDS = SURVIVABLE | HARSH


@dataclass(frozen=True)
class Step:
    """One line of `mqhost chaos --json`, so its fields are public."""

    number: int
    kind: str
    broker: int
    after_seconds: float  # How long the cluster is left alone before this failure.
    seconds: float  # Until it is undone.

    def __str__(self) -> str:
        what = KINDS[self.kind].format(self.broker)
        return what if self.kind in _SUDDEN else f"{what}, for {self.seconds:g} s"


def schedule(seed: int, broker_ids: Sequence[int], kinds: Sequence[str], interval: float) -> Iterator[Step]:
    """Endless. Each kind comes once in every round, so that even a short run meets several."""
    # Python promises the same numbers in every release only for `random()`.
    draw = random.Random(seed).random
    number = 0
    while True:
        for kind in sorted(sorted(set(kinds)), key=lambda _: draw()):
            number += 1
            broker_id = broker_ids[int(draw() * len(broker_ids))]
            # With the default interval, about a third of the pauses outlast the broker's session.
            calm, lasting = interval * (0.25 + draw() / 2), interval * (0.5 + 1.5 * draw())
            yield Step(number, kind, broker_id, round(calm, 2), round(lasting, 2))


class Chaos(threading.Thread):
    """Carries out steps until `end()`, then undoes the current one.

    `failure` is any error that stopped it.
    """

    def __init__(
        self,
        cluster: Cluster,
        steps: Iterator[Step],
        on_step: Callable[[Step], None],
        on_note: Callable[[str], None],
    ) -> None:
        super().__init__(name="mqhost-chaos", daemon=True)
        self.failure: Exception | None = None
        self._cluster = cluster
        self._steps = steps
        self._on_step = on_step
        self._on_note = on_note
        self._must_end = threading.Event()

    def end(self) -> None:
        """Ask it to finish. `join()` waits until it has."""
        self._must_end.set()

    def run(self) -> None:
        try:
            for step in self._steps:
                if self._must_end.wait(step.after_seconds) or not self._await_health():
                    return
                self._carry_out(step)
                self._await_health()
        except Exception as error:
            self.failure = error

    def _carry_out(self, step: Step) -> None:
        try:
            with ExitStack() as undo:
                self._on_step(step)
                self._begin(step, undo)
                self._must_end.wait(step.seconds)
        except NotRunningError:
            raise
        except MqhostError as error:  # Somebody else stopped or removed that broker.
            self._on_note(f"Failure {step.number} did not go as planned: {error}")

    def _begin(self, step: Step, undo: ExitStack) -> None:
        cluster, broker = self._cluster, self._cluster.broker(step.broker)
        match step.kind:
            case "kill" | "stop":
                undo.callback(broker.start)
                broker.kill() if step.kind == "kill" else broker.stop()
            case "pause":
                undo.callback(broker.resume)
                broker.pause()
            case "isolate":
                undo.callback(broker.heal)
                broker.isolate()
            case "power-cut":
                for each in sorted(cluster.brokers, key=lambda each: each.id != broker.id):
                    undo.callback(each.start)
                    each.kill(lose_unflushed=True)
            case kind if kind in _SUDDEN:
                session = Session(cluster.data_dir)
                for call in _calls_of(step, cluster, session):
                    try:
                        session.call(call, calls.TIMEOUT_SECONDS)
                    except NotRunningError:
                        raise
                    except MqhostError as error:  # Such as a transaction that ended just before.
                        self._on_note(f"Failure {step.number} missed a target: {error}")
            case _:
                session = Session(cluster.data_dir)
                for fault in _faults_of(step, session):
                    # The app may well send that broker nothing, which is no mistake of its test.
                    undo.enter_context(Injection(session, fault, must_hit=False))

    def _await_health(self) -> bool:
        """False if it was told to end first."""
        complain_at: float | None = real_seconds() + _PATIENCE_SECONDS
        while not self._must_end.is_set():
            try:
                self._cluster.wait_until_healthy(timeout=0)
                return True
            except WaitTimeoutError as error:
                if complain_at and real_seconds() > complain_at:
                    complain_at = None
                    seen = str(error).partition("Last seen: ")[2]
                    self._on_note(f"No more failures until the cluster is healthy: {seen}")
                self._must_end.wait(0.1)
        return False


def _calls_of(step: Step, cluster: Cluster, session: Session) -> list[Call[Any]]:
    cause = f"chaos chose it as failure {step.number}"
    match step.kind:
        case "move-leader" | "move-coordinator":
            led = [
                key
                for key, state in session.image().partitions()
                if state.leader == step.broker
                and len(state.isr) > 1
                and (key[0] in (OFFSETS_TOPIC, TRANSACTIONS_TOPIC)) == (step.kind == "move-coordinator")
            ]
            return [calls.MoveLeaders(led, cause)]
        case "abort-transaction":
            ongoing = [each for each in cluster.transactions() if each.state == "Ongoing"]
            return [calls.AbortTransaction(each.transactional_id, cause) for each in ongoing]
        case "fence-producer":
            return [calls.FenceProducer(each.transactional_id, cause) for each in cluster.transactions()]
    groups = [group for group in cluster.snapshot().groups if group.members]
    if step.kind == "rebalance":
        return [calls.RebalanceGroup(group.name, cause) for group in groups]
    if step.kind == "redeliver":
        return [calls.Redeliver(group.name, 1, cause) for group in groups if group.type != "share"]
    return [
        calls.EvictMembers(
            group.name, [group.members[step.number % len(group.members)].member_id], cause, only_settled=True
        )
        for group in groups
    ]


def _faults_of(step: Step, session: Session) -> list[faults.Fault]:
    """Only Produce and Fetch fail, as every client retries those by itself."""
    broker, rate, seed = step.broker, _REQUEST_RATE, step.number
    if step.kind == "hold-partition":
        partitions = session.image().partitions()
        led = sorted(
            key for key, state in partitions if state.leader == broker and not key[0].startswith("_")
        )
        return [faults.HoldPartition(*led[step.number % len(led)])] if led else []
    of_kind: dict[str, list[faults.Fault]] = {
        "slow-replica": [faults.SlowReplica(broker, _LATENESS_SECONDS)],
        "delay": [faults.Delay(_LATENESS_SECONDS, broker=broker, rate=rate, seed=seed)],
        "disconnect": [
            faults.Disconnect(api=api, broker=broker, rate=rate, seed=seed) for api in ("Produce", "Fetch")
        ],
        "lost-reply": [faults.LostReply(api="Produce", broker=broker, rate=rate, seed=seed)],
        "error-reply": [
            faults.ErrorReply("NOT_ENOUGH_REPLICAS", api="Produce", broker=broker, rate=rate, seed=seed)
        ],
        "late-error": [
            faults.LateError(
                "NOT_ENOUGH_REPLICAS_AFTER_APPEND", api="Produce", broker=broker, rate=rate, seed=seed
            )
        ],
        "late-request": [
            faults.LateRequest(_LATENESS_SECONDS, api="Produce", broker=broker, rate=rate, seed=seed)
        ],
        "small-fetches": [faults.SmallFetches()],
        "disk-full": [faults.DiskFull(broker)],
    }
    return of_kind[step.kind]
