"""Every kind of disturbance, in the order in which they are tried: quick and telling first."""

from collections.abc import Iterable

from mqhost.errors import ConfigError
from mqhost.explorer.kinds import (
    crashes,
    delivery,
    groups,
    inputs,
    second_member,
    share_groups,
    transactions,
    writes,
)
from mqhost.explorer.kinds.base import Disturbance
from mqhost.text import did_you_mean

_IN_ORDER: list[type[Disturbance]] = [
    writes.LostReply,
    groups.LostCommit,
    share_groups.LockExpires,
    crashes.KillAfterCommit,
    writes.RefusedBatch,
    writes.LeaderDies,
    transactions.TransactionTimeout,
    delivery.HoldTopic,
    delivery.HoldPartition,
    delivery.SmallFetches,
    inputs.OffsetGap,
    inputs.AbortedRecord,
    inputs.TrailingGap,
    groups.Rebalance,
    crashes.KillBeforeCommit,
    groups.Evict,
    share_groups.LostAcknowledgement,
    second_member.SecondMember,
    writes.LateError,
    transactions.LateCommit,
    transactions.CoordinatorMoves,
    delivery.HoldRecord,
    crashes.KillBeforeWrite,
    writes.FailedWrite,
    inputs.Tombstone,
    inputs.BadRecord,
]
KINDS = {kind.NAME: kind for kind in _IN_ORDER}
DEFAULT = "default"  # In a list of kinds: those that run without being named.


def find_kind(name: str) -> type[Disturbance]:
    if name not in KINDS:
        advice = did_you_mean(name, KINDS, f"Use {', '.join(KINDS)}.")
        raise ConfigError(f"There is no kind of disturbance {name[:100]!r}. {advice}")
    return KINDS[name]


def parse_kinds(texts: Iterable[str]) -> tuple[str, ...]:
    """From lists with commas."""
    names = [name.strip() for text in texts for name in text.split(",")]
    return tuple(name if name == DEFAULT else find_kind(name).NAME for name in names)
