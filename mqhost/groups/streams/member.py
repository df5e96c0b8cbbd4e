"""A member of a streams group, which is one thread of an app, and how far it is on the way to its target."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from mqhost.groups.streams.tasks import Duty, Role, Task, read_duties, task_ids
from mqhost.protocol.messages import streams_group_records as stored

DutyEpochs = Mapping[Duty, int]  # For an active task, the epoch in which the member got it. Otherwise 0.
MemberMetadata = stored.StreamsGroupMemberMetadataValue
CurrentRecord = stored.StreamsGroupCurrentMemberAssignmentValue
_TaskIds = stored.StreamsGroupCurrentMemberAssignmentValueTaskIds

_NOTHING: DutyEpochs = {}


class MemberState(IntEnum):
    """The numbers are stored."""

    STABLE = 1
    UNREVOKED_TASKS = 2  # It must give tasks up, and keeps its epoch until it confirms.
    UNRELEASED_TASKS = 3  # It has the target's epoch, but others still hold some of its target.


class CurrentAssignment(NamedTuple):
    epoch: int = 0
    previous_epoch: int = 0
    state: MemberState = MemberState.STABLE
    assigned: DutyEpochs = _NOTHING
    revoking: DutyEpochs = _NOTHING

    @classmethod
    def from_record(cls, record: CurrentRecord) -> "CurrentAssignment":
        return cls(
            record.member_epoch,
            record.previous_member_epoch,
            MemberState(record.state),
            _read(record.active_tasks, record.standby_tasks),
            _read(record.active_tasks_pending_revocation, record.standby_tasks_pending_revocation),
        )

    def to_record(self) -> CurrentRecord:
        return CurrentRecord(
            member_epoch=self.epoch,
            previous_member_epoch=self.previous_epoch,
            state=self.state,
            active_tasks=_active_task_ids(self.assigned),
            standby_tasks=task_ids(_TaskIds, self.assigned, Role.STANDBY),
            active_tasks_pending_revocation=_active_task_ids(self.revoking),
            standby_tasks_pending_revocation=task_ids(_TaskIds, self.revoking, Role.STANDBY),
        )

    @property
    def held(self) -> DutyEpochs:
        return {**self.assigned, **self.revoking}


def _blank_metadata() -> MemberMetadata:
    return MemberMetadata(instance_id=None, rack_id=None, topology_epoch=-1)


@dataclass(slots=True)
class Member:
    id: str
    metadata: MemberMetadata = field(default_factory=_blank_metadata)
    current: CurrentAssignment = field(default_factory=CurrentAssignment)
    # As it last reported them, and not stored: how far its state has got, and where the changelogs end.
    task_offsets: Mapping[Task, int] = field(default_factory=dict)
    task_end_offsets: Mapping[Task, int] = field(default_factory=dict)
    # From when it is given an active task until it asks for offsets. Not stored: see `disturbances.py`.
    needs_offsets_since_ms: int | None = None


def _read(active: list[_TaskIds], standby: list[_TaskIds]) -> DutyEpochs:
    epochs = [epoch for each in active for epoch in each.assignment_epochs or ()]
    duties = dict(zip(read_duties(active), epochs, strict=True))
    return duties | dict.fromkeys(read_duties((), standby), 0)


def _active_task_ids(epochs: DutyEpochs) -> list[_TaskIds]:
    listed = task_ids(_TaskIds, epochs, Role.ACTIVE)
    for each in listed:
        each.assignment_epochs = [epochs[duty] for duty in read_duties([each])]
    return listed
