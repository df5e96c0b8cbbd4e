"""Undoing the lines that were taken out of mqhost.toml since the last `up`.

A cluster remembers its settings, and `up` lays new ones on top. By itself that would keep a deleted
line in force for ever: an old `retention.ms` would go on deleting records. So the cluster also stores
what the file gave, and each `up` compares that with what it is given now.

- A value returns to its default only if it is still the file's. One that a flag or a client has
  changed since is theirs, and stays.
- An `up` that reads no file, as from another directory, undoes nothing, unless the file was deleted.
- Nothing shrinks: topics, partitions, replicas and brokers stay, and a notice says so.
- A default under which stored records would be deleted needs confirming: see `endangered_records`.
"""

import os
from dataclasses import asdict, dataclass, field, replace

from mqhost.bus.calls import loader
from mqhost.config.broker import BrokerConfig, is_secret
from mqhost.config.cluster import DEFAULT_BROKERS, ClusterSpec, TopicSpec
from mqhost.config.file_contents import FileContents, TopicInFile
from mqhost.config.setting import quoted, setting_text
from mqhost.metadata import nodes
from mqhost.metadata.image import MetadataImage
from mqhost.metadata.nodes import CONFIG_FILE, Changes
from mqhost.security.credentials import USERS

FIXED_PREFIXES = ("offsets.topic.", "transaction.state.log.")  # They shape topics that are made once.
_BACK_TO_DEFAULT = "it is back to its default"


@dataclass
class RemovedLines:
    """What one `up` undoes."""

    file: FileContents | None = None  # To store for the next `up`. None: keep what is stored.
    options: list[str] = field(default_factory=list)
    settings: list[str] = field(default_factory=list)
    topic_settings: dict[str, list[str]] = field(default_factory=dict)
    users: list[str] = field(default_factory=list)
    ends_logins: bool = False  # The last user is among `users`.
    brokers: int | None = None  # The default, where the file gave fewer.
    grown_topics: list[TopicSpec] = field(default_factory=list)  # Likewise, for partitions and replicas.
    notices: list[str] = field(default_factory=list)

    def taken_from(self, stored: ClusterSpec) -> ClusterSpec:
        """The description that the cluster remembers, without these lines."""
        config = {name: text for name, text in stored.config.items() if name not in self.settings}
        without = replace(stored, config=config, **dict.fromkeys(self.options))  # type: ignore[arg-type]
        return without.overlay(ClusterSpec(self.brokers, topics=tuple(self.grown_topics)))

    def changes(self) -> Changes:
        changes: Changes = {USERS + user: None for user in self.users}
        return changes | {CONFIG_FILE: asdict(self.file)} if self.file else changes


def find_removed_lines(given: ClusterSpec, stored: ClusterSpec, image: MetadataImage) -> RemovedLines:
    if CONFIG_FILE not in image.nodes:
        return RemovedLines(given.file)
    before: FileContents = loader(FileContents)(image.nodes[CONFIG_FILE])
    # If the file's directory is gone too, the project was moved, or the data copied to another machine.
    was_deleted = os.path.isdir(os.path.dirname(before.path)) and not os.path.lexists(before.path)
    if given.file is None and not was_deleted:
        return RemovedLines()
    comparison = _Comparison(before, given, stored, image)
    comparison.compare_options()
    comparison.compare_settings()
    comparison.compare_users()
    comparison.compare_topics()
    return comparison.removed


class _Comparison:
    def __init__(
        self, before: FileContents, given: ClusterSpec, stored: ClusterSpec, image: MetadataImage
    ) -> None:
        self._before = before
        self._given = given
        self._stored = stored
        self._image = image
        now = given.file or FileContents(before.path)
        self._file_name = os.path.basename(now.path)
        self.removed = RemovedLines(now)

    def compare_options(self) -> None:
        for name, value in self._before.options.items():
            if getattr(self._given, name) is not None or getattr(self._stored, name) != value:
                continue
            line = f"{name}={setting_text(value)}"
            if name != "brokers":
                self.removed.options.append(name)
                self._say(line, _BACK_TO_DEFAULT)
            elif value < DEFAULT_BROKERS:
                self.removed.brokers = DEFAULT_BROKERS
                self._say(line, _BACK_TO_DEFAULT)
            elif value > DEFAULT_BROKERS:
                self._say(line, "the brokers stay until you use `mqhost broker remove`")

    def compare_settings(self) -> None:
        for name, text in self._before.config.items():
            if name in self._given.config or self._stored.config.get(name) != text:
                continue
            if name.startswith(FIXED_PREFIXES):
                self._say(f"{name}={text}", "it stays, as the internal topics are made already")
            else:
                self.removed.settings.append(name)
                self._say(name if is_secret(name) else f"{name}={text}", _BACK_TO_DEFAULT)

    def compare_users(self) -> None:
        present, removed = self._image.children(USERS), self.removed
        removed.users = [user for user in self._before.users if user not in self._given.users]
        for user in removed.users:
            self._say(f"user {quoted(user)}", "that user is deleted")
        if removed.users and not self._given.users and set(present) <= set(removed.users):
            removed.ends_logins = True
            self._say("any user", "the cluster no longer asks for a login")

    def compare_topics(self) -> None:
        given = {topic.name: topic for topic in self._given.topics}
        for name, before in self._before.topics.items():
            if name not in self._image.topics:
                continue
            if name in given:
                self._compare_sizes(before, given[name])
            else:
                self._say(f"topic {name}", "it stays, with its records, until you use `mqhost topic delete`")
            in_force = self._image.settings(nodes.TOPIC_CONFIGS + name)
            for setting, text in before.config.items():
                if setting not in given.get(name, TopicSpec(name)).config and in_force.get(setting) == text:
                    self.removed.topic_settings.setdefault(name, []).append(setting)
                    self._say(f"{setting}={text} for topic {name}", _BACK_TO_DEFAULT)

    def _compare_sizes(self, before: TopicInFile, topic: TopicSpec) -> None:
        if (before.partitions, before.replication_factor) == (topic.partitions, topic.replication_factor):
            return
        spec = self.removed.taken_from(self._stored).overlay(self._given)
        defaults = BrokerConfig.resolve(spec.config, brokers=spec.brokers or DEFAULT_BROKERS)
        states = self._image.topics[topic.name].partitions.values()
        replicas = min(len(state.target_replicas) for state in states)
        for key, present, default in (
            ("partitions", len(states), defaults.num_partitions),
            ("replication_factor", replicas, defaults.default_replication_factor),
        ):
            if getattr(topic, key) is not None or getattr(before, key) != present:
                continue
            line = f"{key}={present} for topic {topic.name}"
            if present < default:
                self.removed.grown_topics.append(TopicSpec(topic.name, **{key: default}))  # type: ignore[arg-type]
                self._say(line, _BACK_TO_DEFAULT)
            elif present > default:
                self._say(line, "it stays, as `up` shrinks nothing")

    def _say(self, line: str, outcome: str) -> None:
        self.removed.notices.append(f"{self._file_name} no longer gives {line}: {outcome}.")
