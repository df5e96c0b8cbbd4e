"""Confirming the ISR changes that leaders propose."""

from mqhost.bus.messages.controller import AlterIsr, IsrProposal
from mqhost.controller.draft import Draft
from mqhost.controller.elections import settle
from mqhost.protocol.error_codes import ErrorCode


def alter_isr(draft: Draft, call: AlterIsr) -> list[int]:
    sender = draft.brokers.get(call.broker_id)
    if sender is None or sender.epoch != call.broker_epoch:
        return [ErrorCode.STALE_BROKER_EPOCH] * len(call.proposals)
    return [_alter(draft, call.broker_id, proposal) for proposal in call.proposals]


def _alter(draft: Draft, sender_id: int, proposal: IsrProposal) -> ErrorCode:
    topic = draft.image.topics_by_id.get(proposal.topic_id)
    state = draft.partition((topic.name, proposal.partition)) if topic else None
    if topic is None or state is None:
        return ErrorCode.UNKNOWN_TOPIC_ID
    if (state.leader, state.leader_epoch) != (sender_id, proposal.leader_epoch):
        return ErrorCode.FENCED_LEADER_EPOCH
    if state.partition_epoch != proposal.partition_epoch:
        return ErrorCode.INVALID_UPDATE_VERSION
    for broker_id, broker_epoch in proposal.broker_epochs.items():
        if broker_id not in state.isr and not is_same_active_life(draft, broker_id, broker_epoch):
            return ErrorCode.INELIGIBLE_REPLICA
    settle(
        draft,
        (topic.name, proposal.partition),
        state._replace(isr=tuple(proposal.broker_epochs)),
        proposal.cause,
    )
    return ErrorCode.NONE


def is_same_active_life(draft: Draft, broker_id: int, broker_epoch: int) -> bool:
    """A proposal can be delayed, and the follower that caught up may since have restarted with less."""
    return draft.is_active(broker_id) and draft.brokers[broker_id].epoch == broker_epoch
