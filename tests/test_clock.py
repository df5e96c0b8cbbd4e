import asyncio

from mqhost.clock import Clock, Step

HOUR_MS = 3_600_000


async def jump(clock, by_ms):
    """Stop wherever a timer asks, as the supervisor does."""
    time = clock.kafka
    time.target_ahead_ms, ahead_ms = time.ahead_ms + by_ms, time.ahead_ms
    while True:
        due_ms = (await time.take_step(Step(ahead_ms, by_ms, False))).due_ms
        if ahead_ms == time.target_ahead_ms:
            return
        ahead_ms = min(time.target_ahead_ms, 2**60 if due_ms is None else due_ms - clock.wall_ms())


def test_a_jump_fires_kafka_timers_in_order_with_those_that_they_set_and_no_others():
    async def story():
        clock, seen = Clock(), []
        time = clock.kafka

        def note(what):
            seen.append((what, round(time.ahead_ms / HOUR_MS)))

        async def sleep_then_time_out():
            await time.sleep(2 * HOUR_MS)
            note("slept")
            try:
                async with time.timeout(2 * HOUR_MS):
                    await asyncio.Event().wait()
            except TimeoutError:
                note("timed out")

        task = asyncio.create_task(sleep_then_time_out())
        time.call_later(HOUR_MS, time.call_later, 2 * HOUR_MS, note, "chained")
        time.call_lazily(5 * HOUR_MS, note, "lazy")
        time.call_later(HOUR_MS, note, "cancelled").cancel()
        time.call_later(9 * HOUR_MS, note, "too late")
        clock.liveness.call_later(HOUR_MS, note, "liveness")
        await asyncio.sleep(0)
        await jump(clock, 8 * HOUR_MS)
        assert task.done()
        return seen

    assert asyncio.run(story()) == [("slept", 2), ("chained", 3), ("timed out", 4), ("lazy", 8)]


def test_a_timer_keeps_its_remaining_time_when_a_reset_takes_time_back():
    async def story():
        clock, seen = Clock(), []
        await jump(clock, 100 * HOUR_MS)
        clock.kafka.call_later(2 * HOUR_MS, seen.append, "fired")
        clock.kafka.move_to(0)
        await jump(clock, HOUR_MS)
        assert not seen
        await jump(clock, HOUR_MS)
        assert seen

    asyncio.run(story())
