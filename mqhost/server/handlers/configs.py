"""Reading and changing the settings of topics, brokers and groups.

There are no broker loggers and no client metrics subscriptions: they list and describe as empty.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from enum import IntEnum
from functools import partial
from typing import Any

from mqhost.config import describe
from mqhost.config.alter import Edit, EditKind, edit_broker, edit_group, edit_topic
from mqhost.config.setting import ValueType, quoted, setting_text
from mqhost.config.topic import check_topic_name
from mqhost.metadata import nodes
from mqhost.observe.events import Event, EventKind
from mqhost.pacing import paced
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.alter_configs import AlterConfigsRequest
from mqhost.protocol.messages.describe_configs import (
    DescribeConfigsRequest,
    DescribeConfigsResource,
    DescribeConfigsResourceResult,
    DescribeConfigsResponse,
    DescribeConfigsResult,
    DescribeConfigsSynonym,
)
from mqhost.protocol.messages.incremental_alter_configs import IncrementalAlterConfigsRequest
from mqhost.protocol.refusal import refuse_each
from mqhost.protocol.schema import Message
from mqhost.security.resources import Operation, ResourceType
from mqhost.server.context import Context
from mqhost.server.node_updates import NodeUpdate, update_nodes
from mqhost.server.registry import handles


class Kind(IntEnum):
    """What has settings. These numbers are not those of an ACL's resource types."""

    TOPIC = 2
    BROKER = 4
    BROKER_LOGGER = 8
    CLIENT_METRICS = 16
    GROUP = 32


_DESCRIBED_PER_TURN = 16  # Each has dozens of settings.

AnyAlterRequest = AlterConfigsRequest | IncrementalAlterConfigsRequest


def _outcome(resource: Any, error: ApiError | None) -> dict[str, Any]:
    """The fields that every reply has for each resource."""
    return {
        "resource_type": resource.resource_type,
        "resource_name": resource.resource_name,
        "error_code": error.code if error else 0,
        "error_message": error.message if error else None,
    }


def _authorize(context: Context, operation: Operation, kind: int, name: str) -> None:
    if kind == Kind.TOPIC:
        context.require(operation, ResourceType.TOPIC, name)
    elif kind == Kind.GROUP:
        context.require(operation, ResourceType.GROUP, name)
    else:
        context.require_cluster(operation)


def _check_is_this_broker(context: Context, name: str) -> None:
    own_id = context.broker.environment.broker_id
    if name != str(own_id):
        raise _invalid(f"This is broker {own_id}: ask broker {quoted(name)} itself.")


def _invalid(message: str) -> ApiError:
    return ApiError(ErrorCode.INVALID_REQUEST, message)


@handles(DescribeConfigsRequest, versions=(1, 4), error_reply=partial(refuse_each, error_message=None))
async def describe_configs(context: Context, request: DescribeConfigsRequest) -> DescribeConfigsResponse:
    """v3 adds each setting's type, and documentation, which mqhost leaves out."""
    if not {each.resource_type for each in request.resources} <= set(Kind):
        raise _invalid("Unknown resource type.")
    results, denied = [], []
    known: dict[Hashable, list[DescribeConfigsResourceResult]] = {}
    async for resource in paced(request.resources, _DESCRIBED_PER_TURN):
        try:
            _authorize(context, Operation.DESCRIBE_CONFIGS, resource.resource_type, resource.resource_name)
        except ApiError as error:
            denied.append(DescribeConfigsResult(**_outcome(resource, error)))
            continue
        try:
            if (source := _source_of_settings(context, resource)) not in known:
                described = _describe(context, resource)
                known[source] = [_entry(each, with_synonyms=request.include_synonyms) for each in described]
            entries = known[source]
            if wanted := set(resource.configuration_keys or ()):
                entries = [each for each in entries if each.name in wanted]
            results.append(DescribeConfigsResult(**_outcome(resource, None), configs=entries))
        except ApiError as error:
            results.append(DescribeConfigsResult(**_outcome(resource, error)))
    return DescribeConfigsResponse(results=results + denied)


def _source_of_settings(context: Context, resource: DescribeConfigsResource) -> Hashable:
    """Equal for resources whose descriptions are sure to be equal, such as topics with no settings."""
    kind, name, image = resource.resource_type, resource.resource_name, context.image
    if kind == Kind.TOPIC and name in image.topics:
        return kind, frozenset(image.settings(nodes.TOPIC_CONFIGS + name).items())
    if kind == Kind.GROUP and name:
        return kind, frozenset(image.settings(nodes.GROUP_CONFIGS + name).items())
    return kind, name


def _describe(context: Context, resource: DescribeConfigsResource) -> list[describe.Described]:
    image, config, name = context.image, context.config, resource.resource_name
    match resource.resource_type:
        case Kind.TOPIC:
            check_topic_name(name)
            if name not in image.topics:
                raise ApiError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)
            return describe.describe_topic(config, image.settings(nodes.TOPIC_CONFIGS + name))
        case Kind.BROKER if not name:
            return describe.describe_cluster_defaults(config)
        case Kind.BROKER:
            _check_is_this_broker(context, name)
            return describe.describe_broker(config, context.broker.environment.broker_id)
        case _ if not name:
            raise _invalid("The resource's name is empty.")
        case Kind.GROUP:
            return describe.describe_group(config, image.settings(nodes.GROUP_CONFIGS + name))
    return []


def _entry(described: describe.Described, *, with_synonyms: bool) -> DescribeConfigsResourceResult:
    is_sensitive = described.value_type is ValueType.PASSWORD
    return DescribeConfigsResourceResult(
        name=described.name,
        value=None if is_sensitive else described.value,
        is_sensitive=is_sensitive,
        read_only=described.read_only,
        config_source=described.source,
        config_type=described.value_type,
        documentation=None,
        synonyms=[
            DescribeConfigsSynonym(
                name=name, value=None if is_sensitive else setting_text(value), source=source
            )
            for name, value, source in (described.candidates if with_synonyms else ())
        ],
    )


def _alter_reply(request: AnyAlterRequest, errors: Sequence[ApiError | None]) -> Message:
    layout: Any = request.RESPONSE.FIELDS["responses"].kind  # The two replies have the same shape.
    fields: Any = {"responses": [layout(**each) for each in map(_outcome, request.resources, errors)]}
    return request.RESPONSE(**fields)


@handles(AlterConfigsRequest, versions=(0, 2), error_reply=partial(refuse_each, error_message=None))
async def alter_configs(context: Context, request: AlterConfigsRequest) -> Message:
    """Replace all of a resource's own settings: those left out go back to their defaults."""
    edits = [[Edit(c.name, EditKind.SET, c.value) for c in each.configs] for each in request.resources]
    return _alter_reply(request, await _alter(context, request, edits, replace=True))


@handles(
    IncrementalAlterConfigsRequest, versions=(0, 1), error_reply=partial(refuse_each, error_message=None)
)
async def incremental_alter_configs(context: Context, request: IncrementalAlterConfigsRequest) -> Message:
    """Set, delete, append to or subtract from single settings (KIP-339)."""
    edits = [[Edit(c.name, c.config_operation, c.value) for c in each.configs] for each in request.resources]
    return _alter_reply(request, await _alter(context, request, edits, replace=False))


async def _alter(
    context: Context, request: AnyAlterRequest, edits: list[list[Edit]], *, replace: bool
) -> list[ApiError | None]:
    """Each resource changes whole or not at all, whatever becomes of the others."""
    targets = [(each.resource_type, each.resource_name) for each in request.resources]
    mentions = Counter(targets)

    async def decide(update: NodeUpdate) -> list[ApiError | None]:
        errors: list[ApiError | None] = []
        async for (kind, name), own_edits in paced(zip(targets, edits, strict=True)):
            try:
                if mentions[kind, name] > 1:
                    raise _invalid("Each resource must appear at most once.")
                _check_form(kind, own_edits)
                _authorize(context, Operation.ALTER_CONFIGS, kind, name)
                path = _settings_path(context, Kind(kind), name)
                before = update.read(path)
                after = _edited(context, update, Kind(kind), name, {} if replace else before, own_edits)
                if not request.validate_only:
                    update.write(path, after, _change_event(Kind(kind), name, before, after, context.cause))
                errors.append(None)
            except ApiError as error:
                errors.append(error)
        return errors

    return await update_nodes(context, decide)


def _check_form(kind: int, edits: list[Edit]) -> None:
    if kind not in list(Kind):
        raise _invalid(f"Unknown resource type {kind}.")
    if len({edit.name for edit in edits}) < len(edits):
        raise _invalid("Each setting must appear at most once.")
    known_kinds = set(EditKind)
    for edit in edits:
        if edit.kind not in known_kinds:
            raise _invalid(f"Unknown operation {edit.kind}.")
        if edit.value is None and edit.kind != EditKind.DELETE:
            raise _invalid(f"The setting {quoted(edit.name)} needs a value.")


def _settings_path(context: Context, kind: Kind, name: str) -> str:
    match kind:
        case Kind.BROKER if not name:
            return nodes.DEFAULT_BROKER_CONFIG
        case Kind.BROKER:
            _check_is_this_broker(context, name)
            return nodes.BROKER_CONFIGS + name
        case _ if not name:
            raise _invalid("The resource's name is empty.")
        case Kind.TOPIC:
            check_topic_name(name)
            return nodes.TOPIC_CONFIGS + name
        case Kind.GROUP:
            return nodes.GROUP_CONFIGS + name
    raise _invalid("mqhost has no broker loggers and no client metrics.")


def _edited(
    context: Context, update: NodeUpdate, kind: Kind, name: str, settings: dict[str, str], edits: list[Edit]
) -> dict[str, str]:
    config = context.config
    if kind is Kind.BROKER:
        return edit_broker(settings, edits, config, whole_cluster=not name)
    if kind is Kind.GROUP:
        return edit_group(settings, edits, config)
    settings = edit_topic(settings, edits, config)
    # Reading the node also keeps these settings off a topic that was deleted and created again meanwhile.
    if not update.read(nodes.TOPICS + name):
        raise ApiError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, f"The topic {quoted(name)} does not exist.")
    return settings


def _change_event(kind: Kind, name: str, before: dict[str, str], after: dict[str, str], cause: str) -> Event:
    changes = [f"{key}={text}" for key, text in after.items() if before.get(key) != text]
    changes += [f"{key} unset" for key in before if key not in after]
    owner = f"{kind.name.lower()} {name}" if name else "all brokers"
    return Event(
        EventKind.SETTINGS_CHANGED,
        f"Settings of {owner} changed: {', '.join(changes)}",
        cause,
        topic=name if kind is Kind.TOPIC else None,
        group=name if kind is Kind.GROUP else None,
    )
