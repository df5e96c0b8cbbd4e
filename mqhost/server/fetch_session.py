"""Fetch sessions (KIP-227): a consumer lists its partitions once, and after that only what has changed.

Without a session, a consumer of 1,000 partitions names all 1,000 in every Fetch, and the broker looks at each
and lists each in its reply, even if only one has new records. With a session:

    epoch 0:  the client asks for A at offset 7 and B at 40. The reply has a session id, and A's records 7-9.
    epoch 1:  the client names only A, now at 10. B is still wanted at 40. Nothing is new, so the fetch waits.
              Record 40 arrives in B. The reply lists only B.

Invariant: every wanted partition is either in `unsettled`, where the next fetch will look at it, or its
replica is watched, and puts it back in `unsettled` when it changes. So idle partitions cost a fetch nothing.

A fetch without a session gets one too, which lasts for that request. Unlike Kafka's, a session belongs to its
connection. It therefore needs no cache, and a client that reconnects is told to start a new one.
"""

import asyncio
from dataclasses import dataclass

from mqhost.clock import Clock
from mqhost.protocol.messages.fetch import FetchPartition, FetchRequest
from mqhost.replication.replica import Replica

MAX_PARTITIONS = 20_000  # A session that grows past this is dropped, as Kafka may drop any.


@dataclass(slots=True, eq=False)
class CachedPartition:
    """One partition of a session, with what the client last asked of it."""

    topic: str  # Either this or the id is given, by the request's version.
    topic_id: bytes
    asked: FetchPartition
    known_name: str | None = None  # Kept after a deletion, to tell a deleted topic from a recreated one.
    replica: Replica | None = None  # The one being watched.
    reported_bounds: tuple[int, int] | None = None  # The high watermark and log start last sent.


class FetchSession:
    def __init__(self, session_id: int, uses_topic_ids: bool) -> None:
        self.id = session_id
        self.uses_topic_ids = uses_topic_ids
        self.next_epoch = 1
        self.may_wait = True  # Whether the fetch under way may go on waiting for records.
        self.wanted: dict[tuple[str, bytes, int], CachedPartition] = {}
        self.unsettled: dict[CachedPartition, None] = {}  # In the order in which they are to be served.
        self._watched: dict[Replica, CachedPartition] = {}
        self._news: asyncio.Future[None] | None = None

    def update(self, request: FetchRequest) -> None:
        self.may_wait = True
        for topic in request.topics:
            for asked in topic.partitions:
                key = (topic.topic, topic.topic_id, asked.partition)
                if wanted := self.wanted.get(key):
                    wanted.asked = asked
                else:
                    wanted = self.wanted[key] = CachedPartition(topic.topic, topic.topic_id, asked)
                self.unsettled[wanted] = None
        for forgotten in request.forgotten_topics_data:
            for partition in forgotten.partitions:
                if wanted := self.wanted.pop((forgotten.topic, forgotten.topic_id, partition), None):
                    self.unsettled.pop(wanted, None)
                    self._unwatch(wanted)

    def settle(self, wanted: CachedPartition, replica: Replica) -> None:
        """Skip a partition until its replica changes, or the client names it in a fetch again."""
        del self.unsettled[wanted]
        if wanted.replica is not replica:
            self._unwatch(wanted)
            wanted.replica = replica
            self._watched[replica] = wanted
            replica.watchers[self._on_change] = None

    async def wait_for_news(self, clock: Clock, timeout_ms: int) -> None:
        self._news = asyncio.get_running_loop().create_future()
        timer = clock.liveness.call_later(timeout_ms, self._wake)
        try:
            await self._news
        finally:
            timer.cancel()

    def end_wait(self) -> None:
        """Have the fetch under way, if any, answered now."""
        self.may_wait = False
        self._wake()

    def close(self) -> None:
        on_change = self._on_change
        for replica in self._watched:
            del replica.watchers[on_change]
        self._watched.clear()
        self.end_wait()

    def _unwatch(self, wanted: CachedPartition) -> None:
        if wanted.replica is not None and wanted.replica in self._watched:
            del self._watched[wanted.replica]
            del wanted.replica.watchers[self._on_change]
        wanted.replica = None

    def _on_change(self, replica: Replica) -> None:
        self.unsettled[self._watched[replica]] = None
        self._wake()

    def _wake(self) -> None:
        if self._news is not None and not self._news.done():
            self._news.set_result(None)
