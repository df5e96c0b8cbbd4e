"""DescribeClientQuotas and AlterClientQuotas. They list and store quotas, and `quotas/` enforces them."""

from mqhost.metadata import quotas
from mqhost.metadata.quotas import IP, MATCH_ANY, MATCH_DEFAULT, MATCH_NAME, Entity, invalid
from mqhost.observe.events import Event, EventKind
from mqhost.pacing import paced
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import alter_client_quotas as alter
from mqhost.protocol.messages import describe_client_quotas as describe
from mqhost.security.resources import Operation
from mqhost.server.context import Context
from mqhost.server.node_updates import NodeUpdate, update_nodes
from mqhost.server.registry import handles


def _refuse_describe(
    request: describe.DescribeClientQuotasRequest, code: int
) -> describe.DescribeClientQuotasResponse:
    return describe.DescribeClientQuotasResponse(error_code=code, entries=None)


@handles(describe.DescribeClientQuotasRequest, versions=(0, 1), error_reply=_refuse_describe)
async def describe_client_quotas(
    context: Context, request: describe.DescribeClientQuotasRequest
) -> describe.DescribeClientQuotasResponse:
    """Lists what is stored for the matching entities, and not which quota would apply to a client."""
    context.require_cluster(Operation.DESCRIBE_CONFIGS)
    _check_filter(request.components)
    return describe.DescribeClientQuotasResponse(
        entries=[
            describe.EntryData(
                entity=[describe.EntityData(entity_type=kind, entity_name=name) for kind, name in entity],
                values=[describe.ValueData(key=key, value=value) for key, value in values.items()],
            )
            async for entity, values in paced(quotas.stored_quotas(context.image).items())
            if _matches(request, dict(entity))
        ]
    )


def _check_filter(components: list[describe.ComponentData]) -> None:
    kinds: set[str] = set()
    for component in components:
        kind = component.entity_type
        if not kind or kind in kinds:
            raise invalid("Each part of the filter needs an entity type of its own.")
        if kind not in quotas.ENTITY_TYPES:
            raise ApiError(ErrorCode.UNSUPPORTED_VERSION, f"There is no entity type {kind[:100]!r}.")
        if component.match_type not in (MATCH_NAME, MATCH_DEFAULT, MATCH_ANY):
            raise invalid(f"There is no match type {component.match_type}.")
        if (component.match_type == MATCH_NAME) == (component.match is None):
            raise invalid("An exact match needs a name, and the other match types take none.")
        kinds.add(kind)
    if IP in kinds and len(kinds) > 1:
        raise invalid("A filter for IP addresses cannot also name users or client ids.")


def _matches(request: describe.DescribeClientQuotasRequest, names: dict[str, str | None]) -> bool:
    if request.strict and len(names) != len(request.components):
        return False
    return all(
        each.entity_type in names and (each.match_type == MATCH_ANY or names[each.entity_type] == each.match)
        for each in request.components
    )


def _entity_of(entry: alter.RequestEntryData) -> Entity:
    return quotas.entity_of({part.entity_type: part.entity_name for part in entry.entity})


def _result(entity: Entity, code: int = 0, message: str | None = None) -> alter.ResponseEntryData:
    parts = [alter.ResponseEntityData(entity_type=kind, entity_name=name) for kind, name in entity]
    return alter.ResponseEntryData(error_code=code, error_message=message, entity=parts)


def _refuse_alter(request: alter.AlterClientQuotasRequest, code: int) -> alter.AlterClientQuotasResponse:
    return alter.AlterClientQuotasResponse(entries=[_result(_entity_of(e), code) for e in request.entries])


@handles(alter.AlterClientQuotasRequest, versions=(0, 1), error_reply=_refuse_alter)
async def alter_client_quotas(
    context: Context, request: alter.AlterClientQuotasRequest
) -> alter.AlterClientQuotasResponse:
    """Each entity changes or fails as a whole."""
    context.require_cluster(Operation.ALTER_CONFIGS)

    async def decide(update: NodeUpdate) -> list[alter.ResponseEntryData]:
        results: dict[Entity, alter.ResponseEntryData] = {}
        async for entry in paced(request.entries):
            entity = _entity_of(entry)
            try:
                if entity in results:  # As in Kafka, its first mention still takes effect.
                    raise invalid("The request names this entity more than once.")
                _check(entity, entry.ops)
                if not request.validate_only:
                    _write(update, entity, entry.ops, context.cause)
                results[entity] = _result(entity)
            except ApiError as error:
                results[entity] = _result(entity, error.code, error.message)
        return list(results.values())

    return alter.AlterClientQuotasResponse(entries=await update_nodes(context, decide))


def _check(entity: Entity, operations: list[alter.OpData]) -> None:
    quotas.check_entity(entity)
    if len({each.key for each in operations}) < len(operations):
        raise invalid("The request changes one of this entity's quotas more than once.")
    for each in operations:
        if not each.remove:
            quotas.check_key(entity, each.key)
            quotas.check_value(each.key, each.value)


def _write(update: NodeUpdate, entity: Entity, operations: list[alter.OpData], cause: str) -> None:
    values = update.read(path := quotas.path_of(entity))
    for each in operations:
        if each.remove:
            values.pop(each.key, None)
        else:
            values[each.key] = each.value
    listed = ", ".join(f"{key}={quotas.plain_number(value)}" for key, value in sorted(values.items()))
    text = f"The quotas of {quotas.in_words(entity)} " + (f"are now {listed}" if values else "were deleted")
    update.write(path, values, Event(EventKind.QUOTA_CHANGED, text, cause))
