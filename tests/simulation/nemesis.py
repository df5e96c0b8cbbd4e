"""Chooses faults by the seed, within the conditions under which mqhost promises to lose nothing."""

from enum import Enum

from mqhost.bus.bus import CONTROLLER
from mqhost.metadata.nodes import NO_LEADER, SHARE_STATE_TOPIC
from tests.simulation.clients import trim_request
from tests.simulation.cluster import LAG_MS, SESSION_MS
from tests.simulation.compacted import LEDGER

_DURATIONS_MS = (5, 50, 300, LAG_MS + 300, SESSION_MS + 600, 2 * SESSION_MS)


SCRATCH = ("scratch", 0)  # A topic that comes and goes, so that only its replicas' agreement is checked.


class Promise(Enum):
    PROCESSES = "any min.insync.replicas, and no disk loses anything"
    ONE_DISK = "min.insync.replicas=2, and one disk at a time loses data"
    FLUSHED = "flush.messages=1 and min.insync.replicas=2, with any number of power cuts"
    NOTHING = "unclean elections and any loss, after which the replicas must still agree"


class Nemesis:
    FAULTS = (
        "crash",
        "crash_in_a_write",
        "kill",
        "stop",
        "pause",
        "isolate",
        "cut_power",
        "lose_directory",
        "pause_controller",
        "restart_cluster",
        "stall",
        "lose_messages",
        "break_link",
        "fill_disk",
        "fill_store",
        "fill_shared_memory",
        "move",
        "elect",
        "change_min_isr",
        "delete_records",
        "recreate_topic",
        "ambush_joiner",
        "ambush_leader",
        "ambush_transaction",
    )

    def __init__(self, cluster, promise, faults=None):
        self._cluster = cluster
        self._promise = promise
        self._random = chance = cluster.world.random
        # A few kinds in each run, so that those few meet often.
        self._faults = faults or chance.sample(self.FAULTS, chance.randint(2, 9))
        self._mendings = {}
        self._damaged = set()

    def run(self, duration_ms):
        cluster, chance = self._cluster, self._random
        end_ms, gap_ms = cluster.world.now_ms + duration_ms, chance.choice((200, 400, 800))
        while cluster.world.now_ms < end_ms:
            # Often at once: the moments after one fault are when the next does most harm.
            cluster.advance(int(chance.expovariate(1 / chance.choice((8, gap_ms, gap_ms)))))
            if chance.random() < 0.5:
                cluster.world.run_until(self._is_writing, gap_ms)
                cluster.advance(chance.randrange(4))
            getattr(self, chance.choice(self._faults))(self._victim())

    def heal(self):
        cluster = self._cluster
        cluster.world.note("everything is healed")
        self._mend_all()
        for action in ("resume", "heal", "start"):
            for broker_id in cluster.broker_ids:
                cluster.act(action, broker_id)
            cluster.advance(1)

    def _mend_all(self):
        for mend in list(self._mendings):
            mend()
        self._cluster.network.mend()
        for disk in self._cluster.disks.values():
            disk.steps_until_crash = None

    def _is_writing(self):
        return any(
            log.high_watermark < log.log_end_offset
            for process in self._cluster.run.brokers.values()
            if process.is_listening
            for log in process.broker.logs.logs.values()
        )

    def _victim(self):
        leaders = [state.leader for _, state in self._cluster.image.partitions() if state.leader > 0]
        return self._random.choice(self._cluster.broker_ids + leaders)

    def _partition(self):
        return self._random.choice(self._partitions())

    def _partitions(self):
        return [key for key, _ in self._cluster.image.partitions() if key != SCRATCH]

    def _later(self, action, *arguments):
        def mend():
            self._mendings.pop(mend).cancel()
            action(*arguments)

        self._mendings[mend] = self._cluster.outside.call_later(self._duration_ms() / 1000, mend)

    def _duration_ms(self):
        return int(self._random.choice(_DURATIONS_MS) * self._random.uniform(0.7, 1.3))

    def _for_a_while(self, action, remedy, broker_id):
        self._cluster.act(action, broker_id)
        self._later(self._cluster.act, remedy, broker_id)

    def _set_for_a_while(self, text, target, name, value):
        self._cluster.world.note(text)
        setattr(target, name, value)
        self._later(setattr, target, name, False)

    def _claim_loss(self, broker_id):
        """Whether this disk may lose data now: any other that did is back in all of its ISRs."""
        cluster = self._cluster
        self._damaged = {
            damaged
            for damaged in self._damaged
            if not cluster.checker.knows_of_damage(damaged)
            or any(damaged in s.replicas and damaged not in s.isr for _, s in cluster.image.partitions())
        }
        if self._promise is Promise.PROCESSES or self._damaged - {broker_id}:
            return self._promise is Promise.NOTHING
        self._damaged.add(broker_id)
        return True

    # Processes

    def crash(self, broker_id):
        self._cluster.crash(broker_id)

    def crash_in_a_write(self, broker_id):
        if self._cluster.process(broker_id):
            self._cluster.world.note(f"broker {broker_id} will crash in a write")
            self._cluster.disks[broker_id].steps_until_crash = self._random.randrange(30)

    def kill(self, broker_id):
        self._for_a_while("kill", "start", broker_id)

    def stop(self, broker_id):
        self._for_a_while("stop", "start", broker_id)

    def pause(self, broker_id):
        self._for_a_while("pause", "resume", broker_id)

    def isolate(self, broker_id):
        self._for_a_while("isolate", "heal", broker_id)

    def pause_controller(self, _):
        self._cluster.pause_controller()
        self._later(self._cluster.pause_controller, False)

    def restart_cluster(self, broker_id):
        cluster = self._cluster
        self._mend_all()
        if self._random.random() < 0.5:
            cluster.down()
            cluster.until(lambda: cluster.run.is_dead, 60_000)
        else:
            cluster.crash_all()
            for each in cluster.broker_ids if self._promise is Promise.FLUSHED else [broker_id]:
                self.cut_power(each)
        cluster.wait(cluster.up())

    # Disks

    def cut_power(self, broker_id):
        if self._promise is Promise.FLUSHED or self._claim_loss(broker_id):
            self._cluster.cut_power(broker_id, self._random.choice((None, self._random)))
        else:
            self.crash(broker_id)

    def lose_directory(self, broker_id):
        if self._claim_loss(broker_id):
            self._cluster.lose_directory(broker_id)

    def fill_disk(self, broker_id):
        disk = self._cluster.disks[broker_id]
        self._cluster.world.note(f"the disk of broker {broker_id} fills up")
        disk.writes_until_full = self._random.randrange(4)
        self._later(vars(disk).update, {"full": False, "writes_until_full": None})

    def fill_store(self, _):
        self._set_for_a_while("the controller's disk is full", self._cluster.store, "full", True)

    def fill_shared_memory(self, _):
        self._set_for_a_while("shared memory is full", self._cluster.network, "is_shared_memory_full", True)

    # The network

    def stall(self, broker_id):
        other = self._random.choice([CONTROLLER, CONTROLLER, "outside", *self._cluster.broker_ids])
        self._cluster.stall(*self._random.sample([broker_id, other], 2), self._duration_ms())

    def lose_messages(self, _):
        chance = self._random.choice((0.1, 0.3, 0.6))
        self._set_for_a_while(f"the bus loses {chance:.0%}", self._cluster.network, "loss_chance", chance)

    def break_link(self, _):
        if channels := list(self._cluster.network.channels):
            channel = self._random.choice(channels)
            self._cluster.world.note(f"a link of broker {channel.process.name} breaks")
            channel.process.call_soon(channel.close)

    # Faults that wait for their moment

    def ambush_joiner(self, broker_id):
        """Hold a leader's proposal up, while the follower that it would admit falls behind or restarts."""
        cluster, chance, key = self._cluster, self._random, self._partition()
        state = cluster.image.partition(*key)
        if broker_id not in state.replicas or state.leader in (broker_id, NO_LEADER):
            return

        def is_proposed():
            replica = cluster.replica(state.leader, key)
            leader = replica and replica.leader
            return (
                leader and leader.proposal and broker_id in set(leader.proposal.isr) - set(leader.state.isr)
            )

        cluster.crash(broker_id)
        if cluster.world.run_until(is_proposed, SESSION_MS):
            if chance.random() < 0.5:  # The controller does not hear the proposal, or the leader the answer.
                cluster.stall(state.leader, CONTROLLER, chance.randint(300, SESSION_MS - 400))
            else:
                cluster.stall(CONTROLLER, state.leader, 2 * SESSION_MS)
            cluster.stall(state.leader, broker_id, 2 * SESSION_MS)
            chance.choice((self.cut_power, self.lose_directory, lambda _: cluster.advance(SESSION_MS)))(
                broker_id
            )

    def ambush_leader(self, _):
        """End a leader whose followers have logs of unequal lengths, and missed its last commit."""
        cluster, chance = self._cluster, self._random
        state = cluster.image.partition(*self._partition())
        if followers := [broker_id for broker_id in state.isr if broker_id != state.leader]:
            cluster.stall(chance.choice(followers), state.leader, delay_ms := chance.randint(50, LAG_MS // 2))
            cluster.advance(delay_ms - 1)
            for follower in followers:
                cluster.stall(state.leader, follower, chance.randint(20, 200))
            cluster.advance(15)
            chance.choice((self.crash, self.cut_power, self.isolate, self.pause))(state.leader)

    def ambush_transaction(self, broker_id):
        """Stop a replica that has a transaction's records but no marker, for as long as compaction takes."""
        cluster = self._cluster

        def has_open_transaction():
            replica = cluster.replica(broker_id, LEDGER)
            return replica and any(each.transaction_first_offset >= 0 for each in replica.log.producers)

        if cluster.replica(broker_id, LEDGER) and cluster.world.run_until(has_open_transaction, LAG_MS):
            cluster.act("stop", broker_id)
            cluster.advance(self._random.randint(300, 2000))
            cluster.act("start", broker_id)

    # Administration

    def move(self, _):
        cluster, chance = self._cluster, self._random
        moving = [key for key, s in cluster.image.partitions() if s.adding_replicas or s.removing_replicas]
        if moving and chance.random() < 0.5:
            cluster.move(chance.choice(moving), None)
        else:
            cluster.move(self._partition(), chance.sample(cluster.broker_ids, chance.choice((2, 3, 3))))

    def elect(self, _):
        self._cluster.elect(self._partitions())

    def change_min_isr(self, _):
        lowest = 1 if self._promise in (Promise.PROCESSES, Promise.NOTHING) else 2
        self._cluster.alter_topic(
            self._partition()[0], {"min.insync.replicas": self._random.randint(lowest, 3)}
        )

    def recreate_topic(self, _):
        cluster, chance = self._cluster, self._random
        cluster.world.note(f"delete and create {SCRATCH[0]}")
        if topic := cluster.image.topics.get(SCRATCH[0]):
            cluster.delete_topic(topic.id)
        cluster.create_topic(SCRATCH[0], [chance.sample(cluster.broker_ids, 2)])

    def delete_records(self, _):
        cluster, key = self._cluster, self._partition()
        if key[0] == SHARE_STATE_TOPIC:  # That would delete the state, in Kafka too.
            return
        leader_id = cluster.image.partition(*key).leader
        if (replica := cluster.replica(leader_id, key)) and "delete" in replica.log.config.cleanup_policy:
            offset = max(0, replica.log.high_watermark - self._random.choice((0, 0, 1, 5, 20)))
            history = cluster.checker.history(key)
            history.deletable_offset = max(history.deletable_offset, offset)
            cluster.world.note(f"delete the records of {key[0]}-{key[1]} below offset {offset}")
            cluster.request(leader_id, trim_request(key, offset), 2, SESSION_MS)
