"""Heartbeat: a member of a classic group stays alive, and learns whether a rebalance has begun."""

from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.heartbeat import HeartbeatRequest, HeartbeatResponse
from mqhost.security.resources import Operation
from mqhost.server.context import Context
from mqhost.server.registry import handles


@handles(HeartbeatRequest, versions=(0, 4))
async def heartbeat(context: Context, request: HeartbeatRequest) -> HeartbeatResponse:
    context.require_group(Operation.READ, request.group_id)
    context.was_member = True
    try:
        code = await context.broker.groups.run(
            request.group_id, lambda machine: machine.group_of_member(request.group_id).heartbeat(request)
        )
    except ApiError as error:  # No session runs out while its group is loading.
        code = ErrorCode.NONE if error.code is ErrorCode.COORDINATOR_LOAD_IN_PROGRESS else error.code
    return HeartbeatResponse(error_code=code)
