"""What the handlers that read and write partitions share: finding a topic, and pointing to its leader."""

from mqhost.metadata.nodes import Endpoint
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.server.context import Context

FIRST_VERSION_WITH_TOPIC_IDS = 13  # Of both Produce and Fetch.


def topic_name(context: Context, name: str, topic_id: bytes) -> str:
    if context.version < FIRST_VERSION_WITH_TOPIC_IDS:
        return name
    if topic := context.image.topics_by_id.get(topic_id):
        return topic.name
    raise ApiError(ErrorCode.UNKNOWN_TOPIC_ID)


def leader_hint(context: Context, topic: str, partition: int, leaders: dict[int, Endpoint]) -> dict[str, int]:
    """The fields that tell a client where to go instead (KIP-951). The address is added to `leaders`."""
    state = context.image.partition(topic, partition)
    if state is None:
        return {}
    if endpoint := context.endpoint_of(state.leader):
        leaders[state.leader] = endpoint
    return {"leader_id": state.leader, "leader_epoch": state.leader_epoch}
