"""The state that a reset goes back to: the brokers, topics and settings just after the latest `up`."""

from typing import Any

from mqhost.bus.messages.controller import NewTopic
from mqhost.config.cluster import ClusterSpec, TopicSpec
from mqhost.metadata import nodes
from mqhost.metadata.image import MetadataImage


class Baseline:
    def __init__(self, image: MetadataImage) -> None:
        self.broker_ids: list[int] = []
        self.topics: list[NewTopic] = []
        self._image = image
        self._declared = ClusterSpec()
        self._nodes: dict[str, Any] = {}

    def remember(self, spec: ClusterSpec) -> None:
        """An `up` on a running cluster counts as a start, as it would after a `down`."""
        image = self._image
        if spec.file is not None:  # Only a file gives records and schemas, and it may have dropped some.
            self._declared = ClusterSpec()
        self._declared = self._declared.overlay(ClusterSpec(topics=spec.topics))
        self.broker_ids = sorted(map(int, image.children(nodes.MEMBERS)))
        self._nodes = {
            path: node
            for path, node in image.nodes.items()
            if _is_restored(path)
            and not path.startswith(nodes.TIME_JUMPS)  # A reset also undoes the jumps of earlier runs.
        }
        self.topics = [
            NewTopic(
                topic.name,
                assignments=[
                    (index, list(state.target_replicas)) for index, state in topic.partitions.items()
                ],
                settings=image.settings(nodes.TOPIC_CONFIGS + topic.name),
            )
            for topic in image.topics.values()
        ]

    def topics_with_files(self) -> tuple[TopicSpec, ...]:
        return tuple(topic for topic in self._declared.topics if topic.has_files)

    def changes_to_restore(self) -> nodes.Changes:
        present = self._image.nodes
        added = {path: None for path in present if _is_restored(path) and path not in self._nodes}
        return added | {path: node for path, node in self._nodes.items() if present.get(path) != node}


def _is_restored(path: str) -> bool:
    """Brokers' registrations describe living processes, and topics are made anew."""
    return not path.startswith((nodes.BROKERS, nodes.TOPICS, nodes.TOPIC_CONFIGS))
