"""ApiVersions: what this broker serves, straight from the registry."""

import re
from functools import cache

from mqhost.metadata.features import FEATURES, feature_level
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.api_versions import (
    ApiVersion,
    ApiVersionsRequest,
    ApiVersionsResponse,
    FinalizedFeatureKey,
    SupportedFeatureKey,
)
from mqhost.protocol.messages.produce import ProduceRequest
from mqhost.server.context import Context
from mqhost.server.registry import handles, served_versions

_SOFTWARE = re.compile(r"[a-zA-Z0-9](?:[a-zA-Z0-9.-]*[a-zA-Z0-9])?")


@handles(ApiVersionsRequest, versions=(0, 5))
async def api_versions(context: Context, request: ApiVersionsRequest) -> ApiVersionsResponse:
    """v3 adds the client's software and the features; v5 lets a client check whom it reached."""
    software = (request.client_software_name, request.client_software_version)
    if context.version >= 3 and not all(map(_SOFTWARE.fullmatch, software)):
        raise ApiError(ErrorCode.INVALID_REQUEST)
    if (request.cluster_id is None) != (request.node_id == -1):
        raise ApiError(ErrorCode.INVALID_REQUEST)
    this_broker = (context.image.cluster_id, context.broker.environment.broker_id)
    if request.cluster_id is not None and (request.cluster_id, request.node_id) != this_broker:
        raise ApiError(ErrorCode.REBOOTSTRAP_REQUIRED)
    context.client_software_name, context.client_software_version = software
    return ApiVersionsResponse(
        api_keys=_served_versions(),
        supported_features=[
            SupportedFeatureKey(name=name, min_version=feature.oldest, max_version=feature.newest)
            for name, feature in FEATURES.items()
            if feature.oldest or context.version >= 4  # Older clients reject a feature that starts at 0.
        ],
        finalized_features_epoch=context.image.version,
        finalized_features=[
            FinalizedFeatureKey(name=name, min_version_level=level, max_version_level=level)
            for name in FEATURES
            if (level := feature_level(context.image, name))
        ],
    )


@cache
def _served_versions() -> list[ApiVersion]:
    return [
        # Like Kafka, claim Produce from v0: older librdkafka stops compressing otherwise.
        ApiVersion(
            api_key=key,
            min_version=0 if key == ProduceRequest.API_KEY else versions[0],
            max_version=versions[-1],
        )
        for key, versions in served_versions().items()
    ]
