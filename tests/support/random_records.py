"""Seeded records of every shape that a tuned reader treats specially."""

from mqhost.records.record import Record

# Around the sizes at which a length takes another byte.
_EDGE_SIZES = (0, 1, 55, 56, 57, 63, 64, 65, 127, 128, 8191, 8192)


def random_records(rng, count):
    """Stretches of uniform, of ordinary and of odd records, numbered from 0."""
    records, step_ms = [], rng.choice([0, 0, 1, 1, 3, 200, 10**6, -1, -(10**10)])
    while len(records) < count:
        shape, fields = rng.choice([None, _ordinary, _ordinary, _odd]), _ordinary(rng)
        for index in range(len(records), min(count, len(records) + rng.choice([1, 30, 90, count]))):
            timestamp = step_ms * (index // 2) if shape is not _odd else step_ms * rng.randrange(count)
            records.append(Record(index, timestamp, *(shape(rng) if shape else fields)))
    return records


def _ordinary(rng):
    key = None if rng.random() < 0.02 else b"k" * rng.randrange(4)
    value = None if rng.random() < 0.1 else _contents(rng, rng.choice([0, 2, 5, 5, 70]))
    return key, value, rng.choice([(), (), (("h", None),), (("", b""), ("é", _contents(rng, 3)))])


def _odd(rng):
    def field():
        return rng.choice([None, b"", b"\x02", _contents(rng, rng.choice(_EDGE_SIZES))])

    count = rng.choice([0, 0, 0, 0, 1, 1, 1, 2, 15, 16, 64])
    headers = [("n" * rng.choice([0, 1, 63, 64]), field() if count < 3 else None) for _ in range(count)]
    return field(), field(), tuple(headers)


def _contents(rng, size_bytes):
    """Bytes that pass for lengths, so that a reader which loses its place is not stopped by luck."""
    return bytes([rng.choice([0, 0, 1, 2, 0x80])]) * size_bytes
