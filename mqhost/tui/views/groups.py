"""Consumer groups: their members, what each reads and how far behind it is. And open transactions."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import groupby

from mqhost.observe.snapshot import GroupInfo
from mqhost.tui.figures import bar, duration, figure, lag_chart, offset_width
from mqhost.tui.lines import ACCENT, Line, beside, dim, join, rule, shorten, stack, text, width_of
from mqhost.tui.table import REST, Column, Cursor, Table
from mqhost.tui.views.news import events_pane, finding_lines, finding_summaries
from mqhost.tui.views.view import WIDE, Focus, Scene, View

_STATE_STYLES = {"Stable": "green", "Empty": "dim", "Dead": "dim"}
_TREND_SECONDS = 12  # Lag rises and falls between commits, so compare the lows of two longer spans.


class GroupsView(View):
    name = "Groups"
    keys = (("↑↓", "move"), ("←→", "pane"), ("/", "filter"))

    def __init__(self, focus: Focus) -> None:
        super().__init__(focus)
        self._cursors = {name: Cursor() for name in ("Groups", "Members", "Offsets", "Transactions")}
        self._pane = "Groups"
        self._panes = [self._pane]

    def set_filter(self, typed: str) -> None:
        super().set_filter(typed)
        self._cursors["Groups"].index = 0  # Where it goes if its group is filtered out.

    def press(self, key: str, scene: Scene) -> bool:
        if key in ("left", "right", "enter"):
            step = -1 if key == "left" else 1
            self._pane = self._panes[(self._panes.index(self._pane) + step) % len(self._panes)]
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
        cursor = self._cursors["Groups"]
        shown = cursor.place([group.name for group in groups], max(2, height // 4 - 1))
        group = groups[cursor.index]
        lines = [self._rule("Groups", width), *_group_rows(groups, shown, scene, width, group)]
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

    def _members(self, group: GroupInfo, width: int, height: int) -> list[Line]:
        members = group.members
        table = Table(
            width,
            Column("CLIENT", 12, most=min(40, max((width_of(m.client_id) for m in members), default=0))),
            Column("MEMBER", 12, most=20, spare=1),
            Column("HOST", 11, most=15, spare=2),
            Column("ASSIGNED", 28, most=REST),
        )

        def row(index: int, chosen: bool) -> Line:
            member = members[index]
            wanted = f", of {', '.join(member.subscription)}" if member.subscription else ""
            return table.row(
                member.client_id,
                dim(shorten(member.instance_id or member.member_id, table.width(1))),
                dim(member.host.removeprefix("/")),
                _partition_list(member.assignment, table.width(3)) or text(f"nothing{wanted}", "yellow"),
                chosen=chosen and self._pane == "Members",
            )

        rows = self._cursors["Members"].rows([member.member_id for member in members], height - 2, row)
        title = self._rule("Members", width, f"of {shorten(group.name, width // 2)}")
        return [title, table.heading(), *rows] if members else [title, dim(" Nobody is consuming.")]

    def _offsets(self, group: GroupInfo, scene: Scene, width: int, height: int) -> list[Line]:
        offsets, stale = group.offsets, scene.is_stale or group.stale
        owners = {key: member.client_id for member in group.members for key in member.assignment}
        numbers = offset_width(max((offset.end_offset or 0 for offset in offsets), default=0), "WATERMARK")
        worst = max((offset.lag or 0 for offset in offsets), default=0) or 1
        table = Table(
            width,
            Column("PARTITION", 14, most=min(50, max((width_of(o.topic) + 4 for o in offsets), default=0))),
            Column("COMMITTED", numbers, True),
            Column("WATERMARK", numbers, True),
            Column("LAG", numbers, True),
            Column("", 8, most=24, spare=2),
            Column("CLIENT", 12, most=40, spare=1),
        )

        def row(index: int, chosen: bool) -> Line:
            offset = offsets[index]
            return table.row(
                f"{offset.topic}-{offset.partition}",
                figure(offset.committed_offset, stale),
                figure(offset.end_offset, stale),
                figure(offset.lag, stale, "bold"),
                bar((offset.lag or 0) / worst, table.width(4), "yellow"),
                owners.get((offset.topic, offset.partition), dim("-")),
                chosen=chosen and self._pane == "Offsets",
            )

        rows = self._cursors["Offsets"].rows([(o.topic, o.partition) for o in offsets], height - 2, row)
        title = self._rule("Offsets", width)
        return [title, table.heading(), *rows] if offsets else [title, dim(" It has committed none.")]

    def _transactions(self, scene: Scene, width: int, height: int) -> list[Line]:
        transactions = scene.snapshot.transactions
        if not transactions:
            return [rule("Transactions", width, "none is open")] if scene.is_mqhost else []
        table = Table(
            width,
            Column(
                "TRANSACTIONAL ID", 16, most=min(50, max(width_of(t.transactional_id) for t in transactions))
            ),
            Column("STATE", 13),
            Column("OPEN FOR", 8, True),
            Column("TIMEOUT", 7, True, spare=1),
            Column("PRODUCER", 20, spare=2),
            Column("PARTITIONS", 20, most=REST),
        )

        def row(index: int, chosen: bool) -> Line:
            each = transactions[index]
            return table.row(
                each.transactional_id,
                figure(each.state, scene.is_stale or each.stale),
                figure(duration(scene.now_ms - each.started_ms), scene.is_stale or each.stale, "yellow"),
                dim(duration(each.timeout_ms)),
                dim(f"{each.producer_id}, epoch {each.producer_epoch}"),
                _partition_list(each.partitions, table.width(5)),
                chosen=chosen and self._pane == "Transactions",
            )

        rows = self._cursors["Transactions"].rows([t.transactional_id for t in transactions], height - 2, row)
        return [self._rule("Transactions", width), table.heading(), *rows]


def group_summary(groups: Sequence[GroupInfo], scene: Scene, width: int, height: int) -> list[Line]:
    """For other views: as many as fit of those that are furthest behind."""
    if not groups:
        return []
    worst = sorted(range(len(groups)), key=lambda index: -groups[index].lag)[: max(1, height - 2)]
    title = join(text("Groups ", "bold"), dim(f"{len(groups):,}"))
    return [rule(title, width), *_group_rows(groups, sorted(worst), scene, width, None)]


def _group_rows(
    groups: Sequence[GroupInfo], shown: Iterable[int], scene: Scene, width: int, chosen: GroupInfo | None
) -> list[Line]:
    table = Table(
        width,
        Column("GROUP", 12, most=min(50, max(width_of(group.name) for group in groups))),
        Column("STATE", 11, most=1 + max(len(group.state) for group in groups)),
        Column("MEMBERS", 7, True),
        Column("PROTOCOL", 8, spare=2 if chosen else -1),
        Column("EPOCH", 5, True, spare=3 if chosen and scene.is_mqhost else -1),
        Column("COORDINATOR", 11, True, spare=4 if chosen else -1),
        Column("LAG  ", 12, True),
        Column("TREND", 16, most=REST, spare=1),
    )
    lines = [table.heading()]
    for group in (groups[index] for index in shown):
        stale, series = scene.is_stale or group.stale, scene.trends.of("lag", group.name)
        lines.append(
            table.row(
                group.name,
                figure(group.state, stale, _STATE_STYLES.get(group.state, "yellow")),
                figure(len(group.members), stale),
                dim(group.type),
                figure(group.epoch, stale),
                figure(group.coordinator, stale),
                figure(group.lag, stale, "bold") + _direction(series),
                *lag_chart(series, table.width(7)),
                chosen=group is chosen,
            )
        )
    return lines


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
