"""A topic's records as they arrive, or from any position, with the chosen one laid out in full."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING

from mqhost.client.positions import END, START, Position, parse_position
from mqhost.client.records import Record
from mqhost.observe.snapshot import TopicInfo
from mqhost.text import clock_time, counted
from mqhost.tui.figures import offset_width, size
from mqhost.tui.lines import Line, beside, block, dim, join, rule, text, width_of, wrap
from mqhost.tui.payload import lay_out, preview
from mqhost.tui.source import Source
from mqhost.tui.table import REST, Cursor, Scroll, Table
from mqhost.tui.views.topic import topic_title
from mqhost.tui.views.view import WIDE, Focus, Prompt, Scene, View

if TYPE_CHECKING:
    from mqhost.tui.tail import Held, Tail

_LAST_TIME_MS = 253_402_128_000_000  # The year 9999. A producer may send any number.
_MAX_HEADERS = 200


class RecordsView(View):
    name = "Records"
    keys = (
        ("←→", "topic"),
        ("⏎", "open"),
        ("/", "search"),
        ("s", "seek"),
        ("p", "partition"),
        ("f", "follow"),
    )
    filter_label = "search"

    def __init__(self, focus: Focus, source: Source, wake: Callable[[], None]) -> None:
        super().__init__(focus)
        self._source = source
        self._wake = wake
        self._tail: Tail | None = None
        self._run_number = 0
        self._start: Position | None = None
        self._has_one_partition = False
        self._cursor = Cursor(follows=True)
        self._opened: Scroll | None = None
        self._laid_out: tuple[Record, int, list[Line]] | None = None

    def hide(self, *, for_good: bool = False) -> None:
        if self._tail is not None:
            self._tail.close(wait_seconds=1 if for_good else 0)
        self._tail = self._opened = None

    def press(self, key: str, scene: Scene) -> Prompt | bool:
        if self._opened is not None:
            if key in ("enter", "escape"):
                self._opened = None
            return self._opened is None or self._opened.press(key)
        topic = self.focus.topic_in(list(scene.topics.values()), {"left": -1, "right": 1}.get(key, 0))
        match key:
            case "left" | "right":
                self._start, self._has_one_partition = None, False
            case "enter" if self._tail and self._tail.records:
                self._opened, self._cursor.is_following = Scroll(), False
            case "s":
                return Prompt(
                    "seek", self._seek, "start, end, an offset, -N from the end, @-5m or @2026-01-31T09:30"
                )
            case "p" if topic:
                following = self.focus.partition + 1 if self._has_one_partition else self.focus.partition
                self._has_one_partition = following < len(topic.partitions)
                self.focus.partition = following if self._has_one_partition else 0
            case "f":
                self._seek("end")
            case _:
                return self._cursor.press(key)
        return True

    def _seek(self, typed: str) -> None:
        position = parse_position(typed.strip())
        self._start = None if position == END else position
        self.hide()

    def draw(self, scene: Scene, width: int, height: int) -> list[Line]:
        topics = list(scene.topics.values())
        if (topic := self.focus.topic_in(topics)) is None:
            self.hide()
            return [rule("Records", width), dim(" No topics yet.")]
        title = topic_title(topic, topics, width // 3)
        title += dim(f"  partition {self.focus.partition}" if self._has_one_partition else "")
        if (tail := self._tail_of(topic, scene)) is None:
            return [rule(title, width), text(" There is no leader to read from.", "red")]
        held = tail.records
        list_width, list_height = (width * 3 // 5, height) if width >= WIDE else (width, height * 3 // 5)
        top = [rule(title, list_width if held else width, self._status(tail))]
        top += _missing(topic, self.focus.partition if self._has_one_partition else None)
        if self._cursor.index == 0 and self._opened is None:
            self._cursor.choose(None)  # Stay at the top while the first records of each partition come in.
        shown = self._cursor.place([each.number for each in held], list_height - len(top) - 1)
        tail.is_following = self._cursor.is_following
        if not held:
            nothing = "No record matches." if self.filter else "No records to show yet. New ones will appear."
            return [*top, dim(f" {nothing if tail.has_caught_up else 'Reading…'}")]
        tail.looking_at = chosen = held[self._cursor.index]
        if self._opened is not None:
            return self._details(chosen, width, height)
        listed = _list([held[index].record for index in shown], self._cursor.index - shown.start, list_width)
        lines = block([*top, *listed], list_height)
        if width >= WIDE:
            return beside(lines, self._details(chosen, width - list_width - 2, height), list_width)
        return lines + self._details(chosen, width, height - list_height)

    def _tail_of(self, topic: TopicInfo, scene: Scene) -> Tail | None:
        from mqhost.tui.tail import Query, Tail  # It brings the Kafka client, which only this view needs.

        partitions = tuple(
            partition.partition
            for partition in topic.partitions
            if partition.leader is not None
            and (not self._has_one_partition or partition.partition == self.focus.partition)
        )
        start = self._start or (START if self.filter else None)
        query = Query(topic.name, partitions, start, self.filter, scene.snapshot.schema_registry is not None)
        if self._tail is None or (self._tail.query, self._run_number) != (query, self._source.run_number):
            self.hide()
            self._run_number = self._source.run_number
            self._cursor = Cursor(follows=True)
            self._cursor.is_following = query.start is None
            source = self._source
            self._tail = (
                Tail(query, source.client_settings, self._wake, source.registry) if partitions else None
            )
        return self._tail

    def _status(self, tail: Tail) -> Line:
        if tail.problem:
            return text(tail.problem[:40], "red")
        searched = dim(f"searched {counted(tail.read_count, 'record')}, ") if self.filter else []
        if self._cursor.is_following:
            return join(
                searched, text("● live", "green"), dim(", too fast to show all") if tail.has_skipped else ""
            )
        return join(searched, dim(self._cursor.position() + ("" if tail.has_caught_up else "+")))

    def _details(self, held: Held, width: int, height: int) -> list[Line]:
        record = held.record
        if self._laid_out is None or self._laid_out[0] is not record or self._laid_out[1] != width:
            self._laid_out = record, width, _record_lines(record, held.note, width)
        lines = self._laid_out[2]
        title = f"Partition {record.partition}, offset {record.offset:,}"
        if self._opened is not None:
            lines, note = self._opened.window(lines, height - 1)
            return [rule(title, width, f"{note}  Esc goes back".strip(), focused=True), *lines]
        note = "no value: a tombstone" if record.value is None else size(held.value_bytes)
        return [
            rule(title, width, f"{note}, ⏎ shows all" if len(lines) >= height else note),
            *lines[: height - 1],
        ]


def _missing(topic: TopicInfo, only: int | None) -> list[Line]:
    """A warning if the list lacks records, because a partition has no leader or a transaction is open."""
    partitions = [partition for partition in topic.partitions if only in (None, partition.partition)]
    if offline := sum(partition.leader is None for partition in partitions):
        return [text(f" ✗ No leader for {counted(offline, 'partition')}, whose records are left out.", "red")]
    if held := sum(partition.high_watermark - partition.last_stable_offset for partition in partitions):
        return [text(f" ▼ An open transaction holds back {counted(held, 'record')}.", "yellow")]
    return []


def _list(records: list[Record], chosen: int, width: int) -> list[Line]:
    offsets = offset_width(max(record.offset for record in records), "") - 1
    longest_key = max(width_of(preview(record.key, 32)) for record in records)
    table = Table(records)
    table.add("OFFSET", offsets, lambda r: f"{r.offset:,}", right=True)
    table.add("#", 3, lambda r: str(r.partition), right=True)
    table.add("TIME", 12, lambda r: dim(_time_of_day(r.timestamp)), spare=1)
    table.add("KEY", 6, lambda r: preview(r.key, 32), most=min(width // 6, longest_key))
    table.add("VALUE", 24, lambda r: partial(preview, r.value), most=REST)
    return table.draw(width, chosen=chosen)


def _time_of_day(time_ms: int) -> str:
    return clock_time(time_ms, milliseconds=True) if 0 <= time_ms < _LAST_TIME_MS else "-"


def _record_lines(record: Record, schema_note: str, width: int) -> list[Line]:
    when = str(record.timestamp)
    if 0 <= record.timestamp < _LAST_TIME_MS:
        when = datetime.fromtimestamp(record.timestamp / 1000).astimezone().isoformat(" ", "milliseconds")
    lines = wrap(preview(record.key, 256), width, first=dim(" key     "))
    lines.append(dim(" time    ") + text(when))
    if schema_note:
        lines += wrap(text(schema_note), width, first=dim(" schema  "))
    for name, value in record.headers[:_MAX_HEADERS]:
        header = join(text(name[:256], "cyan"), dim("="), preview(value, 256))
        lines += wrap(header, width, first=dim(" header  "))
    if len(record.headers) > _MAX_HEADERS:
        lines.append(dim(f" … and {len(record.headers) - _MAX_HEADERS:,} more headers"))
    return lines + lay_out(record.value, width)
