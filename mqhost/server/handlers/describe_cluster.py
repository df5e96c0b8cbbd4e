"""DescribeCluster: the cluster's id and its brokers."""

from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import describe_cluster as api
from mqhost.server.context import Context
from mqhost.server.handlers.metadata import admin_broker, cluster_operations
from mqhost.server.registry import handles

_BROKER_ENDPOINT, _CONTROLLER_ENDPOINT = 1, 2


@handles(api.DescribeClusterRequest, versions=(0, 2))
async def describe_cluster(
    context: Context, request: api.DescribeClusterRequest
) -> api.DescribeClusterResponse:
    """v1 names the kind of endpoint that the client means, and v2 can list fenced brokers."""
    if request.endpoint_type == _CONTROLLER_ENDPOINT:
        raise ApiError(ErrorCode.MISMATCHED_ENDPOINT_TYPE, "This is a broker, not a controller.")
    if request.endpoint_type != _BROKER_ENDPOINT:
        raise ApiError(
            ErrorCode.UNSUPPORTED_ENDPOINT_TYPE, f"There is no endpoint type {request.endpoint_type}."
        )
    response = api.DescribeClusterResponse(
        cluster_id=context.image.cluster_id,
        controller_id=admin_broker(context),
        brokers=[
            api.DescribeClusterBroker(
                broker_id=b.id,
                host=endpoint.host,
                port=endpoint.port,
                rack=context.image.rack_of(b.id),
                is_fenced=b.fenced,
            )
            for _, b in sorted(context.image.brokers.items())
            if (endpoint := b.listeners.get(context.listener))
            if request.include_fenced_brokers or not b.fenced
        ],
    )
    if request.include_cluster_authorized_operations:
        response.cluster_authorized_operations = cluster_operations(context)
    return response
