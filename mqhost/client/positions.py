"""A place in a partition, as people write it: start, end, N, -N or @TIME."""

import re
import time
from collections.abc import Mapping
from datetime import datetime
from typing import Literal, NamedTuple

from mqhost.errors import ConfigError

TopicPartition = tuple[str, int]

_MILLISECONDS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}


class Position(NamedTuple):
    """`amount` offsets after zero or before the end, or a time in milliseconds since 1970."""

    kind: Literal["offset", "before_end", "time"]
    amount: int


START = Position("offset", 0)
END = Position("before_end", 0)


class Span(NamedTuple):
    """A partition's first offset, and the one after its last readable record."""

    start: int
    end: int

    def clamp(self, offset: int) -> int:
        return max(self.start, min(offset, self.end))


def locate(
    position: Position, spans: Mapping[TopicPartition, Span], by_time: Mapping[TopicPartition, int]
) -> dict[TopicPartition, int]:
    """The nearest offset that each partition has. `by_time` is the brokers' answer, if it is a time."""
    if position.kind == "time":
        return {key: span.end if by_time[key] < 0 else by_time[key] for key, span in spans.items()}
    if position.kind == "before_end":
        return {key: span.clamp(span.end - position.amount) for key, span in spans.items()}
    return {key: span.clamp(position.amount) for key, span in spans.items()}


def parse_position(text: str) -> Position:
    if text in ("start", "beginning", "earliest"):
        return START
    if text in ("end", "latest"):
        return END
    if re.fullmatch(r"-?[0-9]{1,18}", text):
        return Position("before_end" if text.startswith("-") else "offset", abs(int(text)))
    if text.startswith("@"):
        return Position("time", max(0, _parse_time_ms(text[1:])))  # Negative times mean other things.
    raise ConfigError(f"'{text}' is not a position. Write start, end, an offset, -COUNT or @TIME.")


def _parse_time_ms(text: str) -> int:
    if re.fullmatch(r"[0-9]{1,18}", text):
        return int(text) * (1000 if len(text) == 10 else 1)  # Ten digits are what `date +%s` prints.
    if ago := re.fullmatch(r"-([0-9]{1,18})(ms|s|m|h|d)", text):
        return int(time.time() * 1000) - int(ago[1]) * _MILLISECONDS[ago[2]]
    try:
        return round(datetime.fromisoformat(text).timestamp() * 1000)
    except ValueError:
        raise ConfigError(
            f"'@{text}' is not a time. Write @2026-01-31T09:30, @-5m or @MILLISECONDS since 1970."
        ) from None
