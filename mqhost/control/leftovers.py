"""Undoing what a test did to the cluster, where connected clients rule out a reset.

A topic that the app made stays: Kafka Streams, for one, makes its own at any moment, and fails without them.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mqhost.bus.messages.controller import CreateTopics, NewTopic, WriteNodes
from mqhost.client.admin import Admin
from mqhost.client.errors import ClientError
from mqhost.client.groups import Groups
from mqhost.cluster.handle import Cluster
from mqhost.cluster.session import check_outcomes
from mqhost.control import live_clients
from mqhost.errors import MqhostError
from mqhost.metadata import nodes
from mqhost.metadata.image import MetadataImage, Topic
from mqhost.observe.snapshot import Snapshot
from mqhost.security.acls import ACLS
from mqhost.security.credentials import USERS

_SETTINGS = (nodes.BROKER_CONFIGS, nodes.GROUP_CONFIGS, nodes.QUOTAS, ACLS, USERS)


class Leftovers:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._before_test: MetadataImage | None = None  # None between tests, whose changes are meant to last.
        self._made_in_tests: set[bytes] = set()  # The id of each topic that appeared during a test.
        self._asked_for: set[str] = set()  # Those that the last test gave to `create_topic`.
        self._groups_before_test: set[str] | None = None
        self._registered: list[tuple[str, int]] = []  # Each subject and version that this test added.
        self._added_brokers: list[int] = []

    def begin_test(self, snapshot: Snapshot) -> None:
        self._before_test, self._asked_for = self._cluster._session.image(), set()
        self._groups_before_test = {group.name for group in snapshot.groups}

    def end_test(self) -> None:
        """Put back the settings, ACLs, quotas and users that the test changed, and the topics it deleted."""
        before, self._before_test = self._before_test, None
        registered, self._registered = self._registered, []
        if before is None or (now := self._cluster._session.image()).cluster_id != before.cluster_id:
            return
        self._made_in_tests |= {topic.id for name, topic in now.topics.items() if name not in before.topics}
        # One that took the place of a removed broker is needed.
        self._added_brokers = sorted(now.brokers.keys() - before.brokers.keys())[
            len(before.brokers.keys() - now.brokers.keys()) :
        ]
        kept_topics = {nodes.TOPIC_CONFIGS + name for name in before.topics.keys() & now.topics.keys()}
        changes = {
            path: before.nodes.get(path)
            for path in before.nodes.keys() | now.nodes.keys()
            if (path.startswith(_SETTINGS) or path in kept_topics)
            and before.nodes.get(path) != now.nodes.get(path)
        }
        deleted = [
            NewTopic(name, *_shape(topic), settings=before.settings(nodes.TOPIC_CONFIGS + name))
            for name, topic in before.topics.items()
            if name not in now.topics and not topic.is_internal and topic.id not in self._made_in_tests
        ]
        if changes or deleted or registered:
            live_clients.heal(self._cluster)
        if changes or deleted:
            self._cluster._session.call(WriteNodes(changes))
            created = self._cluster._session.call(CreateTopics(deleted, "the test that deleted it has ended"))
            check_outcomes("make a deleted topic again", [each.outcome for each in created])
        # A soft delete, so an id that the app has cached still decodes. Newest first, for the references.
        for subject, version in reversed(registered):
            with suppress(MqhostError):  # The test has deleted it, or a schema of the app's refers to it.
                self._cluster._session.registry().delete(subject, version)

    def delete_groups(self, snapshot: Snapshot) -> Snapshot:
        """Those that came with the last test, and that their members have left. Returns what remains."""
        if self._groups_before_test is None:
            return snapshot
        unused = {group.name for group in snapshot.groups if not group.members and not group.stale}
        deleted = set()
        if names := unused - self._groups_before_test:
            with Admin(self._cluster._session.owner_settings()) as admin:
                for name in names:
                    with suppress(ClientError):  # A member has just joined, so it is treated as the app's.
                        Groups(admin).delete(name)
                        deleted.add(name)
        return replace(snapshot, groups=tuple(each for each in snapshot.groups if each.name not in deleted))

    def delete_topics(self, snapshot: Snapshot) -> None:
        """Those that the last test asked for. One that is being read stays, or its reader would get lost."""
        live = [group for group in snapshot.groups if group.members]
        read = {offset.topic for group in live for offset in group.offsets if offset.member_id}
        for name in self._asked_for - read:
            if snapshot.topic(name):
                self._cluster.delete_topic(name)

    def remove_brokers(self) -> None:
        """Those that the last test added."""
        while self._added_brokers:
            with suppress(MqhostError):  # A topic that stays has a replica on every broker.
                self._cluster.broker(self._added_brokers.pop()).remove()

    def register_schema(self, subject: str, **options: Any) -> int:
        """As `Cluster.register_schema`, but a version that a test adds ends with that test."""
        earlier = self._versions(subject)
        schema_id = self._cluster.register_schema(subject, **options)
        if self._before_test is not None:
            self._registered += [(subject, each) for each in self._versions(subject) if each not in earlier]
        return schema_id

    def _versions(self, subject: str) -> list[int]:
        registry = self._cluster._session.registry()
        return registry.versions(subject) if subject in registry.subjects() else []

    def create_topic(self, name: str, **options: Any) -> None:
        """As `Cluster.create_topic`, but a topic that an earlier test left is not in the way."""
        image, is_in_test = self._cluster._session.image(), self._before_test is not None
        left = image.topics.get(name)
        if left is None or left.id not in self._made_in_tests or (is_in_test and name in self._asked_for):
            self._cluster.create_topic(name, **options)
        elif _has_shape(left, options, image):
            defaults = dict.fromkeys(image.settings(nodes.TOPIC_CONFIGS + name))
            self._cluster.alter_topic(name, defaults | (options.get("config") or {}))
        else:
            self._cluster.delete_topic(name)
            self._cluster.create_topic(name, **options)
        if is_in_test:
            self._asked_for.add(name)
        elif left:  # As in a class's set-up. From now on it lasts.
            self._asked_for.discard(name)
            self._made_in_tests.discard(left.id)


def _shape(topic: Topic) -> tuple[int, int]:
    return len(topic.partitions), len(topic.partitions[0].target_replicas)


def _has_shape(topic: Topic, options: Mapping[str, Any], image: MetadataImage) -> bool:
    defaults = image.broker_config()
    return _shape(topic) == (
        options.get("partitions") or defaults.num_partitions,
        options.get("replication_factor") or defaults.default_replication_factor,
    )
