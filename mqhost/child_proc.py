"""What a child of the forkserver runs: a broker, or the Schema Registry."""

import orjson

from mqhost import broker_proc
from mqhost.bus.calls import loader
from mqhost.bus.messages.schema_registry import RegistryLaunch


def preload() -> None:
    broker_proc.preload()


def run(request: bytes, lifeline: int) -> None:
    launch = orjson.loads(request)
    if launch.get("program") != RegistryLaunch.program:
        return broker_proc.run(request, lifeline)
    from mqhost import registry_proc  # Only now, so that no other process pays for its libraries.

    registry_proc.run(loader(RegistryLaunch)(launch), lifeline)
