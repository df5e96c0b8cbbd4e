"""The real program on a terminal, watching nine brokers and clients with awkward names."""

import re
import time
from contextlib import ExitStack, closing

import pytest
from confluent_kafka import Consumer, Producer

from mqhost import Cluster
from tests.support.dashboard import HOSTILE, SPELT_OUT, assert_nothing_acted_on, line_with, top
from tools.waiting import until

LONG_TOPIC = "a.payments.settlement-reconciliation." + "very-long-" * 18 + "dead-letter"
CJK_GROUP = "請求処理グループ-とても長い名前-東京リージョン-本番環境-第二系統-予備"
ORDER = '{"customer":"山田太郎","total":1.10,"items":[{"sku":"A-1"}]}'


@pytest.fixture(scope="module")
def cluster():
    with (
        Cluster(9, topics=[f"{LONG_TOPIC}:2:3", "numbers:2:1", "odd:1:1"]) as cluster,
        ExitStack() as clients,
    ):
        servers = {"bootstrap.servers": cluster.bootstrap_servers, "log_level": 0}
        producer = Producer(servers | {"client.id": HOSTILE})
        producer.produce(LONG_TOPIC, ORDER, "鍵", partition=0, headers=[("trace", b"abc")])
        a_while_ago_ms = int(time.time() * 1000) - 60_000
        for number in range(3000):
            producer.produce(
                "numbers", f"number {number}.", partition=number % 2, timestamp=a_while_ago_ms + number
            )
        producer.produce("odd", bytes(range(240, 256)) * 2, b"binary")
        producer.produce(
            "odd", HOSTILE.encode() + b"\xff\xfe", HOSTILE, headers=[(HOSTILE, b"\xff is no text")]
        )
        assert producer.flush(30) == 0
        del producer
        consumers = [
            clients.enter_context(closing(Consumer(servers | {"group.id": group, "client.id": client_id})))
            for group, client_id in ((CJK_GROUP, "顧客"), (HOSTILE, HOSTILE))
        ]
        for consumer in consumers:
            consumer.subscribe([LONG_TOPIC])  # From the end, so each is a finding too.
        until(lambda: all(c.poll(0) is None for c in consumers) and len(cluster.findings()) == 2)
        yield cluster


@pytest.mark.parametrize("size", [(80, 24), (120, 40), (200, 60)], ids=str)
def test_every_view_fits_and_follows_a_resize(cluster, size):
    # The first and the last thing that each view has to show, and some between.
    views = {
        "1": ["Brokers", "1 2 3 4 5 6 7 8 9", "letter-1", "WATERMARK", "END", "Findings", "because"],
        "2": ["records in", "bytes out", "WATERMARK", "RING FILL", "● leader", "min.insync.replicas=1"],
        "3": ["請求処", "予備", "Stable", "ASSIGNED", "COMMITTED", "none is open"],
        "4": ["OFFSET", "鍵", "trace=abc", '"total": 1.10,'],
        "5": ["Findings 2", "Requests", "rebalanced"],
    }
    with top(cluster, (100, 30)) as terminal:
        terminal.resize(*size)
        for key, phrases in views.items():
            terminal.press(key)
            terminal.wait_until(lambda: terminal.lines[-1].endswith("q quit"))
            terminal.wait_for("5 Events", "● healthy", *(p for p in phrases if p[0] != "1" or size[0] < 200))
            # Had a wide character been miscounted, the edge would be ragged or cut off.
            terminal.wait_until(lambda: terminal.screen.buffer[1][size[0] - 1].data == "─")
            if key == "1":
                terminal.wait_until(lambda: len(re.findall(r"\b[1-9] +up\b", terminal.text)) == 9)
        assert_nothing_acted_on(terminal.output)


def test_other_peoples_text_stays_text_on_every_screen(cluster):
    with top(cluster, (260, 60)) as terminal:
        terminal.wait_for(f"{SPELT_OUT} rebalanced", f" {SPELT_OUT}  ")
        terminal.press("3")
        terminal.wait_for(f"of {SPELT_OUT}", "ASSIGNED")
        assert line_with(terminal, "0-1").startswith(f" {SPELT_OUT}")
        terminal.press("5")
        terminal.wait_for(f"{SPELT_OUT} rebalanced", f"Group '{SPELT_OUT}' started at the end", "LAST ERROR")
        terminal.press("4", "left")
        terminal.wait_for(SPELT_OUT + r"\xff\xfe", f"key     {SPELT_OUT}", SPELT_OUT + r"=\xff is no text")
        terminal.press("up")
        terminal.wait_for("0010  f0 f1 f2 f3")
        terminal.press("/", f"\x1b[200~{HOSTILE}\x1b[201~")
        terminal.wait_for(f"search: {SPELT_OUT}", without=["binary"])
        assert_nothing_acted_on(terminal.output)


def test_records_are_followed_sought_and_searched(cluster):
    with top(cluster) as terminal:
        terminal.press("4", "right")
        terminal.wait_for("number 2999.", "● live")
        cluster.produce("numbers", "just now", partition=1)
        terminal.wait_for("just now")
        terminal.press("s", "soon", "enter")
        terminal.wait_for("'soon' is not a position")
        terminal.press("\x15", "1490", "enter")
        terminal.wait_for("Partition 0, offset 1,490", "number 2981.", without=["number 2979.", "● live"])
        terminal.press("p")
        terminal.wait_for("partition 0", "number 2982.", without=["number 2981."])
        terminal.press("pp", "f", "/", "NUMBER 17.", "enter")
        terminal.wait_for("searched 3,001 records", "Partition 1, offset 8", without=["number 170."])
        terminal.press("\x1b")
        terminal.wait_for("just now", "● live")


def test_the_filter_and_the_help(cluster):
    with top(cluster, (80, 24)) as terminal:
        terminal.press("/", "bers")
        terminal.wait_for("Partitions 2", "numbers-1", without=["odd-0"])
        terminal.press("enter", "down", "enter")
        terminal.wait_for("Replicas of numbers-1")
        terminal.press("?", "end")
        terminal.wait_for("Reading the Topic view", "Stale")
        terminal.press("q", "1", "/", "\x15", "__cons", "enter", "a")
        terminal.wait_for("Partitions 6")


def test_without_colour_symbols_tell_it_all(cluster):
    with top(cluster, NO_COLOR="1") as terminal:
        terminal.wait_for("odd-0")
        grid = line_with(terminal, "letter-0")
        assert (grid.count("●"), grid.count("○")) == (1, 2)
        codes = {
            code for found in re.findall(rb"\x1b\[([\d;]*)m", terminal.output) for code in found.split(b";")
        }
        assert b"7" in codes and codes <= {b"0", b"1", b"2", b"4", b"7"}
