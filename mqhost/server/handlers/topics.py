"""CreateTopics and DeleteTopics. The controller decides, and the reply waits until every broker knows."""

from collections import Counter
from functools import partial
from typing import cast

from mqhost.bus.messages import controller
from mqhost.bus.messages.controller import CreatedTopic, NewTopic
from mqhost.config.describe import describe_topic
from mqhost.metadata.nodes import MAX_PARTITIONS
from mqhost.pacing import paced
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.create_topics import (
    CreatableTopic,
    CreatableTopicConfigs,
    CreatableTopicResult,
    CreateTopicsRequest,
    CreateTopicsResponse,
)
from mqhost.protocol.messages.delete_topics import (
    DeletableTopicResult,
    DeleteTopicsRequest,
    DeleteTopicsResponse,
)
from mqhost.protocol.refusal import refuse_each
from mqhost.protocol.schema import NO_UUID
from mqhost.security.resources import Operation, ResourceType
from mqhost.server.context import Context
from mqhost.server.handlers.metadata import require_creation
from mqhost.server.mutation_quota import ask_within_quota
from mqhost.server.registry import handles

NAMED_TWICE = "The request names this topic more than once."
TOO_MANY = f"A cluster holds at most {MAX_PARTITIONS} partitions."
# Topics that were given the same settings share one description of all their settings.
_Described = dict[frozenset[tuple[str, str]], list[CreatableTopicConfigs]]


@handles(CreateTopicsRequest, versions=(2, 7), error_reply=partial(refuse_each, error_message=None))
async def create_topics(context: Context, request: CreateTopicsRequest) -> CreateTopicsResponse:
    """v5 answers with the topic's settings, and v7 with its id."""
    if len(request.topics) > MAX_PARTITIONS:
        return cast(
            CreateTopicsResponse, refuse_each(request, ErrorCode.POLICY_VIOLATION, error_message=TOO_MANY)
        )
    counts = Counter(topic.name for topic in request.topics)
    results = {name: CreatableTopicResult(name=name) for name in counts}
    accepted = []
    async for topic in paced(request.topics):
        try:
            if counts[topic.name] > 1:
                raise ApiError(ErrorCode.INVALID_REQUEST, NAMED_TWICE)
            require_creation(context, topic.name)
            accepted.append(_new_topic(topic))
        except ApiError as error:
            results[topic.name].error_code, results[topic.name].error_message = error.code, error.message
    if accepted:
        call = controller.CreateTopics(accepted, context.cause, request.validate_only)
        outcomes = await ask_within_quota(context, call, request.timeout_ms, may_refuse=context.version >= 6)
        described: _Described = {}
        async for new, created in paced(zip(accepted, outcomes, strict=True)):
            _describe_created(context, results[new.name], new, created, described)
    return CreateTopicsResponse(topics=list(results.values()))


def _new_topic(topic: CreatableTopic) -> NewTopic:
    if topic.name == "__cluster_metadata":
        raise ApiError(ErrorCode.INVALID_REQUEST, "Kafka keeps that name for its own metadata.")
    settings = {}
    for setting in topic.configs:
        if setting.value is None:
            raise ApiError(ErrorCode.INVALID_CONFIG, f"{setting.name} has no value.")
        settings[setting.name] = setting.value
    assignments = [(each.partition_index, each.broker_ids) for each in topic.assignments]
    return NewTopic(topic.name, topic.num_partitions, topic.replication_factor, assignments, settings)


def _describe_created(
    context: Context,
    result: CreatableTopicResult,
    new: NewTopic,
    created: CreatedTopic,
    described: _Described,
) -> None:
    result.error_code, result.error_message = created.outcome
    result.topic_id = created.id
    if result.error_code:
        return
    if not context.allows(Operation.DESCRIBE_CONFIGS, ResourceType.TOPIC, new.name, quietly=True):
        result.topic_config_error_code = ErrorCode.TOPIC_AUTHORIZATION_FAILED
        return
    result.num_partitions, result.replication_factor = created.partitions, created.replication_factor
    if (settings := frozenset(new.settings.items())) not in described:
        described[settings] = [
            CreatableTopicConfigs(name=each.name, value=each.value, config_source=each.source)
            for each in describe_topic(context.config, new.settings)
        ]
    result.configs = described[settings]


def _to_delete(request: DeleteTopicsRequest) -> list[tuple[str | None, bytes]]:
    by_name = [(name, NO_UUID) for name in request.topic_names]
    return [*by_name, *((topic.name, topic.topic_id) for topic in request.topics)]


def _deletion_error(request: DeleteTopicsRequest, code: int) -> DeleteTopicsResponse:
    return DeleteTopicsResponse(
        responses=[
            DeletableTopicResult(name=name, topic_id=id, error_code=code) for name, id in _to_delete(request)
        ]
    )


@handles(DeleteTopicsRequest, versions=(1, 6), error_reply=_deletion_error)
async def delete_topics(context: Context, request: DeleteTopicsRequest) -> DeleteTopicsResponse:
    """From v6 a topic may be named by its id."""
    if not context.config.delete_topic_enable:
        raise ApiError(
            ErrorCode.TOPIC_DELETION_DISABLED if context.version >= 3 else ErrorCode.INVALID_REQUEST
        )
    response = DeleteTopicsResponse()
    accepted: dict[bytes, DeletableTopicResult] = {}
    async for (name, topic_id), count in paced(Counter(_to_delete(request)).items()):
        result = DeletableTopicResult(name=name, topic_id=topic_id)
        try:
            if count > 1:
                raise ApiError(ErrorCode.INVALID_REQUEST, NAMED_TWICE)
            _resolve_topic(context, result)
        except ApiError as error:
            result.error_code, result.error_message = error.code, error.message
        else:
            if twin := accepted.pop(result.topic_id, None):  # Once by name and once by id.
                twin.error_code, twin.error_message = ErrorCode.INVALID_REQUEST, NAMED_TWICE
                continue
            accepted[result.topic_id] = result
        response.responses.append(result)
    if accepted:
        call = controller.DeleteTopics(list(accepted), context.cause)
        outcomes = await ask_within_quota(context, call, request.timeout_ms, may_refuse=context.version >= 5)
        for result, outcome in zip(accepted.values(), outcomes, strict=True):
            result.error_code, result.error_message = outcome
    return response


def _resolve_topic(context: Context, result: DeletableTopicResult) -> None:
    """Fill in whichever of the name and the id was not given, as far as this client may know it."""
    if (result.name is None) == (result.topic_id == NO_UUID):
        raise ApiError(ErrorCode.INVALID_REQUEST, "Give either a topic's name or its id.")
    image, name = context.image, result.name
    if name is None:
        if result.topic_id not in image.topics_by_id:
            raise ApiError(ErrorCode.UNKNOWN_TOPIC_ID)
        name = image.topics_by_id[result.topic_id].name
    may_delete_any = context.allows_on_cluster(Operation.DELETE, quietly=True)
    if not may_delete_any:
        context.require(Operation.DESCRIBE, ResourceType.TOPIC, name)
    result.name = name
    if name not in image.topics:
        raise ApiError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, f"There is no topic {name!r}.")
    if not may_delete_any:
        context.require(Operation.DELETE, ResourceType.TOPIC, name)
    result.topic_id = image.topics[name].id
