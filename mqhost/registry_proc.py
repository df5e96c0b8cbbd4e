"""The Schema Registry's process. Every answered write is committed, so it may be killed at any moment."""

import asyncio
import logging
import os
import sys
from contextlib import suppress
from functools import partial

import uvloop

from mqhost import layout
from mqhost.bus.bus import CONTROLLER, Bus
from mqhost.bus.messages.broker_control import ListenAnew
from mqhost.bus.messages.controller import RecordEvent
from mqhost.bus.messages.schema_registry import (
    GetCredentials,
    LocateSchemas,
    RefreshSchemas,
    RegistryLaunch,
    RegistryListens,
)
from mqhost.bus.zeromq import ZeroMqTransport
from mqhost.clock import Clock
from mqhost.config.broker import BrokerConfig
from mqhost.errors import MqhostError
from mqhost.http_server import HttpServer
from mqhost.observe.events import Event
from mqhost.observe.repeats import Repeats
from mqhost.schema_registry.errors import Refusal
from mqhost.schema_registry.rest.app import App
from mqhost.schema_registry.rest.guard import Guard
from mqhost.schema_registry.rest.request import Registry
from mqhost.schema_registry.store.ids import IssuedIds
from mqhost.schema_registry.store.leader import Leader
from mqhost.schema_registry.store.store import Store
from mqhost.security.credentials import Credential
from mqhost.security.directory import SecurityDirectory
from mqhost.tasks import Tasks
from mqhost.this_process import log_to, name_process

_CONTROLLER_TIMEOUT_MS = 5000
_QUIET_MS = 10_000  # A serializer submits its refused schema again for every record.
# While a thread compares schemas, the event loop waits this long for each turn. Python's default is 5 ms.
_THREAD_SWITCH_SECONDS = 0.0005


def run(launch: RegistryLaunch, lifeline: int) -> None:
    name_process("mqhost-registry")
    sys.setswitchinterval(_THREAD_SWITCH_SECONDS)
    try:
        if os.stat(launch.storage_dir).st_ino != launch.storage_inode:
            raise MqhostError(f"{launch.storage_dir} was deleted, moved or replaced.")
        with suppress(FileExistsError):
            os.mkdir(os.path.join(launch.storage_dir, layout.OUTPUT_DIR))
        log_to(layout.output_path(launch.storage_dir, layout.REGISTRY_NAME))
        uvloop.new_event_loop().run_until_complete(_serve(launch, lifeline))
    except (MqhostError, OSError) as error:
        logging.error("%s", error)
        os._exit(1)


async def _serve(launch: RegistryLaunch, lifeline: int) -> None:
    asyncio.get_running_loop().add_reader(lifeline, os._exit, 1)
    clock, tasks = Clock(), Tasks()
    bus = Bus(ZeroMqTransport(launch.runtime_dir, launch.address), clock, tasks)
    ids = IssuedIds(launch.ids_file, durable=launch.durable)
    locate = partial(bus.call, CONTROLLER, LocateSchemas(), _CONTROLLER_TIMEOUT_MS)
    store = Store(lambda: Leader(locate, clock), ids, clock)
    store.state.default_level = launch.default_level
    repeats = Repeats(_QUIET_MS)

    def report(event: Event) -> None:
        if repeats.is_news(event, clock.wall_ms()):
            bus.send(CONTROLLER, RecordEvent(event))

    async def credentials_of(user: str) -> dict[str, Credential]:
        node = await bus.call(CONTROLLER, GetCredentials(user), _CONTROLLER_TIMEOUT_MS)
        return {mechanism: Credential.from_node(each) for mechanism, each in node.items()}

    async def refresh(call: RefreshSchemas) -> None:
        nonlocal repeats
        repeats = Repeats(_QUIET_MS)  # A reset has cleared the events, so each refusal is news again.
        store.state.default_level = call.default_level
        try:
            await store.refresh()
        except Refusal as refusal:
            raise MqhostError(refusal.message) from None

    tls = None
    if launch.listener.uses_tls:
        from mqhost.security.certificates import BrokerTls

        tls = BrokerTls(
            SecurityDirectory(launch.storage_dir), BrokerConfig.resolve(launch.tls_settings)
        ).context
    registry = Registry(store, launch.cluster_id, report)
    guard = Guard(launch.host_names, credentials_of if launch.listener.needs_login else None, report)
    for_clients, for_owner = HttpServer(App(registry, guard), tls), HttpServer(App(registry, None))

    bus.serve(RefreshSchemas, refresh)
    bus.serve(ListenAnew, lambda call: for_clients.listen(call.listeners[0]))
    await for_clients.listen(launch.listener)
    await for_owner.listen_at_path(os.path.join(launch.runtime_dir, layout.REGISTRY_SOCKET))
    logging.info("The Schema Registry (pid %d) listens at %s", os.getpid(), launch.listener.address)
    bus.send(CONTROLLER, RegistryListens(launch.address))
    await store.follow()
