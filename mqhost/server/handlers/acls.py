"""Creating, finding and deleting ACLs. Without an authorizer, each answers SECURITY_DISABLED."""

from itertools import groupby
from typing import Any

from mqhost.observe.events import Event, EventKind
from mqhost.pacing import answer_each, paced
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.create_acls import (
    AclCreation,
    AclCreationResult,
    CreateAclsRequest,
    CreateAclsResponse,
)
from mqhost.protocol.messages.delete_acls import (
    DeleteAclsFilter,
    DeleteAclsFilterResult,
    DeleteAclsMatchingAcl,
    DeleteAclsRequest,
    DeleteAclsResponse,
)
from mqhost.protocol.messages.describe_acls import (
    AclDescription,
    DescribeAclsRequest,
    DescribeAclsResource,
    DescribeAclsResponse,
)
from mqhost.protocol.refusal import refuse_each
from mqhost.security.acls import ANY, MATCH, Acl, AclFilter
from mqhost.security.resources import Operation
from mqhost.server.context import Context
from mqhost.server.node_updates import NodeUpdate, update_nodes
from mqhost.server.registry import CloseConnection, handles


def _check_access(context: Context, operation: Operation) -> None:
    context.require_cluster(operation)
    if not context.broker.authorizer.is_enabled:
        raise ApiError(ErrorCode.SECURITY_DISABLED)


def _enumerated_fields(wanted: AclFilter) -> tuple[int, ...]:
    return wanted.resource_type, wanted.pattern_type, wanted.operation, wanted.permission


def _checked_filter(*fields: Any) -> AclFilter:
    """0 stands for "unknown" on the wire, and Kafka treats a request that holds it as malformed."""
    if 0 in _enumerated_fields(wanted := AclFilter(*fields)):
        raise CloseConnection("an ACL has an unknown resource type, pattern type, operation or permission")
    return wanted


def _filter_of(source: DescribeAclsRequest | DeleteAclsFilter) -> AclFilter:
    pattern = source.resource_type_filter, source.resource_name_filter, source.pattern_type_filter
    entry = source.principal_filter, source.host_filter, source.operation, source.permission_type
    return _checked_filter(*pattern, *entry)


def _acl_fields(source: AclCreation) -> AclFilter:
    pattern = source.resource_type, source.resource_name, source.resource_pattern_type
    return _checked_filter(*pattern, source.principal, source.host, source.operation, source.permission_type)


def _pattern_fields(acl: Acl) -> dict[str, Any]:
    return {"resource_type": acl.resource_type, "resource_name": acl.name, "pattern_type": acl.pattern_type}


def _entry_fields(acl: Acl) -> dict[str, Any]:
    return {
        "principal": acl.principal,
        "host": acl.host,
        "operation": acl.operation,
        "permission_type": acl.permission,
    }


@handles(DescribeAclsRequest, versions=(1, 3))
async def describe_acls(context: Context, request: DescribeAclsRequest) -> DescribeAclsResponse:
    wanted = _filter_of(request)
    _check_access(context, Operation.DESCRIBE)
    matching = [acl async for acl in paced(context.broker.authorizer.acls_for(wanted)) if wanted.matches(acl)]
    return DescribeAclsResponse(
        resources=[
            DescribeAclsResource(**pattern, acls=[AclDescription(**_entry_fields(acl)) for acl in acls])
            for pattern, acls in groupby(matching, _pattern_fields)
        ]
    )


@handles(CreateAclsRequest, versions=(1, 3), error_reply=refuse_each)
async def create_acls(context: Context, request: CreateAclsRequest) -> CreateAclsResponse:
    wanted: list[Any] = [_acl_fields(creation) async for creation in paced(request.creations)]
    _check_access(context, Operation.ALTER)
    if any(ANY in _enumerated_fields(each) or each.pattern_type == MATCH for each in wanted):
        raise ApiError(ErrorCode.INVALID_REQUEST, "Only a filter may say 'any' or 'match'.")

    async def decide(update: NodeUpdate) -> list[AclCreationResult]:
        results = []
        async for fields in paced(wanted):
            try:
                acl = Acl.checked(*fields)
                if not acl.host:
                    raise ApiError(
                        ErrorCode.INVALID_REQUEST, "Invalid ACL: the host is empty; * is any host."
                    )
                update.write(
                    acl.path, acl.to_node(), Event(EventKind.ACL_CREATED, f"New ACL: {acl}", context.cause)
                )
                results.append(AclCreationResult())
            except ApiError as error:
                results.append(AclCreationResult(error_code=error.code, error_message=error.message))
        return results

    return CreateAclsResponse(results=await update_nodes(context, decide))


@handles(DeleteAclsRequest, versions=(1, 3), error_reply=refuse_each)
async def delete_acls(context: Context, request: DeleteAclsRequest) -> DeleteAclsResponse:
    filters = [_filter_of(each) async for each in paced(request.filters)]
    _check_access(context, Operation.ALTER)

    async def decide(update: NodeUpdate) -> list[DeleteAclsFilterResult]:
        deleted: dict[Acl, DeleteAclsMatchingAcl] = {}

        async def delete_matching(wanted: AclFilter) -> DeleteAclsFilterResult:
            matching = []
            async for acl in paced(context.broker.authorizer.acls_for(wanted)):
                if not wanted.matches(acl):
                    continue
                if acl not in deleted:
                    update.write(
                        acl.path, {}, Event(EventKind.ACL_DELETED, f"Deleted ACL: {acl}", context.cause)
                    )
                    deleted[acl] = DeleteAclsMatchingAcl(**_pattern_fields(acl), **_entry_fields(acl))
                matching.append(deleted[acl])
            code = ErrorCode.NONE if wanted.is_understood else ErrorCode.INVALID_REQUEST
            return DeleteAclsFilterResult(error_code=code, matching_acls=matching)

        return await answer_each(filters, delete_matching)

    return DeleteAclsResponse(filter_results=await update_nodes(context, decide))
