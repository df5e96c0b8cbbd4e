"""A broker's process: it passes the real clock, bus, disk and links to `wire_broker`. SIGTERM stops it."""

import asyncio
import logging
import os
import random
import signal
from contextlib import suppress
from typing import NoReturn

import orjson
import uvloop

from mqhost.bus.calls import loader
from mqhost.bus.messages.supervisor import BrokerLaunch
from mqhost.bus.zeromq import ZeroMqTransport
from mqhost.clock import Clock
from mqhost.disk.guarded_files import GuardedFiles
from mqhost.errors import MqhostError
from mqhost.layout import OUTPUT_DIR, broker_name, log_directory, output_path
from mqhost.replication.links.unix import UnixLinkTransport
from mqhost.server.registry import served_versions
from mqhost.server.wiring import wire_broker
from mqhost.this_process import finish_loading, log_to, name_process


def preload() -> None:
    """Load what every broker needs before any is forked, so that they share its memory."""
    served_versions()
    finish_loading()


def run(request: bytes, lifeline: int) -> None:
    launch: BrokerLaunch = loader(BrokerLaunch)(orjson.loads(request))
    name_process(f"mqhost-broker-{launch.broker_id}")
    try:
        if os.stat(launch.storage_dir).st_ino != launch.storage_inode:
            _end_for_loss(launch.storage_dir)
        _make_directory(os.path.join(launch.storage_dir, OUTPUT_DIR))
        log_to(output_path(launch.storage_dir, broker_name(launch.broker_id)))
        _make_directory(log_directory(launch.storage_dir, launch.broker_id))
        uvloop.new_event_loop().run_until_complete(_serve(launch, lifeline))
    except (MqhostError, OSError) as error:
        logging.error("%s", error)
        os._exit(1)


def _make_directory(path: str) -> None:
    with suppress(FileExistsError):
        os.mkdir(path)  # Not its parents: a data directory that was deleted must not come back.


def _end_for_loss(path: str) -> NoReturn:
    logging.error("%s was deleted, moved or replaced while the broker ran.", path)
    os._exit(1)


async def _serve(launch: BrokerLaunch, lifeline: int) -> None:
    loop = asyncio.get_running_loop()
    # Without a controller there is no cluster. Acknowledged writes are safe in the page cache.
    loop.add_reader(lifeline, os._exit, 1)
    files = GuardedFiles(log_directory(launch.storage_dir, launch.broker_id), _end_for_loss)
    bus_transport = ZeroMqTransport(launch.runtime_dir, launch.address)
    links = UnixLinkTransport(launch.runtime_dir)
    server = wire_broker(launch, Clock(), random.Random(), bus_transport, files, links)
    await server.start(launch.listeners)
    addresses = ", ".join(f"{each.name} at {each.address}" for each in launch.listeners)
    logging.info("Broker %d (pid %d) listens: %s", launch.broker_id, os.getpid(), addresses)
    running = asyncio.create_task(server.broker.run())
    loop.add_signal_handler(signal.SIGTERM, running.cancel)
    with suppress(asyncio.CancelledError):
        await running
    await server.stop()
    logging.info("Broker %d stopped cleanly", launch.broker_id)
