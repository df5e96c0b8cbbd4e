"""Share sessions: which partitions a member fetches from this broker, and so what to free when it goes.

A leader never asks the group coordinator about a member. The session is all that it knows of one:

    epoch 0     ShareFetch opens the session, with its partitions.
    1, 2, ...   ShareFetch and ShareAcknowledge count up together, and name only what has changed.
    -1          Either one closes it. What the member still holds in the session's partitions is released.

Losing the connection closes the session too. Opening it again, or forgetting a partition, releases nothing.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode

Partition = tuple[bytes, int]

OPENING_EPOCH = 0
CLOSING_EPOCH = -1
_MAX_EPOCH = 2**31 - 1


@dataclass(eq=False)
class ShareSession:
    group_id: str
    member_id: str
    connection: object
    next_epoch: int = 1
    # For each partition, whether the next reply must list it even if it has no records.
    partitions: dict[Partition, bool] = field(default_factory=dict)
    known_topic_ids: set[bytes] = field(default_factory=set)  # To tell a deleted topic from a wrong id.
    is_open: bool = True
    end_wait: Callable[[], None] | None = None  # Set while a fetch waits.

    def update(self, named: Iterable[Partition], forgotten: Iterable[Partition]) -> None:
        for partition in named:
            self.partitions.setdefault(partition, True)
        for partition in forgotten:
            self.partitions.pop(partition, None)


class ShareSessions:
    def __init__(self) -> None:
        self._sessions: dict[tuple[str, str], ShareSession] = {}

    def find(self, group_id: str, member_id: str) -> ShareSession | None:
        return self._sessions.get((group_id, member_id))

    def open(self, group_id: str, member_id: str, connection: object, limit: int) -> ShareSession:
        if old := self.find(group_id, member_id):
            self.remove(old)
        if len(self._sessions) >= limit:
            message = f"This broker has {limit} share sessions, which is group.share.max.share.sessions."
            raise ApiError(ErrorCode.SHARE_SESSION_LIMIT_REACHED, message)
        session = self._sessions[group_id, member_id] = ShareSession(group_id, member_id, connection)
        return session

    def resume(self, group_id: str, member_id: str, epoch: int) -> ShareSession:
        """For any request but the one that opens the session."""
        if epoch == OPENING_EPOCH:
            raise ApiError(ErrorCode.INVALID_SHARE_SESSION_EPOCH, "Only a ShareFetch can open a session.")
        if (session := self.find(group_id, member_id)) is None:
            raise ApiError(ErrorCode.SHARE_SESSION_NOT_FOUND)
        if epoch != CLOSING_EPOCH:
            if epoch != session.next_epoch:
                message = f"The session's next epoch is {session.next_epoch}, not {epoch}."
                raise ApiError(ErrorCode.INVALID_SHARE_SESSION_EPOCH, message)
            session.next_epoch = epoch % _MAX_EPOCH + 1
        return session

    def remove(self, session: ShareSession) -> None:
        if session.is_open:
            session.is_open = False
            del self._sessions[session.group_id, session.member_id]
            if session.end_wait:
                session.end_wait()

    def all(self) -> list[ShareSession]:
        return list(self._sessions.values())

    def of_group(self, group_id: str) -> list[ShareSession]:
        return [session for session in self._sessions.values() if session.group_id == group_id]
