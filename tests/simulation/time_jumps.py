"""Time is advanced amid the faults. No jump may age a record that was written after it."""

import asyncio

from mqhost.metadata.time_jumps import read_jumps
from tests.simulation.world import Violation

# Together well under a day, after which a producer would be forgotten and its retry stored twice.
_JUMPS_MS = (10, 2000, 120_000, 3_600_000)
_MOST_JUMPS = 4


async def advance_now_and_then(cluster, chance, within_ms):
    for _ in range(_MOST_JUMPS):
        await asyncio.sleep(chance.uniform(0, within_ms / _MOST_JUMPS) / 1000)
        cluster.advance_time(chance.choice(_JUMPS_MS))


def check_ages(cluster):
    jumps = read_jumps(cluster.image.nodes)
    for key, state in cluster.image.partitions():
        for broker_id in state.replicas:
            log = cluster.replica(broker_id, key).log
            for header in (header for segment in log.segments for _, header in segment.headers()):
                before = [jump.ahead_ms for jump in jumps if jump.wall_ms < header.max_timestamp]
                if before and log.aging.batch_ms(header) < header.max_timestamp + before[-1]:
                    place = f"offset {header.base_offset} of {key} on broker {broker_id}"
                    raise Violation(f"{place} was aged by a jump that came before it")
