"""The `sticky` assignor: move as little state as an even load allows.

Members are threads, and the threads of one process share its state directory. A task stays with its owner
if the owner is within its quota. Otherwise it goes to a member that has a copy of its state, and failing
that to the process with the fewest tasks for each thread. Standby copies are placed in the same way.

Invariant: every task is active on exactly one member, and no process has a task twice.
"""

import heapq
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from mqhost.groups.streams.tasks import Duty, Role, Task


class Candidate(NamedTuple):
    member_id: str
    process_id: str
    duties: Collection[Duty]  # What it has now.
    offsets: Mapping[Task, int]  # How far the state on its disk has got, if it said so.


class _Quota:
    """An even share, rounded up. When a member has filled its share, the rest is shared out again."""

    def __init__(self, tasks: int, members: int) -> None:
        self._tasks, self._members = tasks, members

    @property
    def share(self) -> int:
        return -(-self._tasks // self._members) if self._members else 0

    def note(self, task_count: int) -> None:
        if task_count == self.share:
            self._tasks, self._members = self._tasks - task_count, self._members - 1


class _Placement:
    def __init__(self, candidates: Sequence[Candidate], active_count: int, standby_count: int) -> None:
        self.duties: dict[str, set[Duty]] = {each.member_id: set() for each in candidates}
        self._process_of = {each.member_id: each.process_id for each in candidates}
        self._threads: dict[str, list[str]] = {}
        for each in candidates:
            self._threads.setdefault(each.process_id, []).append(each.member_id)
        self._tasks_of: dict[str, set[Task]] = {process: set() for process in self._threads}
        self._active_quota = _Quota(active_count, len(candidates))
        self._total_quota = _Quota(active_count + standby_count, len(candidates))

    def offer(self, member_ids: Iterable[str], duty: Duty) -> bool:
        """Give the duty to the least loaded of these members, if its quota allows."""
        able = [each for each in member_ids if duty.task not in self._tasks_of[self._process_of[each]]]
        if not able:
            return False
        chosen = min(able, key=lambda each: (self._load(self._process_of[each]), len(self.duties[each])))
        quota = self._active_quota if duty.role is Role.ACTIVE else self._total_quota
        if has_room := len(self.duties[chosen]) < quota.share:
            self._give(chosen, duty)
        return has_room

    def spread(self, duties: Iterable[Duty]) -> None:
        """Give each to the least loaded process that lacks its task. Equally loaded processes take turns."""
        turns = count()
        queue = sorted((self._load(process), next(turns), process) for process in sorted(self._threads))
        for duty in duties:
            asked = []
            while queue:
                asked.append(process := heapq.heappop(queue)[-1])
                if duty.task not in self._tasks_of[process]:
                    self._give(min(self._threads[process], key=lambda each: len(self.duties[each])), duty)
                    break
            for process in reversed(asked):
                heapq.heappush(queue, (self._load(process), next(turns), process))

    def _load(self, process: str) -> float:
        return len(self._tasks_of[process]) / len(self._threads[process])

    def _give(self, member_id: str, duty: Duty) -> None:
        self.duties[member_id].add(duty)
        self._tasks_of[self._process_of[member_id]].add(duty.task)
        self._total_quota.note(len(self.duties[member_id]))
        if duty.role is Role.ACTIVE:
            self._active_quota.note(len(self.duties[member_id]))


def assign(
    candidates: Sequence[Candidate],
    tasks: Collection[Task],
    stateful: Collection[Task],
    standby_replicas: int,
) -> dict[str, set[Duty]]:
    """By member id. With too few processes, a task gets fewer standby copies than were asked for."""
    owners = {d.task: [each.member_id] for each in candidates for d in each.duties if d.role is Role.ACTIVE}
    keepers = _keepers(candidates)
    placement = _Placement(candidates, len(tasks), len(stateful) * standby_replicas)

    # Going by partition first lets an owner keep some tasks of every subtopology.
    left = [Duty(Role.ACTIVE, task) for task in sorted(tasks, key=lambda task: task[::-1])]
    for favourites in (owners, keepers):
        left = [duty for duty in left if not placement.offer(favourites.get(duty.task, ()), duty)]
    placement.spread(sorted(left))

    unplaced: Counter[Duty] = Counter()
    for task in sorted(stateful, key=lambda task: task[::-1], reverse=True):
        duty = Duty(Role.STANDBY, task)
        for _ in range(min(standby_replicas, len(candidates))):
            if not any(placement.offer(each.get(task, ()), duty) for each in (owners, keepers)):
                unplaced[duty] += 1
    placement.spread(sorted(unplaced.elements(), reverse=True))
    return placement.duties


def _keepers(candidates: Sequence[Candidate]) -> dict[Task, list[str]]:
    """The members with a copy of each task's state: standbys first, then by how fresh the copy is."""
    ranks: dict[Task, list[tuple[bool, int, str]]] = {}
    for each in candidates:
        standbys = {duty.task for duty in each.duties if duty.role is Role.STANDBY}
        for task in standbys.union(each.offsets):
            rank = (task not in standbys, -each.offsets.get(task, -1), each.member_id)
            ranks.setdefault(task, []).append(rank)
    return {task: [rank[-1] for rank in sorted(ranked)] for task, ranked in ranks.items()}
