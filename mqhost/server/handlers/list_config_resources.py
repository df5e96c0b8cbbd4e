"""ListConfigResources: the names of everything that can have settings."""

from mqhost.metadata import nodes
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import list_config_resources as api
from mqhost.security.resources import Operation
from mqhost.server.context import Context
from mqhost.server.handlers.configs import Kind
from mqhost.server.registry import handles


@handles(api.ListConfigResourcesRequest, versions=(0, 1))
async def list_config_resources(
    context: Context, request: api.ListConfigResourcesRequest
) -> api.ListConfigResourcesResponse:
    """v0 lists only client metrics subscriptions. A group is listed if it has settings of its own."""
    context.require_cluster(Operation.DESCRIBE_CONFIGS)
    wanted = [Kind.CLIENT_METRICS] if context.version == 0 else request.resource_types or list(Kind)
    if not set(wanted) <= set(Kind):
        raise ApiError(ErrorCode.UNSUPPORTED_VERSION)
    names = {
        Kind.GROUP: list(context.image.children(nodes.GROUP_CONFIGS)),
        Kind.BROKER: [str(broker.id) for broker in context.image.unfenced_brokers()],
        Kind.TOPIC: sorted(context.image.topics),
    }
    return api.ListConfigResourcesResponse(
        config_resources=[
            api.ConfigResource(resource_name=name, resource_type=kind)
            for kind in names
            if kind in wanted
            for name in names[kind]
        ]
    )
