"""Taking a damaged replica out of every election, so that its broker may empty it and copy it again."""

from mqhost.bus.messages.controller import GiveUpReplica
from mqhost.controller.decision import Decision
from mqhost.controller.partition_changes import change_partition


def give_up_replica(decision: Decision, call: GiveUpReplica) -> None:
    topic = decision.image.topics_by_id.get(call.topic_id)
    if topic is None:
        return
    key = (topic.name, call.partition)
    old = decision.partition(key)
    # Under another leader epoch, the replica that was found sound may have been given up itself.
    if old is None or old.leader_epoch != call.leader_epoch:
        return
    wanted = old._replace(leader=call.sound_broker_id)
    if (
        call.has_whole_log
        and old.isr == (call.broker_id,)
        and call.sound_broker_id in decision.active_brokers
    ):
        wanted = wanted._replace(isr=(call.sound_broker_id,))
    if call.sound_broker_id not in wanted.isr:
        return
    change_partition(
        decision, key, wanted, f"broker {call.broker_id}'s replica is damaged", distrusted=call.broker_id
    )
    new = decision.partition(key)
    assert new is not None
    # Begin an epoch even if the leader stays. The leader must forget how far the damaged replica had come,
    # or it would take the emptied replica straight back into the ISR.
    decision.set_partition(
        key, new._replace(leader_epoch=old.leader_epoch + 1, partition_epoch=old.partition_epoch + 1)
    )
