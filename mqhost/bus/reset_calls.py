"""Bringing back the state just after start."""

from dataclasses import dataclass

from mqhost.bus.control_calls import ControlCall
from mqhost.config.cluster import TopicSpec


@dataclass
class Reset(ControlCall[tuple[TopicSpec, ...]]):
    """Topics come back empty. Returns those that have a `records_file`, which the caller loads.

    If there are any, nothing is reset until the caller has read the files, so a bad one changes nothing.
    """

    has_read_files: bool


@dataclass
class DropConnections(ControlCall[None]):
    """A broker closes every client's connection, and forgets the requests that wait on them."""
