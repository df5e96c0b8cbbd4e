"""What the handlers that read and write partitions share: finding a topic, and pointing to its leader."""

from collections.abc import Iterable
from typing import Any

from mqhost.metadata.image import MetadataImage
from mqhost.metadata.nodes import Endpoint
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.server.context import Context
from mqhost.server.registry import Resources

FIRST_VERSION_WITH_TOPIC_IDS = 13  # Of both Produce and Fetch.


def topic_name(context: Context, name: str, topic_id: bytes) -> str:
    if context.version < FIRST_VERSION_WITH_TOPIC_IDS:
        return name
    if topic := context.image.topics_by_id.get(topic_id):
        return topic.name
    raise ApiError(ErrorCode.UNKNOWN_TOPIC_ID)


def topics_named(image: MetadataImage, names_and_ids: Iterable[tuple[str | None, bytes]]) -> Resources:
    known = image.topics_by_id
    return Resources(
        [name or known[topic_id].name for name, topic_id in names_and_ids if name or topic_id in known]
    )


def topics_by_name(request: Any, image: MetadataImage) -> Resources:
    return Resources([topic.name for topic in request.topics or ()])


def leader_hint(context: Context, topic: str, partition: int, leaders: dict[int, Endpoint]) -> dict[str, int]:
    """The fields that tell a client where to go instead (KIP-951). The address is added to `leaders`."""
    state = context.image.partition(topic, partition)
    if state is None:
        return {}
    if endpoint := context.endpoint_of(state.leader):
        leaders[state.leader] = endpoint
    return {"leader_id": state.leader, "leader_epoch": state.leader_epoch}
