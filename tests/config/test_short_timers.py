"""A short timer only saves waiting: under the defaults, it deletes nothing that Kafka would still have."""

import pytest

from mqhost.config.broker import BrokerConfig
from mqhost.config.setting import DAY_MS, HOUR_MS, MINUTE_MS
from mqhost.coordinator.state_machine import Now
from mqhost.disk.log_manager import LogManager
from mqhost.tasks import Tasks
from tests.simulation.world import Process, SimulatedClock, World
from tests.support.group_desk import Desk
from tests.support.logs import ROOT, TOPIC_ID, all_bytes, all_records, batch, config
from tests.support.memory_files import MemoryFiles
from tests.transactions.test_state_machine import Story


class Disk:
    """One broker's log directory and its upkeep, in virtual time."""

    def __init__(self, world, settings=None, **topic):
        self.world, self.files, self.topic = world, MemoryFiles(), config(**topic)
        self.config = BrokerConfig.resolve(settings or {})
        self.last_year_ms = world.wall_ms - 365 * DAY_MS
        self.start()

    def start(self):
        self.process, clock = Process(self.world, "broker"), SimulatedClock(self.world)
        self.manager = LogManager(
            self.files,
            ROOT,
            lambda: self.config,
            clock,
            Tasks(),
            [].append,
            durable=False,
            on_damage=lambda log, damage: None,
            on_log_start_moved=lambda log: None,
        )
        self.wait(self.manager.open())
        self.log = self.manager.create("orders", 0, TOPIC_ID, self.topic)
        self.process.create_task(self.manager.run())

    def restart(self, *, is_clean, down_ms=0):
        if is_clean:
            self.wait(self.manager.close(1))
        self.process.kill()
        if not is_clean:
            self.files.unlock(f"{ROOT}/.lock")
        self.advance(down_ms)
        self.start()

    def wait(self, coroutine):
        task = self.process.create_task(coroutine)
        assert self.world.run_until(task.done, MINUTE_MS)
        return task.result()

    def advance(self, time_ms):
        self.world.run_until(lambda: False, time_ms)

    def write(self, record, **options):
        data = batch(record, **{"at": self.last_year_ms} | options)
        appended = self.log.append_as_leader(data, 0, self.world.wall_ms, from_client=True)
        self.log.set_high_watermark(self.log.log_end_offset)
        return appended

    def replay_three_months_of_one_key(self):
        """Each record rolls a segment, because its timestamp is more than segment.ms past the last."""
        for month in range(3):
            self.write((b"key", b"%d" % month), at=self.last_year_ms + month * 30 * DAY_MS)

    def count_after(self, time_ms):
        self.advance(time_ms)
        return len(all_records(self.log))


@pytest.fixture
def world():
    world = World(0)
    yield world
    world.close()


@pytest.mark.simulated
def test_last_years_records_stay_as_long_as_kafkas_check_interval(world):
    disk = Disk(world)
    disk.advance(MINUTE_MS)
    disk.replay_three_months_of_one_key()
    assert disk.count_after(298_000) == 3
    assert disk.count_after(3000) == 0


@pytest.mark.simulated
def test_a_follower_keeps_old_records_too(world):
    leader, follower = Disk(world), Disk(world)
    leader.replay_three_months_of_one_key()
    follower.log.append_as_follower(all_bytes(leader.log), world.wall_ms)
    follower.log.set_high_watermark(3)
    assert follower.count_after(4 * MINUTE_MS) == 3


@pytest.mark.simulated
@pytest.mark.parametrize("is_clean", [True, False])
def test_old_records_outlast_a_restart(world, is_clean):
    disk = Disk(world)
    disk.replay_three_months_of_one_key()
    disk.advance(2000)
    disk.restart(is_clean=is_clean)
    assert disk.count_after(4 * MINUTE_MS) == 3


@pytest.mark.simulated
def test_what_expired_while_the_broker_was_down_stays_until_kafkas_first_check(world):
    disk = Disk(world)
    disk.write(b"fresh", at=world.wall_ms)
    disk.restart(is_clean=True, down_ms=8 * DAY_MS)
    assert disk.count_after(29_000) == 1
    assert disk.count_after(3000) == 0


@pytest.mark.simulated
@pytest.mark.parametrize(
    ("settings", "topic"), [({}, {"retention_ms": 1000}), ({"log.retention.check.interval.ms": "1000"}, {})]
)
def test_a_retention_or_a_check_that_the_test_shortened_acts_at_once(world, settings, topic):
    disk = Disk(world, settings, **topic)
    disk.replay_three_months_of_one_key()
    assert disk.count_after(2500) == 0


@pytest.mark.simulated
@pytest.mark.parametrize(("policy", "left"), [("delete", 0), ("compact", 1)])
def test_run_cleanup_acts_at_once(world, policy, left):
    disk = Disk(world, cleanup_policy=(policy,))
    disk.replay_three_months_of_one_key()
    disk.wait(disk.manager.run_cleanup(disk.log))
    assert disk.count_after(0) == left


@pytest.mark.simulated
def test_each_compaction_leaves_every_value_for_as_long_as_kafkas_cleaner_may_sleep(world):
    disk = Disk(world, cleanup_policy=("compact",), min_cleanable_dirty_ratio=0.01)
    disk.replay_three_months_of_one_key()
    assert disk.count_after(14_000) == 3
    assert disk.count_after(2500) == 2
    disk.write((b"key", b"now"), at=world.wall_ms)
    assert disk.count_after(14_000) == 3
    assert disk.count_after(2500) == 2


@pytest.mark.simulated
@pytest.mark.parametrize(
    ("settings", "topic"), [({}, {"max_compaction_lag_ms": 100}), ({"log.cleaner.backoff.ms": "1000"}, {})]
)
def test_a_compaction_that_the_test_hurried_acts_at_once(world, settings, topic):
    disk = Disk(world, settings, cleanup_policy=("compact",), **topic)
    disk.replay_three_months_of_one_key()
    assert disk.count_after(2500) == 2


@pytest.mark.simulated
def test_a_retry_with_an_old_timestamp_is_still_a_duplicate(world):
    disk = Disk(world)
    for sequence in range(2):  # The second begins after the first one's grace would have ended.
        disk.write(b"paid", producer=1, sequence=sequence)
        disk.advance(6 * MINUTE_MS)
        assert disk.write(b"paid", producer=1, sequence=sequence).duplicate
    disk.advance(5 * MINUTE_MS)
    assert len(disk.log.producers) == 0


@pytest.mark.simulated
@pytest.mark.parametrize("is_clean", [True, False])
def test_a_producer_of_old_timestamps_is_remembered_after_a_restart(world, is_clean):
    disk = Disk(world)
    disk.write(b"paid", producer=1)
    disk.restart(is_clean=is_clean)
    disk.advance(MINUTE_MS)
    assert disk.write(b"paid", producer=1).duplicate


@pytest.mark.simulated
def test_a_producer_expiry_that_the_test_shortened_acts_at_once(world):
    disk = Disk(world, {"producer.id.expiration.ms": "1000"})
    disk.write(b"paid", producer=1)
    disk.advance(6000)
    assert len(disk.log.producers) == 0


def eight_days_after(now):
    return Now(now.liveness_ms, now.kafka_ms + 8 * DAY_MS)


def test_offsets_that_expired_while_the_cluster_was_down_wait_for_their_consumers():
    desk = Desk()
    desk.commit(5)
    desk.now = eight_days_after(desk.now)
    desk.fail_over()
    desk.advance(9 * MINUTE_MS)
    assert desk.committed() == 5
    desk.advance(MINUTE_MS)
    assert desk.committed() == -1


def test_transactional_ids_that_expired_while_the_cluster_was_down_wait_for_their_producers():
    story = Story()
    story.init()
    story.now = eight_days_after(story.now)
    story.fail_over()
    story.advance(HOUR_MS - MINUTE_MS)
    assert list(story.machine.idle) == ["app"]
    story.advance(MINUTE_MS)
    assert not story.machine.idle
