"""The dashboard's parts, with no terminal and no cluster."""

import random
from dataclasses import replace

import pytest

from mqhost.bus.messages.observer import SnapshotUpdate
from mqhost.errors import MqhostError
from mqhost.observe import snapshot as s
from mqhost.observe.events import Event
from mqhost.tui import figures
from mqhost.tui.cluster_source import merge
from mqhost.tui.dashboard import Dashboard
from mqhost.tui.keys import Pasted, split_keys
from mqhost.tui.lines import shorten, text, width_of, wrap
from mqhost.tui.payload import lay_out
from mqhost.tui.source import Source
from tests.support.dashboard import HOSTILE


class Still(Source):
    is_mqhost, patience_seconds = True, 1000

    def __init__(self, snapshot):
        super().__init__()
        self.snapshot = snapshot

    def fetch(self):
        raise AssertionError("it is never started")

    def client_settings(self):
        raise MqhostError(HOSTILE)


def plain(lines):
    return ["".join(segment.text for segment in line).rstrip() for line in lines]


def topic(name, count, **fields):
    logs = tuple(map(s.ReplicaInfo, (1, 2)))
    fields = {"leader": 1, "replicas": (1, 2), "isr": (1, 2), "logs": logs} | fields
    return s.TopicInfo(name, tuple(s.PartitionInfo(name, index, **fields) for index in range(count)))


def cluster_of(brokers=2, **fields):
    infos = tuple(s.BrokerInfo(number, "host", 1, 1, "up") for number in range(1, brokers + 1))
    return s.Snapshot("id", "host:1", "", s.ControllerInfo(), infos, **fields)


def random_snapshot(chance):
    def some(make):
        return tuple(
            make(f"{chance.choice(['a', '東京' * 30, HOSTILE])}{n}") for n in range(chance.choice([0, 1, 40]))
        )

    pairs = (("a0", 0), ("gone", 3))
    return cluster_of(
        chance.choice([1, 2, 9, 40]),
        topics=some(
            lambda name: topic(
                name, chance.choice([1, 30]), leader=chance.choice([None, 1, 2]), end_offset=2**62
            )
        ),
        groups=some(
            lambda name: s.GroupInfo(
                name,
                "Stable",
                members=some(lambda member: s.MemberInfo(member, member, member, (member,), pairs)),
                offsets=some(lambda of: s.GroupOffset(of, 0, 1, 2, chance.choice([None, 1]))),
            )
        ),
        transactions=some(lambda name: s.TransactionInfo(name, "Ongoing", 1, 1, 0, 1, pairs)),
        requests=some(lambda name: s.RequestCounts(name, "Fetch", 1, 1, 1, 1, 1.0, name)),
        events=some(lambda name: Event("isr_shrunk", name, name, topic=name, number=chance.getrandbits(30))),
        findings=some(lambda name: s.Finding("lag", name, name, name, group=name)),
    )


@pytest.mark.parametrize("seed", range(4))
def test_no_keys_sizes_or_changes_break_it(seed):
    chance = random.Random(seed)
    source = Still(random_snapshot(chance))
    source.is_mqhost = seed > 0
    dashboard = Dashboard(source, lambda: None, owns_cluster=False)
    keys = [
        *"1234512345a?/sfpK",
        "up",
        "down",
        "left",
        "right",
        "end",
        "page_down",
        "enter",
        "enter",
        "escape",
    ]
    for step in range(120):
        if step % 10 == 0:
            source.snapshot = random_snapshot(chance)
        for key in chance.choices(keys, k=2):
            dashboard.press(key)
        width, height = chance.choice([(1, 1), (50, 14), (80, 24), (149, 33), (150, 14), (200, 60)])
        lines = dashboard.draw(width, height)
        assert [width_of(line) for line in lines] == [width] * height
        assert all(line.isprintable() for line in plain(lines))
    dashboard.close()


def test_a_thousand_partitions_scroll_and_a_failover_is_told_in_brief():
    cause = "broker 2 was killed"
    events = [Event("broker_killed", "Broker 2 was killed")]
    events += [
        Event("isr_shrunk", f"big-{n}: ISR 1,2 to 1", cause, topic="big", partition=n) for n in range(1000)
    ]
    dashboard = Dashboard(
        Still(cluster_of(topics=(topic("big", 1000),), events=tuple(events))),
        lambda: None,
        owns_cluster=False,
    )

    def screen_after(*keys):
        for key in keys:
            dashboard.press(key)
        return "\n".join(plain(dashboard.draw(100, 30)))

    assert "Broker 2 was killed" in (screen := screen_after())
    assert f"The ISR shrank in 1,000 partitions of big, because {cause}" in screen
    assert "999 of 1,000" in (screen := screen_after("end", "up")) and "big-998: " in screen
    assert "Partitions 11" in (screen := screen_after("/", *"g-99", "enter")) and "big-998: " in screen
    assert "big-5: " in screen_after("/", "erase_line", *"g-5", "enter")


def test_a_small_screen_cuts_neither_an_explanation_nor_what_an_event_says():
    name = "a." + "very-long-" * 20 + "name"
    events = [Event("leader_changed", f"{name}-0: leader 2 to 1", "broker 2 was killed", topic=name)]
    events.append(Event("cluster_ready", "The cluster is ready", number=1))
    snapshot = cluster_of(
        topics=(replace(topic(name, 30, isr=(1,)), min_insync_replicas=2),), events=tuple(events)
    )
    dashboard = Dashboard(Still(snapshot), lambda: None, owns_cluster=False)

    def words():
        return " ".join(" ".join(plain(dashboard.draw(80, 24))).split())

    assert "writes are refused: 1 of 2 in sync, and min.insync.replicas is 2 (broker 2 is behind)." in words()
    for view in "15":
        dashboard.press(view)
        assert "name-0: leader 2 to 1, because broker 2 was killed" in words()


def test_a_cluster_whose_leaders_do_not_answer_is_not_called_healthy():
    dashboard = Dashboard(
        Still(cluster_of(topics=(topic("t", 3, stale=True),))), lambda: None, owns_cluster=False
    )
    assert "~ 3 stale" in plain(dashboard.draw(80, 24))[0]


def test_the_records_view_says_why_some_are_missing():
    def screen(*partitions):
        source = Still(cluster_of(topics=(s.TopicInfo("t", partitions),)))
        dashboard = Dashboard(source, lambda: None, owns_cluster=False)
        dashboard.press("4")
        lines = plain(dashboard.draw(80, 24))
        dashboard.close()
        return "\n".join(lines)

    first, second = topic("t", 2, last_stable_offset=4, high_watermark=7).partitions
    assert "An open transaction holds back 6 records" in screen(first, second)
    assert "No leader for 1 partition" in screen(first, replace(second, leader=None))


def test_an_update_brings_only_what_changed():
    known = cluster_of(
        topics=(topic("gone", 1), topic("grown", 2), topic("same", 1)), events=(Event("a", "a"),)
    )
    grown = topic("grown", 3, leader=2)
    changes = cluster_of(topics=(replace(grown, partitions=grown.partitions[1:]),), events=(Event("b", "b"),))
    merged = merge(known, SnapshotUpdate(2, changes, {"grown": 3, "same": 1}, []))
    assert [(p.name, p.leader) for p in merged.partitions] == [
        ("grown-0", 1),
        ("grown-1", 2),
        ("grown-2", 2),
        ("same-0", 1),
    ]
    assert [event.kind for event in merged.events] == ["a", "b"]


def test_keys_are_the_same_however_their_bytes_are_split():
    typed = "B\x1b[A\x1bOB\x1b[6~\x1b[1;5C\x1b[200~K\rq\x1b[201~東\r"
    for cut in range(len(typed)):
        first, unfinished = split_keys(typed[:cut])
        second, unfinished = split_keys(unfinished + typed[cut:])
        assert (first + second, unfinished) == (["B", "up", "down", "page_down", "K\rq", "東", "enter"], "")
        assert isinstance((first + second)[4], Pasted)


def test_json_is_laid_out_without_changing_a_character_of_it():
    document = rb'{"n":1.10,"n":12345678901234567890123,"s":"a\",:[{","e":[ ],"l":[true,{"k":null}]}'
    assert plain(lay_out(document, 80)) == [
        " {",
        '   "n": 1.10,',
        '   "n": 12345678901234567890123,',
        r'   "s": "a\",:[{",',
        '   "e": [],',
        '   "l": [',
        "     true,",
        "     {",
        '       "k": null',
        "     }",
        "   ]",
        " }",
    ]


def test_other_values_are_text_or_hex_and_a_huge_one_says_that_it_is_cut():
    assert plain(lay_out(b'{"cut\r\nshort\t', 80)) == [' {"cut', r" short\t"]
    assert plain(lay_out(b"\0ab\xff", 80))[0].split() == ["0000", "00", "61", "62", "ff", ".ab."]
    assert "934,464 more bytes" in plain(lay_out(b"x" * 1_000_000, 80))[-1]


@pytest.mark.parametrize("width", range(3, 12))
def test_wide_characters_are_measured_in_columns(width):
    name = "東京a都b" * 4
    assert width - 2 <= width_of(shorten(name, width)) <= width
    lines = wrap(text(name), width)
    assert max(map(width_of, lines)) <= width
    assert "".join(plain(lines)).replace(" ", "") == name


def test_short_numbers_keep_to_their_columns():
    values = [
        scale * factor for scale in (10**power for power in range(16)) for factor in (0.9996, 1, 1.023, 9.96)
    ]
    assert max(len(figures.count(value)) for value in values) == 5
    assert max(len(figures.size(value)) for value in values) == 8
    assert [figures.count(value) for value in (0, 2.5, 999, 999.6, 12_345)] == [
        "0",
        "2.5",
        "999",
        "1k",
        "12.3k",
    ]
