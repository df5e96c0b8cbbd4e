"""The runtime's promises, over a replica whose commits the test decides."""

import asyncio
from itertools import pairwise
from types import SimpleNamespace

import pytest

from mqhost.clock import Clock
from mqhost.config.broker import BrokerConfig
from mqhost.coordinator.shard import Shard
from mqhost.coordinator.state_machine import StateMachine
from mqhost.observe.events import Event
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.records.batch import build_batch
from mqhost.tasks import Tasks


class Replica:
    """Its own log, of one-record batches."""

    partition = log_start_offset = 0

    def __init__(self):
        self.log, self.state = self, SimpleNamespace(leader_epoch=0)
        self.batches = []
        self.refusal = None
        self.is_held = False
        self.waiters = []

    @property
    def log_end_offset(self):
        return len(self.batches)

    def append(self, batch, **options):
        if self.refusal:
            raise ApiError(self.refusal)
        self.batches.append(len(self.batches).to_bytes(8) + bytes(batch[8:]))

    def read(self, offset, max_bytes, **options):
        return self.batches[offset]

    async def wait_until_committed(self, offset, epoch, timeout_ms):
        if self.is_held:
            self.waiters.append(waiter := asyncio.get_running_loop().create_future())
            if code := await waiter:
                raise ApiError(code)

    def release(self, code=ErrorCode.NONE):
        self.is_held = False
        while self.waiters:
            self.waiters.pop(0).set_result(code)


class Notebook(StateMachine):
    def __init__(self, shard):
        super().__init__()
        self.lines = []

    def replay(self, header, record):
        self.lines.append(bytes(record.value))

    def on_loaded(self):
        pass


def write(line):
    def decide(state):
        state.lines.append(line)
        state.append((b"key", line))
        state.decision.events.append(Event("noted", line.decode()))
        return "noted"

    return decide


def read(state):
    return list(state.lines)


async def load(replica, events=None):
    environment = SimpleNamespace(
        clock=Clock(),
        tasks=Tasks(),
        config=BrokerConfig.resolve(),
        emit=(events if events is not None else []).append,
    )
    shard = Shard(environment, replica, Notebook)
    await shard.loading
    await asyncio.sleep(0)
    return shard


async def refusal(work):
    with pytest.raises(ApiError) as caught:
        await work
    return caught.value.code


def test_nothing_is_told_of_a_record_before_it_is_committed():
    async def story():
        replica, events = Replica(), []
        shard = await load(replica, events)
        replica.is_held = True
        requests = [asyncio.create_task(shard.run(decide)) for decide in (write(b"one"), read)]
        await asyncio.sleep(0)
        assert (len(replica.waiters), events) == (2, [])
        replica.release()
        assert await asyncio.gather(*requests) == ["noted", [b"one"]]
        assert len(events) == 1
        assert await (await load(replica)).run(read) == [b"one"]

    asyncio.run(story())


@pytest.mark.parametrize(
    ("failure", "told"),
    [
        (ErrorCode.NOT_ENOUGH_REPLICAS, ErrorCode.COORDINATOR_NOT_AVAILABLE),
        (ErrorCode.KAFKA_STORAGE_ERROR, ErrorCode.NOT_COORDINATOR),
    ],
)
def test_a_failed_write_is_forgotten_and_whoever_was_parked_is_sent_away(failure, told):
    async def story():
        replica = Replica()
        shard = await load(replica)
        await shard.run(write(b"one"))
        _, parked = shard.park()
        replica.refusal = failure
        assert await refusal(shard.run(write(b"two"))) == told
        assert await refusal(parked) == ErrorCode.NOT_COORDINATOR
        await shard.loading
        assert await shard.run(read) == [b"one"]

    asyncio.run(story())


def test_a_write_that_times_out_is_not_announced():
    async def story():
        replica, events = Replica(), []
        shard = await load(replica, events)
        replica.is_held = True
        request = asyncio.create_task(shard.run(write(b"one")))
        await asyncio.sleep(0)
        replica.release(ErrorCode.REQUEST_TIMED_OUT)
        assert (await refusal(request), events) == (ErrorCode.COORDINATOR_NOT_AVAILABLE, [])

    asyncio.run(story())


def test_a_decision_that_crashes_halfway_leaves_no_trace():
    def crash(state):
        state.lines.append(b"half")
        raise KeyError

    async def story():
        shard = await load(Replica())
        with pytest.raises(KeyError):
            await shard.run(crash)
        await shard.loading
        assert await shard.run(read) == []

    asyncio.run(story())


def test_a_load_gives_way_within_one_long_batch(monkeypatch):
    lines = []
    monkeypatch.setattr(Notebook, "replay", lambda notebook, header, record: lines.append(record.value))

    async def story():
        replica = Replica()
        replica.append(build_batch([(b"key", b"line")] * 5000, 0))
        loading, replayed = asyncio.ensure_future(load(replica)), [0]
        while not loading.done():
            await asyncio.sleep(0)
            replayed.append(len(lines))
        assert replayed[-1] == 5000
        assert max(after - before for before, after in pairwise(replayed)) < 1000

    asyncio.run(story())
