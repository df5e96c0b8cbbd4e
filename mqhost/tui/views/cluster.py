"""The first screen: brokers, every partition's replicas by broker, and what just happened."""

from collections import Counter
from functools import partial

from mqhost.config.listeners import join_address
from mqhost.observe.events import EventKind
from mqhost.observe.snapshot import BrokerInfo, PartitionInfo
from mqhost.tui.figures import chart, count, figure, offset_width, size
from mqhost.tui.lines import (
    Line,
    beside,
    dim,
    fit,
    join,
    rule,
    selected,
    shorten,
    stack,
    text,
    width_of,
    wrap,
)
from mqhost.tui.table import Column, Cursor, Table
from mqhost.tui.views.events import client_summary
from mqhost.tui.views.groups import group_summary
from mqhost.tui.views.news import events_pane, finding_summaries
from mqhost.tui.views.replicas import LEGEND, broker_state, explain, role_of, trouble
from mqhost.tui.views.topic import replica_table
from mqhost.tui.views.view import WIDE, Focus, Scene, View

_CARD_WIDTH = 26
_NEWS_LASTS_MS = 5000


class ClusterView(View):
    name = "Cluster"
    keys = (
        ("←→", "broker"),
        ("K", "kill"),
        ("S", "start"),
        ("P", "pause"),
        ("I", "isolate"),
        ("/", "filter"),
        ("⏎", "topic"),
        ("a", "internal topics"),
    )
    opens = "Topic"

    def __init__(self, focus: Focus) -> None:
        super().__init__(focus)
        self._cursor = Cursor()
        self._chosen: tuple[str | None, int] = (None, 0)

    def set_filter(self, typed: str) -> None:
        super().set_filter(typed)
        self._cursor.index = 0  # Where it goes if its partition is filtered out.

    def press(self, key: str, scene: Scene) -> bool:
        ids = list(scene.brokers)
        if key in ("left", "right") and self.focus.broker in ids:
            self.focus.broker = ids[(ids.index(self.focus.broker) + (1 if key == "right" else -1)) % len(ids)]
            return True
        return self._cursor.press(key)

    def draw(self, scene: Scene, width: int, height: int) -> list[Line]:
        if self.focus.broker not in scene.brokers:
            self.focus.broker = min(scene.brokers, default=None)
        main_width = width * 3 // 5 if width >= WIDE else width
        brokers = self._brokers(scene, main_width, height // 3)
        if width >= WIDE:
            panes = [brokers, self._partitions(scene, main_width, height - len(brokers))]
            if partition := scene.snapshot.partition(self.focus.topic or "", self.focus.partition):
                panes.append(replica_table(partition, scene, main_width))
            panes.append(client_summary(scene, main_width, height // 4))
            while len(panes) > 2 and sum(len(pane) + 1 for pane in panes) > height:
                panes.pop()
            return beside(stack(panes, height), _side(scene, width - main_width - 2, height), main_width)
        findings = _findings(scene, width, 1 + height // 16)
        for_events = max(4, height // 4)
        room = height - len(brokers) - len(findings) - for_events
        partitions = self._partitions(scene, width, max(4, room))
        room -= len(partitions)
        groups = group_summary(scene.snapshot.groups, scene, width, min(room, for_events)) if room > 2 else []
        return stack([brokers, partitions, groups, findings], height, partial(events_pane, scene, width))

    def _brokers(self, scene: Scene, width: int, height: int) -> list[Line]:
        servers = scene.snapshot.bootstrap_servers
        title = rule("Brokers", width, servers, servers.split(",")[0])
        if len(scene.brokers) + 2 > height:
            return [title, *self._cards(scene, width, height - 1)]
        addresses = {b.id: join_address(b.host, b.port) if b.host else "-" for b in scene.brokers.values()}
        own = 0 if scene.is_mqhost else -1
        table = Table(
            width,
            Column("ID", max(2, len(str(max(scene.brokers, default=0))))),
            Column("STATE", 9),
            Column("ADDRESS", 15, most=max(map(len, addresses.values()), default=0), spare=2),
            Column("LEADS", 5, True),
            Column("RECORDS/S", 9, True),
            Column("IN/S", 9, True, spare=own),
            Column("OUT/S", 9, True, spare=own),
            Column("REQUESTS/S", 10, True, spare=own or 4),
            Column("MEMORY", 9, True, spare=own),
            Column("PID", 7, True, spare=own or 5),
            Column("RECORDS IN", 10, most=60, spare=3),
        )
        leads = Counter(p.leader for topic in scene.topics.values() for p in topic.partitions)

        def row(broker: BrokerInfo) -> Line:
            stale, rates, is_down = scene.is_stale or broker.stale, broker.rates, broker.state == "down"
            figures = (
                count(rates.records_in_per_second),
                size(rates.bytes_in_per_second),
                size(rates.bytes_out_per_second),
                count(broker.requests_per_second or 0),
                size(broker.memory_bytes) if broker.memory_bytes else None,
            )
            return table.row(
                str(broker.id),
                broker_state(broker, scene),
                addresses[broker.id],
                figure(leads[broker.id], scene.is_stale),
                *(figure(None if is_down else each, stale) for each in figures),
                dim(str(broker.pid or "-")),
                *chart(scene.trends.of("broker", broker.id), table.width(10)),
                chosen=broker.id == self.focus.broker,
            )

        return [title, table.heading(), *map(row, scene.brokers.values())]

    def _cards(self, scene: Scene, width: int, height: int) -> list[Line]:
        """Several brokers to a line, where a table of them would leave no room for the rest."""
        cards = []
        across = max(1, width // _CARD_WIDTH)
        for broker in scene.brokers.values():
            label, stale = text(f" {broker.id} "), scene.is_stale or broker.stale
            card = join(
                selected(label) if broker.id == self.focus.broker else label, " ", broker_state(broker, scene)
            )
            if broker.state == "up":
                rate = figure(f"{count(broker.rates.records_in_per_second)}/s", stale)
                memory = f"{(broker.memory_bytes or 0) >> 20} MiB"
                card += fit(rate, 9, right=True)
                card += fit(figure(memory, stale, "dim"), 9, right=True) if broker.memory_bytes else []
            cards.append(fit(card, (width + 1) // across - 2))
        lines = [
            join(*cards[index : index + across], gap=dim(" │")) for index in range(0, len(cards), across)
        ]
        top = max(0, list(scene.brokers).index(self.focus.broker or 0) // across - height + 1)
        return lines[top : top + height]

    def _partitions(self, scene: Scene, width: int, height: int) -> list[Line]:
        """At most this high."""
        topics = scene.topics
        partitions = [partition for topic in topics.values() for partition in topic.partitions]
        if self.filter:
            partitions = [p for p in partitions if self.matches(f"{p.name} {trouble(p, topics[p.topic])[0]}")]
        if not partitions:
            advice = (
                "No partition matches." if topics else "No topics yet. Try `mqhost topic create orders -p 6`."
            )
            return [rule("Partitions", width), dim(f" {advice}"), []]
        if (self.focus.topic, self.focus.partition) != self._chosen:  # Another view has moved on.
            self._cursor.choose((self.focus.topic, self.focus.partition))
        keys = [(p.topic, p.partition) for p in partitions]
        shown = self._cursor.place(keys, height - 3)
        chosen = partitions[self._cursor.index]
        meaning = dim(f": {explain(chosen, topics[chosen.topic], scene)}")
        told = wrap(text(shorten(chosen.name, max(20, width - width_of(meaning) - 1))) + meaning, width)[:2]
        if len(told) > 1:
            shown = self._cursor.place(keys, max(1, height - 4))
        self._chosen = self.focus.topic, self.focus.partition = chosen.topic, chosen.partition

        ids, step = self._grid_brokers(scene, width // 3)
        largest = max(partition.end_offset for partition in partitions)
        longest = max(width_of(topic.partitions[-1].name) for topic in topics.values() if topic.partitions)
        labels = [text(str(b), "reverse" if b == self.focus.broker else "dim") for b in ids]
        isr_width = max(len(p.replicas) for p in partitions) * (len(str(max(ids))) + 1) - 1
        table = Table(
            width,
            Column("PARTITION", min(max(9, longest), 16), most=min(longest, 60)),
            Column(join(*(fit(label, step) for label in labels)), step * len(ids)),
            Column("ISR", min(max(3, isr_width), 9), most=isr_width),
            Column("WATERMARK", offset_width(largest, "WATERMARK"), True),
            Column("END", offset_width(largest, ""), True, spare=0 if scene.is_mqhost else -1),
            Column("RECORDS/S", 9, True, spare=2),
            Column("", 13, most=16, spare=1),
            Column("RECORDS IN", 10, most=60, spare=3),
        )
        elected = _lately_elected(scene)

        def row(partition: PartitionInfo) -> Line:
            stale = scene.is_stale or partition.stale
            grid = []
            for broker_id in ids:
                role = role_of(partition, broker_id, scene) if broker_id in partition.replicas else None
                style = role.style if role and not scene.is_stale else "dim"
                grid += text((role.symbol if role else "·").ljust(step), style)
            word, style = trouble(partition, topics[partition.topic])
            if (partition.topic, partition.partition) in elected and "red" not in style:
                word, style = "new leader", "bold cyan"
            if len(word) > table.width(6):
                word = word.replace("replicated", "repl.")
            return table.row(
                partition.name,
                grid,
                text(
                    ",".join(map(str, sorted(partition.isr))) or "-", "" if partition.is_healthy else "yellow"
                ),
                figure(partition.high_watermark, stale),
                figure(partition.end_offset, stale),
                figure(count(partition.records_in_per_second), stale),
                text(word, style),
                *chart(scene.trends.of("partition", partition.topic, partition.partition), table.width(7)),
                chosen=partition is chosen,
            )

        title = join(text("Partitions ", "bold"), dim(self._cursor.position()))
        return [rule(title, width, LEGEND), table.heading(), *(row(partitions[i]) for i in shown), *told]

    def _grid_brokers(self, scene: Scene, width: int) -> tuple[list[int], int]:
        """The brokers that get a column, around the chosen one if not all can, and a column's width."""
        ids = list(scene.brokers)
        step = len(str(max(ids))) + 1
        step += (step + 1) * len(ids) <= width // 2
        most = max(1, width // step)
        first = max(0, ids.index(self.focus.broker or 0) - most + 1)
        return ids[first : first + most], step


def _lately_elected(scene: Scene) -> set[tuple[str | None, int | None]]:
    elected = set()
    for event in reversed(scene.snapshot.events):
        if scene.now_ms - event.time_ms > _NEWS_LASTS_MS:
            break
        if event.kind == EventKind.LEADER_CHANGED:
            elected.add((event.topic, event.partition))
    return elected


def _findings(scene: Scene, width: int, most: int) -> list[Line]:
    findings = scene.snapshot.findings
    title = join(text("Findings ", "bold"), dim(str(len(findings))))
    lines = finding_summaries(findings, width, most)
    return [rule(title, width, "view 5 has the evidence and the fix"), *lines] if findings else []


def _side(scene: Scene, width: int, height: int) -> list[Line]:
    series = scene.trends.of("cluster")
    now = sum(broker.rates.records_in_per_second for broker in scene.brokers.values())
    note = f"{count(now)}/s now, {count(max(series[-width:], default=0))}/s at most"
    traffic = [rule("Records in", width, note), *chart(series, width, max(1, height // 10))]
    groups = group_summary(scene.snapshot.groups, scene, width, height // 4)
    return stack(
        [traffic, groups, _findings(scene, width, height // 6)], height, partial(events_pane, scene, width)
    )
