"""What a broker answers to the supervisor. These calls pass through an isolation."""

from mqhost.bus.calls import ControlCall
from mqhost.config.listeners import Listener
from mqhost.observe.findings.facts import Place, RecordAt
from mqhost.observe.reports import BrokerReport


class GetReport(ControlCall[BrokerReport]):
    after_number: int  # The last report that the caller got. If it missed one, the broker sends everything.
    thorough: bool  # Look at everything, not only at the replicas whose offsets moved.


class FindRecord(ControlCall[RecordAt | None]):
    """For a finding that names a record."""

    place: Place


class SetIsolated(ControlCall[None]):
    """When isolation ends, the broker answers only after it has caught up with the metadata."""

    isolated: bool


class ListenAnew(ControlCall[int]):
    """A broker closes its sockets and listens here instead. Returns how many connections it closed."""

    listeners: tuple[Listener, ...]


class DropConnections(ControlCall[None]):
    """A broker closes every client's connection, and forgets the requests that wait on them."""


class HoldsGroups(ControlCall[bool]):
    """Whether the broker coordinates any group. One that is still forming has written no record yet."""
