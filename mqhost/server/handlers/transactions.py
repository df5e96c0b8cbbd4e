"""DescribeTransactions and ListTransactions: what this coordinator knows (KIP-664)."""

from functools import partial

from mqhost.groups.consumer.patterns import compile_pattern
from mqhost.pacing import answer_each, paced
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import describe_transactions as described
from mqhost.protocol.messages import list_transactions as listed
from mqhost.protocol.messages.describe_transactions import (
    DescribeTransactionsRequest,
    DescribeTransactionsResponse,
)
from mqhost.protocol.messages.list_transactions import ListTransactionsRequest, ListTransactionsResponse
from mqhost.protocol.refusal import refuse_each
from mqhost.security.resources import Operation, ResourceType
from mqhost.server.context import Context
from mqhost.server.registry import handles
from mqhost.transactions.transaction import State, by_topic

# Kafka also has words for two states that no transaction rests in.
_STATE_WORDS = {state.word for state in State} | {"Dead", "PrepareEpochFence"}


@handles(DescribeTransactionsRequest, versions=(0, 0), error_reply=refuse_each)
async def describe_transactions(
    context: Context, request: DescribeTransactionsRequest
) -> DescribeTransactionsResponse:
    states = await answer_each(request.transactional_ids, partial(_describe, context))
    return DescribeTransactionsResponse(transaction_states=states)


async def _describe(context: Context, transactional_id: str) -> described.TransactionState:
    try:
        context.require(Operation.DESCRIBE, ResourceType.TRANSACTIONAL_ID, transactional_id)
        transaction = await context.broker.transactions.describe(transactional_id)
        if transaction is None:
            raise ApiError(ErrorCode.TRANSACTIONAL_ID_NOT_FOUND)
    except ApiError as error:
        return described.TransactionState(transactional_id=transactional_id, error_code=error.code)
    ahead_ms = context.broker.environment.clock.kafka.ahead_ms  # The client's clock has not been advanced.
    return described.TransactionState(
        transactional_id=transactional_id,
        transaction_state=transaction.state.word,
        transaction_timeout_ms=transaction.timeout_ms,
        transaction_start_time_ms=max(transaction.started_ms - ahead_ms, -1),
        producer_id=transaction.producer_id,
        producer_epoch=transaction.epoch,
        topics=[
            described.TopicData(topic=name, partitions=indexes)
            for name, indexes in by_topic(transaction.partitions).items()
            if context.allows(Operation.DESCRIBE, ResourceType.TOPIC, name, quietly=True)
        ],
    )


@handles(ListTransactionsRequest, versions=(0, 2))
async def list_transactions(context: Context, request: ListTransactionsRequest) -> ListTransactionsResponse:
    """Only those that this broker coordinates. v1 filters by age, and v2 by a pattern."""
    pattern = compile_pattern(request.transactional_id_pattern) if request.transactional_id_pattern else None
    words, producer_ids = set(request.state_filters), set(request.producer_id_filters)
    wall_ms = context.broker.environment.clock.kafka.now_ms()
    transactions = await context.broker.transactions.list_transactions()
    states = [
        listed.TransactionState(
            transactional_id=transactional_id,
            producer_id=transaction.producer_id,
            transaction_state=transaction.state.word,
        )
        async for transactional_id, transaction in paced(list(transactions.items()))
        if (not words or transaction.state.word in words)
        and (not producer_ids or transaction.producer_id in producer_ids)
        and (request.duration_filter < 0 or wall_ms - transaction.started_ms > request.duration_filter)
        and (pattern is None or pattern.fullmatch(transactional_id))
        and context.allows(Operation.DESCRIBE, ResourceType.TRANSACTIONAL_ID, transactional_id, quietly=True)
    ]
    unknown_words = [word for word in dict.fromkeys(request.state_filters) if word not in _STATE_WORDS]
    return ListTransactionsResponse(unknown_state_filters=unknown_words, transaction_states=states)
