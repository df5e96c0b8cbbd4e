"""Each waiting write gets its own outcome, though all share one timer."""

import asyncio

import uvloop

from mqhost.clock import Clock
from mqhost.protocol.error_codes import ErrorCode
from mqhost.replication.commit_waiters import CommitWaiters

HOUR_MS = 3_600_000


def run(story):
    uvloop.run(asyncio.wait_for(story(CommitWaiters(Clock().liveness)), 30))


def test_the_high_watermark_releases_just_the_writes_below_it():
    async def story(waiters):
        later, sooner, abandoned = (waiters.add(offset, HOUR_MS) for offset in (6, 5, 4))
        abandoned.cancel()
        waiters.on_high_watermark(5)
        assert sooner.result() is ErrorCode.NONE and not later.done()
        waiters.fail_all(ErrorCode.NOT_LEADER_OR_FOLLOWER)
        assert later.result() is ErrorCode.NOT_LEADER_OR_FOLLOWER

    run(story)


def test_a_short_timeout_neither_waits_for_a_long_one_nor_ends_it():
    async def story(waiters):
        patient = waiters.add(1, HOUR_MS)
        for timeout_ms in (5, 0, -1):
            assert await waiters.add(2, timeout_ms) is ErrorCode.REQUEST_TIMED_OUT
        waiters.on_high_watermark(1)
        assert patient.result() is ErrorCode.NONE

    run(story)


def test_a_write_times_out_at_its_own_deadline_and_not_at_that_of_one_that_committed():
    async def story(waiters):
        loop = asyncio.get_running_loop()
        waiters.add(1, 1)
        waiters.on_high_watermark(1)
        started_s = loop.time()
        assert await waiters.add(2, 50) is ErrorCode.REQUEST_TIMED_OUT
        assert loop.time() - started_s > 0.045

    run(story)


def test_writes_still_time_out_after_leadership_is_lost_and_regained():
    async def story(waiters):
        waiters.add(1, 1)
        waiters.fail_all(ErrorCode.NOT_LEADER_OR_FOLLOWER)
        assert await waiters.add(2, 5) is ErrorCode.REQUEST_TIMED_OUT

    run(story)


def test_a_timeout_leaves_nothing_behind_and_the_other_writes_in_order():
    async def story(waiters):
        impatient = waiters.add(1, 0)
        later, sooner = waiters.add(3, HOUR_MS), waiters.add(2, HOUR_MS)
        await impatient
        assert len(waiters._waiters) == 2
        waiters.on_high_watermark(2)
        assert sooner.done() and not later.done()

    run(story)
