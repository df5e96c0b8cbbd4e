"""Feature levels (KIP-584): the switches that an operator sets with `kafka-features.sh`.

A cluster starts with every feature at its newest level. Clients read the levels in ApiVersions, and brokers
here. Invariant: a level can be set only if mqhost then behaves as Kafka does at that level.
"""

from typing import NamedTuple

from mqhost.metadata.image import MetadataImage
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode

FEATURE_LEVELS = "/cluster/features"  # Only those that are below their newest level.


class Feature(NamedTuple):
    oldest: int
    newest: int
    why_fixed: str = ""  # If set, it stays at its newest level.


FEATURES = {
    "eligible.leader.replicas.version": Feature(0, 1, "mqhost's elections always use eligible leaders"),
    "group.version": Feature(0, 1),  # 1 adds the consumer protocol.
    # Tools tell a broker's release by it.
    "metadata.version": Feature(7, 33, "as in Kafka, that level changed the metadata"),
    "share.version": Feature(0, 2),  # 1 adds share groups, and 2 their dead-letter queue.
    "streams.version": Feature(0, 1),  # 1 adds streams groups.
    # At 2, clients use the KIP-890 form of transactions. Brokers tell the forms apart by a request's version.
    "transaction.version": Feature(0, 2),
}


def feature_level(image: MetadataImage, name: str) -> int:
    level: int = image.nodes.get(FEATURE_LEVELS, {}).get(name, FEATURES[name].newest)
    return level


def require_feature(image: MetadataImage, name: str) -> None:
    if not feature_level(image, name):
        raise ApiError(ErrorCode.UNSUPPORTED_VERSION, f"The feature {name} is at level 0.")
