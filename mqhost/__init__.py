"""A real Kafka cluster on one machine, for development and tests. Start with `Cluster`.

Only the names in `__all__` are public. They load on first use, as every broker imports this package.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from mqhost.errors import ConfigError, MqhostError, NotRunningError, WaitTimeoutError

if TYPE_CHECKING:
    from mqhost import faults
    from mqhost.client.records import Record
    from mqhost.cluster.handle import Cluster

__all__ = ["Cluster", "ConfigError", "MqhostError", "NotRunningError", "Record", "WaitTimeoutError", "faults"]

_MODULES = {"Cluster": "mqhost.cluster.handle", "Record": "mqhost.client.records"}

if not TYPE_CHECKING:  # Else type checkers would accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name == "faults":
            return import_module("mqhost.faults")
        if name not in _MODULES:
            raise AttributeError(f"module 'mqhost' has no attribute {name!r}")
        return getattr(import_module(_MODULES[name]), name)

    def __dir__() -> list[str]:
        return sorted(__all__)
