"""The first screen: brokers, every partition's replicas by broker, and what just happened."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from mqhost.config.listeners import join_address
from mqhost.observe.events import EventKind
from mqhost.observe.snapshot import BrokerInfo, PartitionInfo
from mqhost.tui.figures import chart, count, figure, offset_width, size
from mqhost.tui.lines import Line, beside, dim, fit, join, rule, shorten, stack, text, width_of, wrap
from mqhost.tui.table import Table
from mqhost.tui.views.events import client_summary
from mqhost.tui.views.groups import group_summary
from mqhost.tui.views.news import events_pane, finding_summaries
from mqhost.tui.views.replicas import LEGEND, broker_state, explain, role_of, trouble
from mqhost.tui.views.topic import replica_table
from mqhost.tui.views.view import WIDE, Scene, View, neighbour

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

    _chosen: tuple[str | None, int] = (None, 0)  # The partition that this view last showed as chosen.

    def press(self, key: str, scene: Scene) -> bool:
        if key in ("left", "right") and self.focus.broker in scene.brokers:
            self.focus.broker = neighbour(list(scene.brokers), self.focus.broker, key)
            return True
        return self.cursor.press(key)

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
        leads = Counter(p.leader for topic in scene.topics.values() for p in topic.partitions)
        table = Table(list(scene.brokers.values()), scene.is_outdated)

        def measured(
            title: str, width: int, value: Callable[[BrokerInfo], str | None], spare: int = 0
        ) -> None:
            table.figures(title, width, lambda b: None if b.state == "down" else value(b), spare=spare)

        table.add("ID", max(2, len(str(max(scene.brokers)))), lambda b: str(b.id))
        table.add("STATE", 9, lambda b: broker_state(b, scene))
        table.add("ADDRESS", 15, lambda b: addresses[b.id], most=max(map(len, addresses.values())), spare=2)
        if longest := max(len(b.rack or "") for b in scene.brokers.values()):
            table.add("RACK", max(4, min(longest, 12)), lambda b: b.rack or "-", spare=1)
        table.add("LEADS", 5, lambda b: figure(leads[b.id], scene.is_stale), right=True)
        measured("RECORDS/S", 9, lambda b: count(b.rates.records_in_per_second))
        if scene.is_mqhost:
            measured("IN/S", 9, lambda b: size(b.rates.bytes_in_per_second))
            measured("OUT/S", 9, lambda b: size(b.rates.bytes_out_per_second))
            measured("REQUESTS/S", 10, lambda b: count(b.requests_per_second or 0), spare=4)
            measured("MEMORY", 9, lambda b: size(b.memory_bytes) if b.memory_bytes else None)
            table.add("PID", 7, lambda b: dim(str(b.pid or "-")), right=True, spare=5)
        table.add("RECORDS IN", 10, lambda b: scene.trends.sparkline("broker", b.id), most=60, spare=3)
        return [title, *table.draw(width, chosen=list(scene.brokers).index(self.focus.broker or 0))]

    def _cards(self, scene: Scene, width: int, height: int) -> list[Line]:
        """Several brokers to a line, where a table of them would leave no room for the rest."""
        cards = []
        across = max(1, width // _CARD_WIDTH)
        for broker in scene.brokers.values():
            label = text(f" {broker.id} ", "reverse" if broker.id == self.focus.broker else "")
            card, stale = join(label, " ", broker_state(broker, scene)), scene.is_outdated(broker)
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
        """The table of partitions, and a sentence on the chosen one, in at most `height` lines."""
        topics = scene.topics
        partitions = [partition for topic in topics.values() for partition in topic.partitions]
        if self.filter:
            partitions = [p for p in partitions if self.matches(f"{p.name} {trouble(p, topics[p.topic])[0]}")]
        if not partitions:
            advice = (
                "No partition matches." if topics else "No topics yet. Try `mqhost topic create orders -p 6`."
            )
            return [rule("Partitions", width), dim(f" {advice}"), []]
        if (self.focus.topic, self.focus.partition) != self._chosen:  # Chosen in another view.
            self.cursor.choose((self.focus.topic, self.focus.partition))
        keys = [(p.topic, p.partition) for p in partitions]
        shown = self.cursor.place(keys, height - 3)
        chosen = partitions[self.cursor.index]
        meaning = dim(f": {explain(chosen, topics[chosen.topic], scene)}")
        told = wrap(text(shorten(chosen.name, max(20, width - width_of(meaning) - 1))) + meaning, width)[:2]
        if len(told) > 1:
            shown = self.cursor.place(keys, max(1, height - 4))
        self._chosen = self.focus.topic, self.focus.partition = chosen.topic, chosen.partition

        ids, step = self._grid_brokers(scene, width // 3)
        largest = max(partition.end_offset for partition in partitions)
        longest = max(width_of(topic.partitions[-1].name) for topic in topics.values() if topic.partitions)
        labels = [text(str(b), "reverse" if b == self.focus.broker else "dim") for b in ids]
        isr_width = max(len(p.replicas) for p in partitions) * (len(str(max(ids))) + 1) - 1
        elected = _lately_elected(scene)

        def grid(partition: PartitionInfo) -> Line:
            line = []
            for broker_id in ids:
                role = role_of(partition, broker_id, scene) if broker_id in partition.replicas else None
                style = role.style if role and not scene.is_stale else "dim"
                line += text((role.symbol if role else "·").ljust(step), style)
            return line

        def remark(partition: PartitionInfo, width: int) -> Line:
            word, style = trouble(partition, topics[partition.topic])
            if (partition.topic, partition.partition) in elected and "red" not in style:
                return text("new leader", "bold cyan")
            return text(word.replace("replicated", "repl.") if len(word) > width else word, style)

        table, trend = Table(partitions, scene.is_outdated), scene.trends.sparkline
        table.add("PARTITION", min(max(9, longest), 16), lambda p: p.name, most=min(longest, 60))
        table.add(join(*(fit(label, step) for label in labels)), step * len(ids), grid)
        table.add("ISR", min(max(3, isr_width), 9), _isr, most=isr_width)
        table.figures("WATERMARK", offset_width(largest, "WATERMARK"), lambda p: p.high_watermark)
        if scene.is_mqhost:
            table.figures("END", offset_width(largest, ""), lambda p: p.end_offset)
        table.figures("RECORDS/S", 9, lambda p: count(p.records_in_per_second), spare=2)
        table.add("", 13, lambda p: partial(remark, p), most=16, spare=1)
        table.add("RECORDS IN", 10, lambda p: trend("partition", p.topic, p.partition), most=60, spare=3)
        title = rule("Partitions", width, LEGEND, detail=self.cursor.position())
        return [title, *table.draw(width, shown, self.cursor.index), *told]

    def _grid_brokers(self, scene: Scene, width: int) -> tuple[list[int], int]:
        """The brokers that get a column, around the chosen one if not all can, and a column's width."""
        ids = list(scene.brokers)
        step = len(str(max(ids))) + 1
        step += (step + 1) * len(ids) <= width // 2
        most = max(1, width // step)
        first = max(0, ids.index(self.focus.broker or 0) - most + 1)
        return ids[first : first + most], step


def _isr(partition: PartitionInfo) -> Line:
    return text(",".join(map(str, sorted(partition.isr))) or "-", "" if partition.is_healthy else "yellow")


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
    title = rule("Findings", width, "view 5 has the evidence and the fix", detail=str(len(findings)))
    return [title, *finding_summaries(findings, width, most)] if findings else []


def _side(scene: Scene, width: int, height: int) -> list[Line]:
    series = scene.trends.of("cluster")
    now = sum(broker.rates.records_in_per_second for broker in scene.brokers.values())
    note = f"{count(now)}/s now, {count(max(series[-width:], default=0))}/s at most"
    traffic = [rule("Records in", width, note), *chart(series, width, max(1, height // 10))]
    groups = group_summary(scene.snapshot.groups, scene, width, height // 4)
    return stack(
        [traffic, groups, _findings(scene, width, height // 6)], height, partial(events_pane, scene, width)
    )
