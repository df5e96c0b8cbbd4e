"""Snapshots of an mqhost cluster, put together from what changed since the last one."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from mqhost.bus.calls import NoReplyError
from mqhost.bus.client import call_controller
from mqhost.bus.locator import Location
from mqhost.bus.messages.observer import GetSnapshotUpdate, SnapshotUpdate
from mqhost.bus.messages.supervisor import ActOnBroker, BrokerAction
from mqhost.cluster.session import Session
from mqhost.errors import NotRunningError
from mqhost.observe.snapshot import Snapshot
from mqhost.tui.source import MAX_EVENTS, Source

if TYPE_CHECKING:
    from mqhost.client.registry import Registry

_REFRESH_MS = 450  # How often offsets and rates refresh. A new event ends the wait at once.
_REST_SECONDS = 0.05  # So that a storm of events costs no more than 20 calls a second.
_CALL_TIMEOUT_SECONDS = 60.0


class ClusterSource(Source):
    is_mqhost = True
    patience_seconds = 2.0

    def __init__(self, data_dir: str) -> None:
        super().__init__()
        self._session = Session(data_dir)
        self._location: Location | None = None
        self._revision = 0
        self._known: Snapshot | None = None

    def fetch(self) -> Snapshot:
        while True:
            try:
                update = self._ask()
            except NoReplyError:
                if self._closing.is_set():
                    raise
                continue
            except NotRunningError:
                self.has_stopped = True
                raise NotRunningError("The cluster has stopped. Waiting for `mqhost up`.") from None
            self.has_stopped = False
            self.run_number += self._known is None
            self._revision, self._known = update.revision, merge(self._known, update)
            return self._known

    def _ask(self) -> SnapshotUpdate:
        if self._known is not None:
            self._closing.wait(_REST_SECONDS)
        if (location := self._session.location()) != self._location:
            self._location, self._known = location, None
        call = GetSnapshotUpdate()
        if (known := self._known) is not None:
            call = GetSnapshotUpdate(
                self._revision, known.events[-1].number if known.events else 0, _REFRESH_MS
            )
        return call_controller(location.runtime_dir, call, _CALL_TIMEOUT_SECONDS)

    def client_settings(self) -> Mapping[str, str]:
        return self._session.owner_settings()

    def registry(self) -> "Registry":
        return self._session.registry()

    def act(self, broker_id: int, action: BrokerAction) -> None:
        self._session.call(ActOnBroker(broker_id, action), _CALL_TIMEOUT_SECONDS)


def merge(known: Snapshot | None, update: SnapshotUpdate) -> Snapshot:
    changes = update.snapshot
    topics = {topic.name: topic for topic in known.topics} if known else {}
    for topic in changes.topics:
        earlier = topics[topic.name].partitions if topic.name in topics else ()
        by_index = {partition.partition: partition for partition in (*earlier, *topic.partitions)}
        partitions = tuple(by_index[index] for index in range(update.partition_counts[topic.name]))
        topics[topic.name] = replace(topic, partitions=partitions)
    groups = {group.name: group for group in (*(known.groups if known else ()), *changes.groups)}
    return replace(
        changes,
        topics=tuple(topics[name] for name in update.partition_counts),
        groups=tuple(groups[name] for name in update.group_names),
        events=(known.events + changes.events if known else changes.events)[-MAX_EVENTS:],
    )
