"""The records that are sent: uniform ones, and ones like those of real apps."""

import json
import random
import uuid
from dataclasses import dataclass
from functools import cache

from bench.workloads import sample_values

_SAMPLES = 10_000
_WORDS = "red blue large small cotton steel lamp chair table shirt kettle cable gift express return".split()  # noqa: SIM905


@dataclass(frozen=True, eq=False)
class Stream:
    """`count` records, made by repeating `samples`. A sample is a key, a value and a list of headers."""

    samples: list
    count: int

    @property
    def size_bytes(self):
        """Of keys, values and headers, before compression."""
        sizes = (
            len(key or b"") + len(value) + sum(len(name) + len(text) for name, text in headers or ())
            for key, value, headers in self.samples
        )
        return sum(sizes) * self.count // len(self.samples)


@cache
def uniform(size_bytes, count):
    return Stream([(None, value, None) for value in sample_values(size_bytes)], count)


@cache
def realistic(count):
    """Keyed JSON of 60 to 440 bytes, with a header or two."""
    chance = random.Random(1)
    return Stream([_order(chance) for _ in range(_SAMPLES)], count)


def _order(chance):
    size_bytes = chance.randint(60, 440)
    order = {"id": chance.randrange(10**8), "cents": chance.randrange(10**5), "items": [], "note": ""}
    while len(_as_json(order)) < size_bytes - 90:
        name = " ".join(chance.sample(_WORDS, 2))
        order["items"].append({"sku": chance.randbytes(5).hex(), "name": name, "count": chance.randint(1, 9)})
    order["note"] = " ".join(chance.choices(_WORDS, k=30))[: size_bytes - len(_as_json(order))]
    headers = [("trace-id", str(uuid.UUID(bytes=chance.randbytes(16))).encode())]
    if chance.random() < 0.5:
        headers.append(("type", chance.choice([b"OrderPlaced", b"OrderChanged", b"OrderCancelled"])))
    return f"customer-{chance.randrange(10**6)}".encode(), _as_json(order), headers


def _as_json(value):
    return json.dumps(value, separators=(",", ":")).encode()
