"""One run of a cluster: claim its directories, wire the real seams, start it, and stop it when told to."""

import asyncio
import logging
import os
import random
import signal
from contextlib import ExitStack
from functools import partial
from typing import BinaryIO

from mqhost import layout
from mqhost.bus import locator, runtime_directory
from mqhost.bus.bus import CONTROLLER
from mqhost.bus.calls import dump
from mqhost.bus.messages.supervisor import Launch, Launched
from mqhost.bus.zeromq import ZeroMqTransport
from mqhost.clock import Clock
from mqhost.config.listeners import exposure_warning, unreachable_warning
from mqhost.controller.store import SqliteStore
from mqhost.disk.files import DiskFiles
from mqhost.disk.pinned_path import PinnedPath
from mqhost.errors import MqhostError
from mqhost.metadata.image import MetadataImage
from mqhost.supervisor.cluster_plan import ClusterPlan, plan_up
from mqhost.supervisor.directories import DataDirectory
from mqhost.supervisor.directory_watch import DirectoryWatch
from mqhost.supervisor.forkserver import Forkserver
from mqhost.supervisor.ports import Ports
from mqhost.supervisor.seams import Seams
from mqhost.supervisor.wiring import Parts, wire
from mqhost.this_process import log_to

_REFRESH_INTERVAL_MS = 3_600_000  # Cleaners of temporary files allow days.


class ClusterRun:
    def __init__(
        self, launch: Launch, runtime_dir: str, forkserver: Forkserver, answer: BinaryIO, cleanup: ExitStack
    ) -> None:
        self._launch = launch
        self._forkserver = forkserver
        self._answer = answer
        self._cleanup = cleanup
        self._must_stop = asyncio.Event()
        self._owner_pid: int | None = launch.owner_pid or os.getppid()  # Until it is ready, even if detached.
        self._durable = launch.data_dir is not None and not launch.ephemeral
        temporary_dir = os.path.join(runtime_dir, "data")
        self._data_dir = os.path.abspath(launch.data_dir or temporary_dir)
        storage_dir = self._data_dir if self._durable else temporary_dir
        self._location = locator.Location(os.getpid(), runtime_dir, storage_dir, self._data_dir)
        self._watch = DirectoryWatch()
        self._clock = Clock()
        # Cleaners go by the wall clock, which runs on while a laptop sleeps.
        self._refreshed_ms = self._clock.wall_ms()
        self.loss: str | None = None  # What was deleted or moved, if that is why the cluster stopped.

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            loop.add_signal_handler(number, self._must_stop.set)
        plan, ports, registry_ports, store = await self._prepare()
        storage = self._watch_directories()
        parts = wire(
            Seams(
                store=store,
                transport=ZeroMqTransport(self._location.runtime_dir, CONTROLLER),
                clock=self._clock,
                random=random.Random(),
                files=DiskFiles(),
                forkserver=self._forkserver,
                location=self._location,
                storage_inode=storage.status.st_ino,
                durable=self._durable,
                detach=self._detach,
            )
        )
        self._watch.add(os.path.join(self._location.runtime_dir, CONTROLLER))
        ticking = asyncio.create_task(parts.run(lambda: self._on_tick(parts)))
        starting = asyncio.create_task(parts.lifecycle.start(plan, ports, registry_ports))
        stopping = asyncio.create_task(self._must_stop.wait())
        try:
            await asyncio.wait([starting, stopping], return_when=asyncio.FIRST_COMPLETED)
            if starting.done():
                bound = ports[min(ports)].listeners
                found = [
                    exposure_warning(bound, plan.config, bool(plan.spec.oauth)),
                    unreachable_warning(bound, plan.spec.advertise),
                ]
                warnings = [*plan.removed.notices, *filter(None, found)]
                self._report_ready(Launched(self._data_dir, starting.result(), warnings))
                await loop.run_in_executor(None, runtime_directory.sweep)
                await asyncio.wait([ticking, stopping], return_when=asyncio.FIRST_COMPLETED)
        finally:
            ticking.cancel()
            self.loss = self._watch.lost()
            if self.loss:
                logging.error("The cluster stops, because %s.", self.loss)
            # A clean stop writes by path, which must not happen once the path is no longer ours.
            can_flush = self._durable and not self._watch.lost_storage()
            await parts.registry.close()
            await parts.brokers.close(flush=can_flush)
            if self.loss and not self._answer.closed:
                raise MqhostError(f"The cluster could not start, because {self.loss}.")

    def _watch_directories(self) -> PinnedPath:
        runtime_dir, storage = self._location.runtime_dir, PinnedPath(self._location.storage_dir)
        stored = (".", layout.LOCK_FILE, layout.FORMAT_FILE, layout.STORE_FILE, f"{layout.STORE_FILE}-wal")
        self._watch.add_storage(*(os.path.normpath(os.path.join(storage.path, name)) for name in stored))
        self._watch.add(
            os.path.join(self._data_dir, layout.LOCK_FILE), os.path.join(runtime_dir, layout.LOCK_FILE)
        )
        return storage

    async def _prepare(self) -> tuple[ClusterPlan, dict[int, Ports], Ports | None, SqliteStore]:
        """Check the description and hold the ports. Only then is anything created."""
        home = DataDirectory(self._data_dir, self._clock)
        self._cleanup.callback(home.withdraw)
        await home.inspect()
        storage_dir = self._location.storage_dir
        storage = home if storage_dir == home.path else DataDirectory(storage_dir, self._clock)
        storage.require_short_path()
        store_path = os.path.join(storage.path, layout.STORE_FILE)
        after_save = partial(self._require_storage, asyncio.get_running_loop())
        open_store = partial(SqliteStore, store_path, durable=self._durable, after_save=after_save)
        image, store = MetadataImage(), None
        if os.path.exists(store_path):
            store = open_store()
            image.apply(*store.load())
        if not image.nodes:
            storage.require_no_logs()
        plan = plan_up(self._launch.spec, image, storage.path)
        ports = plan.reserve_ports(plan.broker_ids, image)
        for own in ports.values():
            self._cleanup.callback(own.release)
        if registry_ports := plan.reserve_registry_port(image):
            self._cleanup.callback(registry_ports.release)
        await home.claim()
        await storage.claim()
        storage.prepare_for_storage(durable=self._durable)
        store = store or open_store()
        self._cleanup.callback(self._close_store, store)
        log_to(layout.output_path(storage.path, CONTROLLER))
        return plan, ports, registry_ports, store

    def _require_storage(self, loop: asyncio.AbstractEventLoop) -> None:
        """SQLite reports a save into a deleted database as done. This runs in the saving thread."""
        if loss := self._watch.lost_storage():
            loop.call_soon_threadsafe(self._must_stop.set)
            raise MqhostError(f"The cluster is stopping, because {loss}.")

    def _close_store(self, store: SqliteStore) -> None:
        # Closing a database deletes its write-ahead log by path, which may be another cluster's by now.
        if not self._watch.lost_storage():
            store.close()

    def _report_ready(self, launched: Launched) -> None:
        locator.publish(self._data_dir, self._location)
        self._watch.add(PinnedPath(os.path.join(self._data_dir, layout.LOCATION_FILE)).path)
        # Commands find the cluster by this copy once its data directory is gone.
        locator.publish(self._location.runtime_dir, self._location)
        self._owner_pid = self._launch.owner_pid
        with self._answer:
            self._answer.write(dump([None, launched]) + b"\n")

    def _detach(self) -> None:
        self._owner_pid = None

    def _on_tick(self, parts: Parts) -> None:
        # Forks of the owner inherit its pipes, so only our parent's pid shows that the owner is gone.
        if self._owner_pid not in (None, os.getppid()) or self._watch.lost():
            return self._must_stop.set()
        for broker in parts.brokers:
            broker.restart_if_unreachable()
        if parts.registry.process:
            parts.registry.process.restart_if_unreachable()
        if abs(self._clock.wall_ms() - self._refreshed_ms) > _REFRESH_INTERVAL_MS:
            self._refreshed_ms = self._clock.wall_ms()
            loop = asyncio.get_running_loop()
            loop.run_in_executor(None, runtime_directory.refresh, self._location.runtime_dir)
