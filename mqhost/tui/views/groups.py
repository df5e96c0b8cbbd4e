"""Consumer groups: their members, what each reads and how far behind it is. And open transactions."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from itertools import groupby
from typing import Any

from mqhost.observe.snapshot import Deliveries, GroupInfo, MemberInfo
from mqhost.tui.figures import bar, duration, figure, lag_chart, offset_width
from mqhost.tui.lines import ACCENT, Line, beside, dim, join, rule, shorten, stack, text, width_of
from mqhost.tui.table import REST, Cursor, Table
from mqhost.tui.views.news import events_pane, finding_lines, finding_summaries
from mqhost.tui.views.view import WIDE, Focus, Scene, View, neighbour

_STATE_STYLES = {"Stable": "green", "Empty": "dim", "Dead": "dim"}
_TREND_SECONDS = 12  # Lag rises and falls between commits, so compare the lows of two longer spans.


class GroupsView(View):
    name = "Groups"
    keys = (("↑↓", "move"), ("←→", "pane"), ("/", "filter"))

    def __init__(self, focus: Focus) -> None:
        super().__init__(focus)
        self._cursors = defaultdict(Cursor, Groups=self.cursor)  # By pane.
        self._pane = "Groups"
        self._panes = [self._pane]

    def press(self, key: str, scene: Scene) -> bool:
        if key in ("left", "right", "enter"):
            self._pane = neighbour(self._panes, self._pane, key)
            return True
        return self._cursors[self._pane].press(key)

    def draw(self, scene: Scene, width: int, height: int) -> list[Line]:
        groups = [group for group in scene.snapshot.groups if self.matches(f"{group.name} {group.state}")]
        self._panes = ["Groups", "Members", "Offsets"] if groups else ["Groups"]
        self._panes += ["Transactions"] if scene.snapshot.transactions else []
        self._pane = self._pane if self._pane in self._panes else "Groups"
        transactions = self._transactions(scene, width, max(3, height // 5))
        if not groups:
            advice = (
                "No group matches."
                if scene.snapshot.groups
                else "No groups yet. Try `mqhost consume orders -g billing`."
            )
            return [rule("Groups", width), dim(f" {advice}"), [], *transactions]
        shown = self.cursor.place([group.name for group in groups], max(2, height // 4 - 1))
        group = groups[self.cursor.index]
        table = _group_table(groups, scene, in_full=True)
        lines = [self._rule("Groups", width), *table.draw(width, shown, self.cursor.index)]
        about = [finding for finding in scene.snapshot.findings if finding.group == group.name]
        findings, most = [line for each in about for line in finding_lines(each, width)], height // 8 + 1
        lines += findings if len(findings) <= most else finding_summaries(about, width, most)
        room = height - len(lines) - len(transactions)
        if width >= WIDE:
            half = width // 2
            offsets = self._offsets(group, scene, width - half - 2, room)
            details = [beside(self._members(group, half, room), offsets, half)]
        else:
            members = self._members(group, width, max(3, room // 2, room - len(group.offsets) - 2))
            details = [members, self._offsets(group, scene, width, room - len(members))]
        if room - sum(map(len, details)) >= 14:
            series = scene.trends.of("lag", group.name)[-width:]
            note = f"between {min(series, default=0):,.0f} and {max(series, default=0):,.0f} lately"
            details.append([rule("Lag", width, note), *lag_chart(series, width, height // 10)])
        events = partial(events_pane, scene, width, about=lambda event: event.group == group.name)
        return stack([lines, *details, transactions], height, events)

    def _rule(self, pane: str, width: int, note: str = "") -> Line:
        style = f"bold reverse {ACCENT}" if pane == self._pane != "Groups" else "bold"
        return rule(join(text(pane, style), dim(f" {self._cursors[pane].position()}")), width, note)

    def _scrolled(
        self, pane: str, table: Table[Any], keys: Sequence[Hashable], width: int, height: int
    ) -> list[Line]:
        cursor = self._cursors[pane]
        return table.draw(width, cursor.place(keys, height - 2), cursor.index if pane == self._pane else None)

    def _members(self, group: GroupInfo, width: int, height: int) -> list[Line]:
        table = Table(group.members)
        table.names("CLIENT", 12, lambda m: m.client_id, most=40)
        table.add("MEMBER", 12, lambda m: partial(_member_name, m), most=20, spare=1)
        table.add("HOST", 11, lambda m: dim(m.host.removeprefix("/")), most=15, spare=2)
        if group.type == "share" and group.epoch is not None:  # Only an mqhost cluster tells.
            table.figures(
                "HOLDS", 6, lambda m: _held(d for d in group.deliveries if d.member_id == m.member_id)
            )
        table.add("ASSIGNED", 28, lambda m: partial(_assigned, m), most=REST)
        rows = self._scrolled("Members", table, [m.member_id for m in group.members], width, height)
        title = self._rule("Members", width, f"of {shorten(group.name, width // 2)}")
        return [title, *(rows if group.members else [dim(" Nobody is consuming.")])]

    def _offsets(self, group: GroupInfo, scene: Scene, width: int, height: int) -> list[Line]:
        offsets = group.offsets
        owners = {key: member.client_id for member in group.members for key in member.assignment}
        numbers = offset_width(max((offset.end_offset or 0 for offset in offsets), default=0), "WATERMARK")
        worst = max((offset.lag or 0 for offset in offsets), default=0) or 1
        longest = max((width_of(offset.topic) + 4 for offset in offsets), default=0)
        table = Table(offsets, lambda o: scene.is_outdated(group))
        table.add("PARTITION", 14, lambda o: f"{o.topic}-{o.partition}", most=min(50, longest))
        table.figures(
            "START" if group.type == "share" else "COMMITTED", numbers, lambda o: o.committed_offset
        )
        table.figures("WATERMARK", numbers, lambda o: o.end_offset)
        table.figures("LAG", numbers, lambda o: o.lag, "bold")
        if group.type != "share":
            table.add("", 8, lambda o: partial(bar, (o.lag or 0) / worst, style="yellow"), most=24, spare=2)
            table.add("CLIENT", 12, lambda o: owners.get((o.topic, o.partition), dim("-")), most=40, spare=1)
        elif scene.is_mqhost:
            given: defaultdict[tuple[str, int], list[Deliveries]] = defaultdict(list)
            for each in group.deliveries:
                given[each.topic, each.partition].append(each)
            table.figures("IN FLIGHT", 9, lambda o: _held(given[o.topic, o.partition]))
            table.add("DELIVERIES", 10, lambda o: _by_count(given[o.topic, o.partition]), most=REST, spare=1)
        rows = self._scrolled("Offsets", table, [(o.topic, o.partition) for o in offsets], width, height)
        return [self._rule("Offsets", width), *(rows if offsets else [dim(" It has committed none.")])]

    def _transactions(self, scene: Scene, width: int, height: int) -> list[Line]:
        transactions = scene.snapshot.transactions
        if not transactions:
            return [rule("Transactions", width, "none is open")] if scene.is_mqhost else []
        table = Table(transactions, scene.is_outdated)
        table.names("TRANSACTIONAL ID", 16, lambda t: t.transactional_id, most=50)
        table.add("STATE", 13, lambda t: figure(t.state, scene.is_outdated(t)))
        table.figures("OPEN FOR", 8, lambda t: duration(scene.now_ms - t.started_ms), "yellow")
        table.add("TIMEOUT", 7, lambda t: dim(duration(t.timeout_ms)), right=True, spare=1)
        table.add("PRODUCER", 20, lambda t: dim(f"{t.producer_id}, epoch {t.producer_epoch}"), spare=2)
        table.add("PARTITIONS", 20, lambda t: partial(_partition_list, t.partitions), most=REST)
        rows = self._scrolled(
            "Transactions", table, [t.transactional_id for t in transactions], width, height
        )
        return [self._rule("Transactions", width), *rows]


def group_summary(groups: Sequence[GroupInfo], scene: Scene, width: int, height: int) -> list[Line]:
    """For other views: the groups that are furthest behind, as many as fit."""
    if not groups:
        return []
    worst = sorted(range(len(groups)), key=lambda index: -groups[index].lag)[: max(1, height - 2)]
    rows = _group_table(groups, scene, in_full=False).draw(width, sorted(worst))
    return [rule("Groups", width, detail=f"{len(groups):,}"), *rows]


def _group_table(groups: Sequence[GroupInfo], scene: Scene, *, in_full: bool) -> Table[GroupInfo]:
    def state(group: GroupInfo) -> Line:
        return figure(group.state, scene.is_outdated(group), _STATE_STYLES.get(group.state, "yellow"))

    def lag(group: GroupInfo) -> Line:
        return figure(group.lag, scene.is_outdated(group), "bold") + _direction(lags(group.name))

    table, lags = Table(groups, scene.is_outdated), partial(scene.trends.of, "lag")
    table.names("GROUP", 12, lambda g: g.name, most=50)
    table.add("STATE", 11, state, most=1 + max(len(group.state) for group in groups))
    table.figures("MEMBERS", 7, lambda g: len(g.members))
    if in_full:
        table.add("PROTOCOL", 8, lambda g: dim(g.type), spare=2)
        if scene.is_mqhost:
            table.figures("EPOCH", 5, lambda g: g.epoch, spare=3)
        table.figures("COORDINATOR", 11, lambda g: g.coordinator, spare=4)
    table.add("LAG  ", 12, lag, right=True)
    table.add("TREND", 16, lambda g: lambda width: lag_chart(lags(g.name), width)[0], most=REST, spare=1)
    return table


def _held(deliveries: Iterable[Deliveries]) -> int:
    return sum(each.records for each in deliveries if each.member_id)


def _by_count(deliveries: Iterable[Deliveries]) -> Line:
    """As `#3: 1, #1: 40`. The highest count comes first, since those records are nearest to the limit."""
    records: Counter[int] = Counter()
    for each in deliveries:
        records[each.delivery_count] += each.records
    listed = ", ".join(f"#{count}: {records[count]:,}" for count in sorted(records, reverse=True))
    return text(listed, "yellow") if max(records, default=0) > 1 else dim(listed)


def _member_name(member: MemberInfo, width: int) -> Line:
    return dim(shorten(member.instance_id or member.member_id, width))


def _assigned(member: MemberInfo, width: int) -> Line:
    wanted = f", of {', '.join(member.subscription)}" if member.subscription else ""
    return _partition_list(member.assignment, width) or text(f"nothing{wanted}", "yellow")


def _direction(series: Sequence[float]) -> Line:
    half = _TREND_SECONDS // 2
    if len(series) >= _TREND_SECONDS:
        earlier, later = series[-_TREND_SECONDS:-half], series[-half:]
        if min(later) >= max(earlier) and later[-1] > later[0]:
            return text(" ↑", "bold red")
        if max(later) <= min(earlier) and later[-1] < later[0]:
            return text(" ↓", "bold green")
    return text("  ")


def _partition_list(keys: Iterable[tuple[str, int]], width: int) -> Line:
    """As `orders 0-3,7`."""
    parts = []
    for topic, alike in groupby(sorted(keys), lambda key: key[0]):
        runs = [
            [key[1] for _, key in run]
            for _, run in groupby(enumerate(alike), lambda entry: entry[1][1] - entry[0])
        ]
        numbers = ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
        parts.append(join(shorten(topic, max(12, width - len(numbers) - 1)), " ", text(numbers, ACCENT)))
    return join(*parts, gap="  ")
