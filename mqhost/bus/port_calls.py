"""Moving a running cluster to new ports, between two tests."""

from dataclasses import dataclass

from mqhost.bus.control_calls import ControlCall
from mqhost.config.listeners import Listener


@dataclass
class MoveToNewPorts(ControlCall[None]):
    """Every broker, all of which must be up, leaves the free ports that it was given for others."""

    avoided_ports: list[int]


@dataclass
class ListenAnew(ControlCall[int]):
    """A broker closes its sockets and listens here instead. Returns how many connections it closed."""

    listeners: tuple[Listener, ...]
