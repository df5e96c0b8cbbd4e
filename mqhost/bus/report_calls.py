"""How the controller gathers what brokers know."""

from dataclasses import dataclass

from mqhost.bus.control_calls import ControlCall
from mqhost.observe.reports import BrokerReport


@dataclass
class GetReport(ControlCall[BrokerReport]):
    after_number: int  # The last report that arrived. Unless it is the last sent, the next is complete.
    thorough: bool  # Look at everything, not only at the replicas whose offsets moved.


@dataclass
class RecordsFlowing(ControlCall[None]):
    """A busy broker's cue to take a sample, so that rates and trends are there when somebody looks."""
