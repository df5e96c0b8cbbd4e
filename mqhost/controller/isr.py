"""The controller's half of an ISR change: checking what a leader proposes (KIP-497).

Only the leader sees how far its followers have come, but only the controller elects from the ISR. So the
leader proposes each change (`replication/isr.py`), and it counts once the controller has stored it.

A proposal can be delayed. Example: follower 3 catches up to offset 100, and the leader proposes ISR 1,2,3.
Before that arrives, broker 3 restarts with an empty disk. If the controller agreed now, broker 3 could be
elected with no records. So the proposal names each member's broker epoch, and is refused (KIP-903).

Invariant: a proposal is accepted only from the present leader, only for the partition state that the
leader saw, and only if each replica that it adds has not restarted since it caught up.
"""

from mqhost.bus.messages.controller import AlterIsr, IsrProposal
from mqhost.controller.decision import Decision
from mqhost.controller.partition_changes import change_partition
from mqhost.protocol.error_codes import ErrorCode


def alter_isr(decision: Decision, call: AlterIsr) -> list[int]:
    sender = decision.brokers.get(call.broker_id)
    if sender is None or sender.epoch != call.broker_epoch:
        return [ErrorCode.STALE_BROKER_EPOCH] * len(call.proposals)
    return [_alter(decision, call.broker_id, proposal) for proposal in call.proposals]


def _alter(decision: Decision, sender_id: int, proposal: IsrProposal) -> ErrorCode:
    topic = decision.image.topics_by_id.get(proposal.topic_id)
    state = decision.partition((topic.name, proposal.partition)) if topic else None
    if topic is None or state is None:
        return ErrorCode.UNKNOWN_TOPIC_ID
    if (state.leader, state.leader_epoch) != (sender_id, proposal.leader_epoch):
        return ErrorCode.FENCED_LEADER_EPOCH
    if state.partition_epoch != proposal.partition_epoch:
        return ErrorCode.INVALID_UPDATE_VERSION
    for broker_id, broker_epoch in proposal.broker_epochs.items():
        if broker_id not in state.isr and not is_same_active_incarnation(decision, broker_id, broker_epoch):
            return ErrorCode.INELIGIBLE_REPLICA
    wanted = state._replace(isr=tuple(proposal.broker_epochs))
    change_partition(decision, (topic.name, proposal.partition), wanted, proposal.cause)
    return ErrorCode.NONE


def is_same_active_incarnation(decision: Decision, broker_id: int, broker_epoch: int) -> bool:
    return broker_id in decision.active_brokers and decision.brokers[broker_id].epoch == broker_epoch
