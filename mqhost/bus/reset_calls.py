"""Bringing back the state just after start."""

from dataclasses import dataclass

from mqhost.bus.control_calls import ControlCall
from mqhost.config.cluster import TopicSpec


@dataclass
class GetDeclaredTopics(ControlCall[tuple[TopicSpec, ...]]):
    """The topics of the description that the cluster was started with, and of those applied since."""


@dataclass
class Reset(ControlCall[None]):
    """Topics come back empty. The caller loads their `records_file`."""


@dataclass
class DropConnections(ControlCall[None]):
    """A broker closes every client's connection, and forgets the requests that wait on them."""
