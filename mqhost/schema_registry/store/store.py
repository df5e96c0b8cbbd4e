"""Keeping the state equal to `_schemas`, through failed brokers and a killed registry.

A write decides from the state, appends its records with acks=all, and is answered only after they have been
read back and replayed. Writes take turns, so each decides from the outcome of all before it.

The danger is a write whose fate is unknown. The registry sends "id 7 is schema A" to a paused broker, gives
up or is killed, and later gives id 7 to schema B. Then the broker wakes and appends A. Kafka's own cure
applies: the registry writes as one idempotent producer, and before its first write, and after any failure,
it *fences* its earlier self:

1. Append a NOOP, and replay up to it. The state now has all that was committed, and the latest epoch.
2. Append a NOOP with the next epoch, and replay up to it. From here on the leader refuses lower epochs.

Invariant: once fenced, every earlier write is either in the state or will never be in the log.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from typing import Generic, NamedTuple, TypeVar

import orjson

from mqhost.clock import Clock
from mqhost.config.cluster import DEFAULT_SCHEMA_COMPATIBILITY
from mqhost.metadata.nodes import SCHEMAS_TOPIC
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.records.batch import BatchHeader, build_batch, iter_batches, iter_records
from mqhost.schema_registry.errors import Code, Refusal
from mqhost.schema_registry.store.ids import IssuedIds, Note
from mqhost.schema_registry.store.leader import FAILURES, Leader
from mqhost.schema_registry.store.records import NO_OPERATION, KeyValue, replay
from mqhost.schema_registry.store.state import State
from mqhost.schema_registry.versions import Version

T = TypeVar("T")

# A request waits this long for the topic. It covers a failover under Kafka's timings, and is less than the
# 15 seconds and more after which clients give up without learning the cause.
TIMEOUT_MS = 12_000
_FIRST_RETRY_MS, _LONGEST_RETRY_MS = 5, 200
_FOLLOW_WAIT_MS = 30_000
_EARLIEST_OFFSET = -2
# Far above any id that a broker issues. A *generation* counts fencings: when the 16 bits of an epoch run
# out, it carries over into the producer id.
_FIRST_PRODUCER_ID, _EPOCHS = 2**62, 2**15
_TOO_LARGE = (ErrorCode.MESSAGE_TOO_LARGE, ErrorCode.RECORD_LIST_TOO_LARGE)


class Change(NamedTuple, Generic[T]):
    reply: T
    records: Sequence[KeyValue]
    notes: Sequence[Note] = ()


class _Copy:
    """One topic, replayed from its start."""

    def __init__(self, topic_id: bytes, default_level: str) -> None:
        self.topic_id = topic_id
        self.state = State(default_level)
        self.next_offset = 0
        self.is_loaded = False
        self.generation = 0  # The highest in the log, or that we have tried.
        self.next_sequence: int | None = None  # None until fenced.
        self.last_write: tuple[int, int] | None = None  # Its generation and sequence. NOOPs do not count.


class Store:
    def __init__(self, new_leader: Callable[[], Leader], ids: IssuedIds, clock: Clock) -> None:
        self.ids = ids
        self._clock = clock
        self._reader, self._writer = new_leader(), new_leader()
        self._copy = _Copy(b"", DEFAULT_SCHEMA_COMPATIBILITY)
        self._has_loaded = asyncio.Event()
        self._turn = asyncio.Lock()
        self._failure = "it is still being read"

    @property
    def state(self) -> State:
        """Replaced when the topic is, so read it anew after each `await`."""
        return self._copy.state

    @property
    def topic_id(self) -> str:
        return self._copy.topic_id.hex()

    async def follow(self) -> None:
        """Load the topic, and then replay what others write to it, such as an export. It never returns."""

        async def load_and_follow() -> None:
            await self._reader.connect()
            copy = self._copy_of(self._reader)
            await self._catch_up(self._reader, copy, await self._reader.offset())
            while copy is self._copy:
                self._replay(copy, await self._fetch(self._reader, copy, _FOLLOW_WAIT_MS))

        while True:
            await self._retry(load_and_follow)

    async def loaded(self) -> None:
        """Wait until the state is whole. From then on reads need no broker."""
        if not self._copy.is_loaded:
            async with self._within_timeout():
                while not self._copy.is_loaded:
                    await self._has_loaded.wait()

    async def refresh(self) -> None:
        """Return once the state has all that is committed now, in the topic that has the name now."""

        async def read() -> None:
            await self._writer.connect()
            await self._catch_up(self._writer, self._copy_of(self._writer), await self._writer.offset())

        async with self._within_timeout(), self._turn:
            await self._retry(read)

    async def write(self, decide: Callable[[State], Change[T]]) -> T:
        """Store what a quick decision asks for, and return its reply."""
        await self.loaded()
        decide(self.state)  # A refusal needs no broker, and should leave no NOOP in the topic.
        while True:
            async with self.writing():
                reply, records, notes = decide(self.state)
                if not records or await self.commit(records, notes):
                    return reply

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[None]:
        """Take the turn to write. Inside, decide from the state without any `await`, and then `commit`."""
        async with self._within_timeout(), self._turn:
            if self._copy.next_sequence is None:
                await self._retry(self._fence)
            self.ids.read_new_notes()
            yield

    async def commit(self, records: Sequence[KeyValue], notes: Iterable[Note] = ()) -> bool:
        """Store the records exactly once, and replay them. False if the topic was replaced: decide again."""
        copy = self._copy
        try:
            self.ids.add(notes)
        except OSError as error:
            raise Refusal(Code.STORE_FAILED, f"Cannot note the schema's id: {error.strerror}.") from None
        while copy is self._copy:
            sequence, copy.next_sequence = copy.next_sequence, None  # If this fails in any way, fence again.
            assert sequence is not None
            this_write = copy.generation, sequence
            try:
                await self._append(copy, records, this_write)
                copy.next_sequence = sequence + len(records)
                return True
            except FAILURES as error:
                if isinstance(error, ApiError) and error.code in _TOO_LARGE:
                    advice = f"Raise max.message.bytes of {SCHEMAS_TOPIC}."
                    raise Refusal(Code.TOO_LARGE, f"The schema is too large to store. {advice}") from None
                self._note_failure(error)
            await self._retry(self._fence)
            if copy is self._copy and copy.last_write == this_write:
                return True
        return False

    def note_of(self, version: Version) -> Note:
        referenced = [self.state.get(*key) for key in version.referenced()]
        if None in referenced:  # After compaction, a version can be replayed before one that it refers to.
            return Note(version.context, version.id)
        fingerprint = version.content.fingerprint([each.id for each in referenced if each])
        return Note(version.context, version.id, fingerprint)

    async def _fence(self) -> None:
        await self._writer.connect()
        copy = self._copy_of(self._writer)
        copy.next_sequence = None
        await self._append(copy, [NO_OPERATION], None)
        copy.generation += 1
        await self._append(copy, [NO_OPERATION], (copy.generation, 0))
        copy.next_sequence = 1

    async def _append(self, copy: _Copy, records: Sequence[KeyValue], write: tuple[int, int] | None) -> None:
        producer_id = epoch = sequence = -1
        if write:
            producer_id, epoch = divmod(_FIRST_PRODUCER_ID * _EPOCHS + write[0], _EPOCHS)
            sequence = write[1]
        now_ms, replayed_before = self._clock.wall_ms(), copy.next_offset
        batch = build_batch(
            records, now_ms, producer_id=producer_id, producer_epoch=epoch, base_sequence=sequence
        )
        offset = await self._writer.append(batch)
        if offset < replayed_before:
            self._start_over(copy)
        await self._catch_up(self._writer, copy, offset + len(records))

    def _copy_of(self, leader: Leader) -> _Copy:
        if leader.topic_id != self._copy.topic_id:
            self._copy = _Copy(leader.topic_id, self.state.default_level)
            self._has_loaded.clear()
        return self._copy

    def _start_over(self, copy: _Copy) -> None:
        """The log has lost records that we replayed, as after an unclean election."""
        if copy is self._copy:
            self._copy = _Copy(copy.topic_id, self.state.default_level)
            self._has_loaded.clear()

    async def _catch_up(self, leader: Leader, copy: _Copy, end_offset: int) -> None:
        while copy is self._copy and copy.next_offset < end_offset:
            batches = await self._fetch(leader, copy)
            if not batches and copy.next_offset < end_offset:
                raise ConnectionError("its leader has not caught up")
            self._replay(copy, batches)
        if copy is not self._copy:
            raise ConnectionError("it was replaced or truncated")
        copy.is_loaded = True
        self._has_loaded.set()

    async def _fetch(self, leader: Leader, copy: _Copy, wait_ms: int = 0) -> bytes:
        if copy.next_offset == 0:
            start_offset = await leader.offset(_EARLIEST_OFFSET)
            copy.next_offset = max(copy.next_offset, start_offset)
        try:
            return await leader.fetch(copy.next_offset, wait_ms)
        except ApiError as error:
            if error.code == ErrorCode.OFFSET_OUT_OF_RANGE:
                self._start_over(copy)
            raise

    def _replay(self, copy: _Copy, batches: bytes) -> None:
        """The reader and the writer may both fetch a batch. Whichever is first replays it."""
        notes = []
        for header, batch in iter_batches(batches) if copy is self._copy else ():
            for record in () if header.is_control else iter_records(batch):
                if record.offset < copy.next_offset:
                    continue
                try:
                    if version := replay(copy.state, record.key or b"", record.value, record.timestamp):
                        notes.append(self.note_of(version))
                except (Refusal, orjson.JSONDecodeError) as error:
                    logging.warning("Skipped offset %d of %s: %s", record.offset, SCHEMAS_TOPIC, error)
            if header.last_offset >= copy.next_offset:
                copy.next_offset = header.last_offset + 1
                _note_producer(copy, header)
        self.ids.add(notes)  # New only for schemas that somebody else wrote.

    async def _retry(self, attempt: Callable[[], Awaitable[None]]) -> None:
        delay_ms = _FIRST_RETRY_MS
        while True:
            try:
                return await attempt()
            except FAILURES as error:
                self._note_failure(error)
            await self._clock.liveness.sleep(delay_ms)
            delay_ms = min(2 * delay_ms, _LONGEST_RETRY_MS)

    def _note_failure(self, error: Exception) -> None:
        if isinstance(error, ApiError):
            self._failure = f"its leader answered {error.code.name}"
        else:
            self._failure = str(error) or "its leader does not answer"

    @asynccontextmanager
    async def _within_timeout(self) -> AsyncIterator[None]:
        try:
            async with self._clock.liveness.timeout(TIMEOUT_MS):
                yield
        except TimeoutError:
            message = (
                f"Timed out on the topic {SCHEMAS_TOPIC}: {self._failure}. Check that the brokers are up."
            )
            raise Refusal(Code.STORE_TIMED_OUT, message) from None


def _note_producer(copy: _Copy, header: BatchHeader) -> None:
    if header.producer_id >= _FIRST_PRODUCER_ID:
        generation = (header.producer_id - _FIRST_PRODUCER_ID) * _EPOCHS + header.producer_epoch
        copy.generation = max(copy.generation, generation)
        if header.base_sequence > 0:
            copy.last_write = generation, header.base_sequence
