"""One topic: its traffic, its partitions, each replica of the chosen partition, and its settings."""

from functools import partial

from mqhost.observe.snapshot import PartitionInfo, TopicInfo
from mqhost.text import counted
from mqhost.tui.figures import bar, chart, count, figure, offset_width, size
from mqhost.tui.lines import ACCENT, Line, beside, dim, fit, join, rule, shorten, stack, text, wrap
from mqhost.tui.table import REST, Table
from mqhost.tui.views.groups import group_summary
from mqhost.tui.views.news import events_pane
from mqhost.tui.views.replicas import LEGEND, explain, role_of
from mqhost.tui.views.view import WIDE, Scene, View


class TopicView(View):
    name = "Topic"
    keys = (
        ("←→", "topic"),
        ("↑↓", "partition"),
        ("⏎", "records"),
        ("/", "filter topics"),
        ("a", "internal topics"),
    )
    opens = "Records"

    def _topics(self, scene: Scene) -> list[TopicInfo]:
        return [topic for topic in scene.topics.values() if topic.partitions and self.matches(topic.name)]

    def press(self, key: str, scene: Scene) -> bool:
        if key in ("left", "right"):
            self.focus.topic_in(self._topics(scene), 1 if key == "right" else -1)
        elif self.cursor.press(key):
            self.focus.partition = self.cursor.index
        else:
            return False
        return True

    def draw(self, scene: Scene, width: int, height: int) -> list[Line]:
        topics = self._topics(scene)
        if (topic := self.focus.topic_in(topics)) is None:
            return [rule("Topic", width), dim(" No topic matches." if scene.topics else " No topics yet.")]
        self.focus.partition = min(self.focus.partition, len(topic.partitions) - 1)
        partition = topic.partitions[self.focus.partition]
        shape = f"{counted(len(topic.partitions), 'partition')}, replication factor {len(partition.replicas)}"
        top = [rule(topic_title(topic, topics, width // 2), width, shape)]
        top += _traffic(topic, scene, width, 1 if height < 32 else height // 12)
        main_width = width * 3 // 5 if width >= WIDE else width
        heading = rule(f"Partition {partition.partition}", main_width)
        replicas = replica_table(partition, scene, main_width) or [heading]
        replicas += wrap(dim(explain(partition, topic, scene)), main_width)
        if width >= WIDE:
            below = [beside(replicas, _settings(topic, width - main_width - 2, height // 4), main_width)]
        else:
            below = [replicas, _settings(topic, width, 1 + height // 12)]
        room = height - len(top) - sum(map(len, below))
        partitions = self._partitions(topic, scene, width, max(4, room))
        room -= len(partitions)
        readers = [
            g for g in scene.snapshot.groups if any(offset.topic == topic.name for offset in g.offsets)
        ]
        groups = group_summary(readers, scene, width, min(room, height // 5)) if room > 2 else []
        events = partial(events_pane, scene, width, about=lambda event: event.topic == topic.name)
        return stack([top, partitions, *below, groups], height, events)

    def _partitions(self, topic: TopicInfo, scene: Scene, width: int, height: int) -> list[Line]:
        self.cursor.choose(self.focus.partition)
        shown = self.cursor.place(range(len(topic.partitions)), height - 2)
        offsets = offset_width(max(partition.end_offset for partition in topic.partitions), "")
        each_width = len(str(max(scene.brokers))) + (10 if scene.is_mqhost else 3)
        replicas_width = each_width * max(len(partition.replicas) for partition in topic.partitions)

        def replicas(partition: PartitionInfo) -> Line:
            line = []
            for log in partition.logs:
                role = role_of(partition, log.broker, scene)
                lag = figure(f"-{count(log.lag)}", scene.is_outdated(partition), "yellow") if log.lag else []
                line += fit(join(text(role.symbol, role.style), str(log.broker), lag, gap=" "), each_width)
            return line

        table, trend = Table(topic.partitions, scene.is_outdated), scene.trends.sparkline
        table.add("#", max(2, len(str(len(topic.partitions) - 1))), lambda p: str(p.partition), right=True)
        heading = "REPLICAS AND THEIR LAG" if scene.is_mqhost else "REPLICAS"
        table.add(heading, min(max(replicas_width, 22), 33), replicas, most=replicas_width)
        if scene.is_mqhost:
            table.add("EPOCH", 5, lambda p: figure(p.leader_epoch, scene.is_stale), right=True, spare=5)
        table.figures("START", offsets, lambda p: p.start_offset, spare=2)
        if scene.is_mqhost:
            table.figures("STABLE", offsets, lambda p: p.last_stable_offset, spare=4)
        table.figures("WATERMARK", max(9, offsets), lambda p: p.high_watermark)
        if scene.is_mqhost:
            table.figures("END", offsets, lambda p: p.end_offset)
            table.figures(
                "SIZE", 9, lambda p: size(max((r.size_bytes or 0 for r in p.logs), default=0)), spare=1
            )
        table.figures("RECORDS/S", 9, lambda p: count(p.records_in_per_second), spare=3)
        table.add("RECORDS IN", 10, lambda p: trend("partition", p.topic, p.partition), most=REST, spare=6)
        title = rule("Partitions", width, LEGEND, detail=self.cursor.position())
        return [title, *table.draw(width, shown, self.focus.partition)]


def topic_title(topic: TopicInfo, topics: list[TopicInfo], width: int) -> Line:
    place = [each.name for each in topics].index(topic.name) + 1
    return join(
        text(shorten(topic.name, width), f"bold {ACCENT}"),
        dim(f" ◂ {place} of {len(topics)} ▸") if len(topics) > 1 else "",
    )


def _traffic(topic: TopicInfo, scene: Scene, width: int, height: int) -> list[Line]:
    rates = topic.rates
    stale = scene.is_stale or all(partition.stale for partition in topic.partitions)
    kinds = [
        ("records in", count, rates.records_in_per_second, ACCENT),
        ("bytes in", size, rates.bytes_in_per_second, "green"),
        ("bytes out", size, rates.bytes_out_per_second, "magenta"),
    ][: 3 if scene.is_mqhost else 1]
    each_width = (width - 2 * len(kinds)) // len(kinds)
    lines: list[Line] = [[] for _ in range(height + 1)]
    for label, written, now, style in kinds:
        series = scene.trends.of(label, topic.name)[-each_width:]
        peak = dim(f"  peak {written(max(series))}/s") if series and each_width >= 38 else []
        heading = join(dim(f"{label} "), figure(f"{written(now)}/s", stale, "bold"), peak)
        for line, part in zip(lines, [heading, *chart(series, each_width, height, style)], strict=True):
            line += join(" ", fit(part, each_width), " ")
    return lines


def replica_table(partition: PartitionInfo, scene: Scene, width: int) -> list[Line]:
    if not scene.is_mqhost:
        return []
    title = rule(f"Replicas of {shorten(partition.name, width // 2)}", width)
    offsets = offset_width(partition.end_offset, "")
    rings = scene.brokers[partition.leader].ring_fill if partition.leader in scene.brokers else {}
    is_leader_stale = scene.is_outdated(partition)

    def ring(broker_id: int, width: int) -> Line:
        if (fill := rings.get(broker_id)) is None:
            return dim("   -")
        return join(fit(figure(f"{fill:.0%}", is_leader_stale), 4, right=True), " ", bar(fill, width - 5))

    table = Table(partition.logs, scene.is_outdated)
    table.add("BROKER", 6, lambda log: str(log.broker))
    table.add("ROLE", 9, lambda log: role_of(partition, log.broker, scene).label())
    table.figures("END", offsets, lambda log: log.end_offset)
    table.add("LAG", offsets, lambda log: figure(log.lag, is_leader_stale, "yellow"), right=True)
    table.figures("SIZE", 9, lambda log: None if log.size_bytes is None else size(log.size_bytes), spare=2)
    table.figures("SEGMENTS", 8, lambda log: log.segments, spare=3)
    table.add("RING FILL", 12, lambda log: partial(ring, log.broker), most=26, spare=1)
    return [title, *table.draw(width)]


def _settings(topic: TopicInfo, width: int, height: int) -> list[Line]:
    settings = {"min.insync.replicas": str(topic.min_insync_replicas)} | topic.config
    lines = wrap(join(*(dim(f"{name}=") + text(value) for name, value in settings.items()), gap="  "), width)
    rest = "`mqhost topic describe --all` lists " + ("the rest" if len(lines) > height else "the defaults")
    return [rule("Settings", width, rest), *lines[:height]]
