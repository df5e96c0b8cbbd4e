"""A broker's standing: registered, then unfenced, then fenced when it dies, hangs or stops."""

from collections.abc import Collection

from mqhost.bus.messages.controller import RegisterBroker
from mqhost.controller.draft import Draft
from mqhost.controller.elections import settle
from mqhost.metadata import nodes
from mqhost.metadata.nodes import NO_LEADER, BrokerRegistration


def register(draft: Draft, call: RegisterBroker) -> None:
    """Begin a new life, fenced. It keeps no place in any ISR, however quickly it came back."""
    broker_id, previous = call.broker_id, draft.brokers.get(call.broker_id)
    if previous and previous.address == call.address:
        return  # It did not hear the first answer.
    was_clean = previous is not None and previous.epoch == call.clean_shutdown_epoch
    draft.set_broker(BrokerRegistration(broker_id, draft.version, call.address, call.listeners))
    logs = set(call.logs)
    for key, state in draft.partitions():
        if broker_id in state.isr + state.eligible_leaders:
            distrusted = -1 if was_clean and key in logs else broker_id
            settle(draft, key, state, f"broker {broker_id} restarted", distrusted=distrusted)


def fence(draft: Draft, broker_ids: Collection[int], cause: str, *, shutting_down: bool = False) -> None:
    """Brokers that go together are fenced together, so that each stays eligible to lead."""
    for broker_id in broker_ids:
        if (broker := draft.brokers.get(broker_id)) and (shutting_down or not broker.fenced):
            draft.set_broker(broker._replace(fenced=True, shutting_down=shutting_down))
    for key, state in draft.partitions():
        if any(broker_id in state.isr for broker_id in broker_ids):
            settle(draft, key, state, cause)


def unfence(draft: Draft, broker_ids: Collection[int], cause: str) -> None:
    for broker_id in broker_ids:
        draft.set_broker(draft.brokers[broker_id]._replace(fenced=False))
    for key, state in draft.partitions():
        if state.leader == NO_LEADER:
            settle(draft, key, state, cause)


def unregister(draft: Draft, broker_id: int) -> None:
    draft.brokers.pop(broker_id, None)
    for prefix in (nodes.BROKERS, nodes.BROKER_CONFIGS, nodes.MEMBERS):
        draft.changes[f"{prefix}{broker_id}"] = None
