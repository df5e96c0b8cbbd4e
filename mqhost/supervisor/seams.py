"""Everything by which the controller process touches the machine. The simulation replaces each of them."""

import random
from collections.abc import Callable
from dataclasses import dataclass

from mqhost.bus.bus import Transport
from mqhost.bus.locator import Location
from mqhost.clock import Clock
from mqhost.controller.store import Store
from mqhost.disk.files import Files
from mqhost.supervisor.forkserver import Forkserver


@dataclass(frozen=True, kw_only=True)
class Seams:
    store: Store
    transport: Transport
    clock: Clock
    random: random.Random
    files: Files
    forkserver: Forkserver
    location: Location
    storage_inode: int
    durable: bool
    detach: Callable[[], None]
