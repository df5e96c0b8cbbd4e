"""The partitions that one connection fetches, and which of them may have news (KIP-227).

Replicas tell the session when they change, so a request costs nothing for those that are idle.
A fetch without a session gets one too, which lasts for that request. As a session belongs to its
connection, it needs no cache, and a client that reconnects is told to start a new one.
"""

import asyncio
from dataclasses import dataclass

from mqhost.protocol.messages.fetch import FetchPartition, FetchRequest
from mqhost.replication.replica import Replica

MAX_PARTITIONS = 20_000  # A session that grows past this is dropped, as Kafka may drop any.


@dataclass(slots=True, eq=False)
class Wanted:
    topic: str  # Either this or the id is given, by the request's version.
    topic_id: bytes
    asked: FetchPartition
    known_name: str | None = None  # Outlives the topic, so that a session can tell what became of it.
    replica: Replica | None = None  # The one being watched.
    reported_bounds: tuple[int, int] | None = None  # The high watermark and log start last sent.


class FetchSession:
    def __init__(self, session_id: int, uses_topic_ids: bool) -> None:
        self.id = session_id
        self.uses_topic_ids = uses_topic_ids
        self.next_epoch = 1
        self.wanted: dict[tuple[str, bytes, int], Wanted] = {}
        self.unsettled: dict[Wanted, None] = {}  # In the order in which they are to be served.
        self._watched: dict[Replica, Wanted] = {}
        self._news: asyncio.Future[None] | None = None

    def update(self, request: FetchRequest) -> None:
        for topic in request.topics:
            for asked in topic.partitions:
                key = (topic.topic, topic.topic_id, asked.partition)
                if wanted := self.wanted.get(key):
                    wanted.asked = asked
                else:
                    wanted = self.wanted[key] = Wanted(topic.topic, topic.topic_id, asked)
                self.unsettled[wanted] = None
        for forgotten in request.forgotten_topics_data:
            for partition in forgotten.partitions:
                if wanted := self.wanted.pop((forgotten.topic, forgotten.topic_id, partition), None):
                    self.unsettled.pop(wanted, None)
                    self._unwatch(wanted)

    def settle(self, wanted: Wanted, replica: Replica) -> None:
        """Look no more at a partition until its replica changes or the client moves."""
        del self.unsettled[wanted]
        if wanted.replica is not replica:
            self._unwatch(wanted)
            wanted.replica = replica
            self._watched[replica] = wanted
            replica.watchers[self._on_change] = None

    async def wait_for_news(self, timeout_s: float) -> None:
        loop = asyncio.get_running_loop()
        self._news = loop.create_future()
        timer = loop.call_later(timeout_s, self._wake)
        try:
            await self._news
        finally:
            timer.cancel()

    def close(self) -> None:
        on_change = self._on_change
        for replica in self._watched:
            del replica.watchers[on_change]
        self._watched.clear()
        self._wake()

    def _unwatch(self, wanted: Wanted) -> None:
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
