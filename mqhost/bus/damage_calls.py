"""The calls with which a broker mends a damaged replica. `replication/mending.py` tells the story."""

from dataclasses import dataclass

from mqhost.bus.calls import Call


@dataclass
class CheckReplica(Call[bool]):
    """To a broker: read your whole replica, and say whether it is sound. An error means "ask again"."""

    topic_id: bytes
    partition: int
    leader_epoch: int


@dataclass
class GiveUpReplica(Call[None]):
    """To the controller: let the sound replica lead, and count on the sender's no more.

    The outcome comes as metadata. Nothing happens if the leader epoch has changed since the check.
    """

    broker_id: int
    topic_id: bytes
    partition: int
    leader_epoch: int
    sound_broker_id: int
