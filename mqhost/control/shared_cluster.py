"""One cluster that a kit's tests use in turn: readying it for each, and telling what happened in one."""

import fcntl
import os
import time
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING, BinaryIO

from mqhost.bus.messages.observer import ForgetObservations
from mqhost.bus.messages.supervisor import MoveToNewPorts
from mqhost.cluster import launch
from mqhost.cluster.apps import App
from mqhost.cluster.fixtures import load_fixtures, read_fixtures
from mqhost.cluster.handle import Cluster
from mqhost.cluster.report import app_section, cluster_sections
from mqhost.config.cluster import ClusterSpec
from mqhost.errors import MqhostError, NotRunningError, WaitTimeoutError
from mqhost.layout import TEST_TURN_FILE
from mqhost.observe.snapshot import Snapshot
from mqhost.real_time import real_seconds

if TYPE_CHECKING:
    from mqhost.control.leftovers import Leftovers

_REMEMBERED_PORTS = 3000  # That earlier tests had, and no later one gets.
_TURN_TIMEOUT_SECONDS = 600.0
# What the turn file says of the last test on the cluster. It is empty before the first.
_WAS_RESET, _KEPT_CLIENTS = b"r", b"k"


class SharedCluster:
    def __init__(self, cluster: Cluster, *, is_attached: bool) -> None:
        self.cluster = cluster
        self.is_attached = is_attached
        self._used_ports: deque[int] = deque(maxlen=_REMEMBERED_PORTS)
        self._turn: BinaryIO | None = None
        self._has_begun = False
        self._last_earlier_event = 0
        self._earlier_apps: list[App] = []
        # Both only with keep_clients. The second has the offsets that each topic's records_file fills.
        self.leftovers: Leftovers | None = None
        self._loaded: dict[str, list[tuple[int, int]]] = {}

    def own_cluster(self) -> Cluster:
        if self.is_attached:
            raise MqhostError("This cluster belongs to `mqhost run` or `explore`, which starts and stops it.")
        return self.cluster

    def add_to_cluster(self, spec: ClusterSpec) -> list[str]:
        """Give `run`'s cluster the topics and settings that a kit asks for. Returns warnings."""
        last_test = self._take_turn()
        try:
            if last_test == _WAS_RESET:
                self.cluster.reset()  # Or every later reset would bring back the topics that this test left.
            return launch.apply(self.cluster._session, spec)
        finally:
            self._give_up_turn()

    def begin_test(self, *, keep_clients: bool) -> None:
        if self._has_begun:
            self.end_test()
        is_first = not self._has_begun
        if self.is_attached:
            is_first = not self._take_turn(_KEPT_CLIENTS if keep_clients else _WAS_RESET)
        self._has_begun = True
        try:
            if keep_clients:
                self._tidy(is_first=is_first)
            else:
                self.leftovers, self._loaded = None, {}
                if self.is_attached:
                    self.cluster.reset()  # The ports stay, as the command's variables name them.
                else:
                    self._renew()
            self._last_earlier_event = max((event.number for event in self.cluster.events()), default=0)
            self._earlier_apps = self.cluster.apps
        except BaseException:
            self._give_up_turn()
            raise

    def end_test(self) -> None:
        with suppress(MqhostError):  # The test may have stopped the cluster, and its apps with it.
            for app in self.cluster.apps:
                if app not in self._earlier_apps:
                    app.close()
        try:
            with suppress(NotRunningError):
                if self.leftovers:
                    self.leftovers.end_test()
        finally:
            self._give_up_turn()

    def report(self) -> str:
        try:
            sections = cluster_sections(self.cluster._session, self._last_earlier_event)
            apps = [app for app in self.cluster.apps if app not in self._earlier_apps or not app._final_state]
        except MqhostError as error:
            sections, apps = {"events": str(error)}, []
        sections |= {f"app {app.id}": app_section(app) for app in apps}
        return "".join(f"---- mqhost {title} ----\n{text}\n" for title, text in sections.items())

    def _renew(self) -> None:
        """Change ports before the reset. Otherwise a client of the last test could write after it."""
        try:
            overview = self.cluster._session.overview()
            # Only brokers that are up and answering can move to new ports.
            if overview.controller.paused or any(broker.state != "up" for broker in overview.brokers):
                self.cluster.reset()
            self._move_and_reset()
        except MqhostError:  # The last test stopped it, or broke it beyond a reset.
            self.cluster.stop()
            self.cluster.start()
            self._move_and_reset()

    def _move_and_reset(self) -> None:
        session = self.cluster._session
        self._used_ports += [each.port for broker in session.overview().brokers for each in broker.listeners]
        session.call(MoveToNewPorts(list(self._used_ports)))
        self.cluster.reset()

    def _tidy(self, *, is_first: bool) -> None:
        from mqhost.control import live_clients
        from mqhost.control.leftovers import Leftovers

        cluster, session = self.cluster, self.cluster._session
        self.leftovers = self.leftovers or Leftovers(cluster)
        with_files = tuple(topic for topic in cluster._spec.topics if topic.records_file)
        live_clients.heal(cluster)
        if is_first:
            snapshot = cluster.snapshot()
        else:
            snapshot = self.leftovers.delete_groups(live_clients.settle(cluster, self._last_earlier_event))
            unchanged = [name for name, spans in self._loaded.items() if spans == _spans(snapshot, name)]
            live_clients.clear_records(cluster, snapshot, spared_topics=unchanged)
            self.leftovers.delete_topics(snapshot)
            self.leftovers.remove_brokers()
            if emptied := tuple(topic for topic in with_files if topic.name not in unchanged):
                fixtures = read_fixtures(ClusterSpec(topics=emptied))
                load_fixtures(session, fixtures, fixtures)
                live_clients.let_groups_finish(cluster, cluster.snapshot())
            session.call(ForgetObservations())
        if with_files:
            snapshot = cluster.snapshot()
            self._loaded = {topic.name: _spans(snapshot, topic.name) for topic in with_files}
        self.leftovers.begin_test(snapshot)

    def _take_turn(self, mark: bytes = b"") -> bytes:
        """Under `mqhost run`, `go test` and Jest run tests in several processes, which must not overlap.

        Returns the mark that the last test left.
        """
        path = os.path.join(self.cluster._session.location().runtime_dir, TEST_TURN_FILE)
        self._turn = turn = open(path, "a+b", buffering=0)  # noqa: SIM115
        deadline = real_seconds() + _TURN_TIMEOUT_SECONDS
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(turn, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            if real_seconds() > deadline:
                self._give_up_turn()
                raise WaitTimeoutError(
                    f"Waited {_TURN_TIMEOUT_SECONDS:g} s for another test on this cluster to call end_test."
                )
            time.sleep(0.01)
        last_mark = os.pread(turn.fileno(), 1, 0)
        if mark:
            turn.truncate(0)
            turn.write(mark)
        return last_mark

    def _give_up_turn(self) -> None:
        if self._turn is not None:
            self._turn.close()
            self._turn = None


def _spans(snapshot: Snapshot, name: str) -> list[tuple[int, int]]:
    topic = snapshot.topic(name)
    return [(each.start_offset, each.high_watermark) for each in topic.partitions] if topic else []
