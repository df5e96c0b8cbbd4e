"""SyncGroup: a classic group's leader hands in the assignments, and each member collects its own."""

from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse
from mqhost.security.resources import Operation
from mqhost.server.context import Context
from mqhost.server.registry import handles


@handles(SyncGroupRequest, versions=(0, 5))
async def sync_group(context: Context, request: SyncGroupRequest) -> SyncGroupResponse:
    """v5 must name the protocol, so that a proxy can read the assignments (KIP-559)."""
    if context.version >= 5 and None in (request.protocol_type, request.protocol_name):
        raise ApiError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
    context.require_group(Operation.READ, request.group_id)
    try:
        return await context.broker.groups.run_or_park(
            request.group_id,
            lambda machine, ticket: machine.group_of_member(request.group_id).sync(request, ticket),
        )
    except ApiError as error:
        if error.code is ErrorCode.COORDINATOR_LOAD_IN_PROGRESS:  # The new coordinator starts afresh.
            raise ApiError(ErrorCode.REBALANCE_IN_PROGRESS) from None
        raise
