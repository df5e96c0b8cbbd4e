"""A point: one kind of disturbance, at one moment that is named by data.

Clients batch by timers, so "the 7th request" is another request in each run. "The write that holds the 3rd
record of 'orders'" is the same whatever the batches, the partitioner and the leaders are.

    lost-reply@orders:3        the 3rd record of 'orders'
    lost-reply@orders:3/2      the same, after the test has reset the cluster once
    lost-reply@orders-=1:3     of the 1st topic whose name starts with 'orders-', for names that are random
    lost-reply@orders:3,any    counting every client, as none could be told to be the app's
    evict@orders:1+lost-reply@invoices:2        one disturbance, and then another
"""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import quote, unquote

from mqhost.errors import ConfigError

_FORM = re.compile(r"([a-z-]+)@([^:=]*)(?:=([1-9]\d{0,8}))?:(\d{1,18})(?:/([1-9]\d{0,8}))?(,any)?", re.ASCII)


class Subject(NamedTuple):
    """A topic or a group."""

    name: str
    rank: int = 0  # If not 0, `name` is only how the name starts.

    def among(self, names: Sequence[str]) -> str | None:
        """Its name in a run in which these have appeared, in this order."""
        if not self.rank:
            return self.name
        matching = [name for name in names if name.startswith(self.name)]
        return matching[self.rank - 1] if self.rank <= len(matching) else None

    @classmethod
    def of(cls, name: str, names: Sequence[str], other_names: Sequence[str]) -> "Subject":
        """What to call one of a run's `names`, given those of another run of the same test."""
        if name in other_names:
            return cls(name)
        others = [other for other in other_names if other not in names]
        shared = [os.path.commonprefix([name, other]) for other in others]  # noqa: RUF071
        # Two random endings may begin alike by chance, so go back to a separator.
        start = re.sub(r"[^\W_]*$", "", max(shared, key=len, default=""))
        start = re.sub(r"\d.*", "", start)  # Digits are often a time or a process id.
        return cls(start, [each for each in names if each.startswith(start)].index(name) + 1)


class Point(NamedTuple):
    kind: str
    subject: Subject
    number: int
    epoch: int = 1  # Rises with each reset that the test makes.
    counts_any_client: bool = False

    def __str__(self) -> str:
        name = quote(self.subject.name, safe="").replace("~", "%7E")
        rank = f"={self.subject.rank}" if self.subject.rank else ""
        epoch = f"/{self.epoch}" if self.epoch > 1 else ""
        return f"{self.kind}@{name}{rank}:{self.number}{epoch}{',any' if self.counts_any_client else ''}"


Points = tuple[Point, ...]  # Those of one run. Each waits until the one before it has struck.


def format_points(points: Points) -> str:
    return "+".join(map(str, points))


def parse_points(text: object) -> Points:
    from mqhost.explorer.kinds import find_kind

    points = []
    for part in str(text).strip().split("+"):
        match = _FORM.fullmatch(part)
        if match is None or not (match[2] or match[3]):
            raise ConfigError(
                f"{str(text)[:200]!r} is not a point. Copy one from the explorer's report, "
                "such as lost-reply@orders:1."
            )
        kind, name, rank, number, epoch, any_client = match.groups()
        subject = Subject(unquote(name), int(rank or 0))
        points.append(Point(find_kind(kind).NAME, subject, int(number), int(epoch or 1), bool(any_client)))
    return tuple(points)
