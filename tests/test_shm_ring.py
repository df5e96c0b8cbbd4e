"""The ring over real shared memory, mapped once for each end."""

import os
import random
from collections import deque

import pytest

from mqhost.shm_ring import RingReader, RingWriter, create_memory, map_memory

CAPACITY_BYTES = 16 * 1024  # A whole number of pages everywhere.


@pytest.fixture
def ring():
    descriptor = create_memory(CAPACITY_BYTES)
    ends = RingWriter(map_memory(descriptor)), RingReader(map_memory(descriptor))
    os.close(descriptor)
    return ends


@pytest.mark.parametrize("seed", range(20))
def test_any_sequence_of_sizes_arrives_intact_however_late_the_cursors_cross(ring, seed):
    writer, reader = ring
    chance = random.Random(seed)
    largest = chance.choice((64, CAPACITY_BYTES // 3, CAPACITY_BYTES))
    announced, being_read, released = deque(), [], deque()
    for _ in range(500):
        size = chance.choice((1, chance.randint(1, largest), chance.randint(1, largest), writer.room or 1))
        while size > writer.room or ((announced or being_read or released) and chance.random() < 0.3):
            assert announced or being_read or released, "an empty ring must have room for anything"
            step = chance.randrange(3)
            if step == 0 and announced:
                cursor, sent = announced.popleft()
                being_read.append((reader.read(cursor, len(sent)), sent))
            elif step == 1 and being_read:
                assert all(view.tobytes() == sent for view, sent in being_read)
                being_read.clear()
                released.append(reader.read_cursor)
            elif step == 2 and released:
                writer.release(released.popleft())
        data = chance.randbytes(size)
        announced.append((writer.write(data), data))
        assert 0 < writer.fill <= 1
    assert all(view.tobytes() == sent for view, sent in being_read)
    assert all(reader.read(cursor, len(sent)).tobytes() == sent for cursor, sent in announced)


def test_light_traffic_touches_only_the_start_of_the_ring(ring):
    writer, reader = ring
    for _ in range(5):
        cursor = writer.write(b"small")
        assert cursor % CAPACITY_BYTES == 0
        reader.read(cursor, 5)
        writer.release(reader.read_cursor)


def test_the_memory_has_no_name_that_a_crash_could_leak():
    descriptor = create_memory(CAPACITY_BYTES)
    assert os.fstat(descriptor).st_nlink == 0
    os.close(descriptor)
