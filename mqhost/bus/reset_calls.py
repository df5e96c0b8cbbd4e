"""Bringing back the state just after start."""

from dataclasses import dataclass

from mqhost.bus.control_calls import ControlCall
from mqhost.config.cluster import TopicSpec


@dataclass
class ResetReply:
    topics_with_files: tuple[TopicSpec, ...]  # The caller loads the `records_file` of each.
    from_earlier_runs: str  # What the reset deletes of earlier runs, in words. Empty: nothing.


@dataclass
class Reset(ControlCall[ResetReply]):
    """Topics come back empty.

    If any has a `records_file`, nothing is reset until the caller has read the files,
    so that a bad file changes nothing.
    """

    has_read_files: bool
    force: bool  # Without it, the reset is refused if it would delete what earlier runs stored.


@dataclass
class DropConnections(ControlCall[None]):
    """A broker closes every client's connection, and forgets the requests that wait on them."""
