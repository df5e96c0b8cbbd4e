"""LeaveGroup: members leave a classic group at once, without waiting for their sessions to expire."""

from mqhost.protocol.messages import leave_group as api
from mqhost.security.resources import Operation
from mqhost.server.context import Context
from mqhost.server.registry import handles


@handles(api.LeaveGroupRequest, versions=(0, 5))
async def leave_group(context: Context, request: api.LeaveGroupRequest) -> api.LeaveGroupResponse:
    """v3 removes many members at once, static ones by their instance id."""
    context.require_group(Operation.READ, request.group_id)
    is_batched = context.version >= 3
    leavers = request.members if is_batched else [api.MemberIdentity(member_id=request.member_id)]
    codes = await context.broker.groups.run(
        request.group_id, lambda machine: machine.leave_group(request.group_id, leavers)
    )
    if not is_batched:
        return api.LeaveGroupResponse(error_code=codes[0])
    return api.LeaveGroupResponse(
        members=[
            api.MemberResponse(
                member_id=leaver.member_id, group_instance_id=leaver.group_instance_id, error_code=code
            )
            for leaver, code in zip(leavers, codes, strict=True)
        ]
    )
