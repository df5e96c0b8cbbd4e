"""Captures the dashboard during a failover: `python -m tools.capture_dashboard` writes docs/dashboard.svg.

It starts a cluster with a small shop's traffic, runs `mqhost top`, kills a broker by its key, and draws
what the terminal then holds. Bars and rules become shapes, so the picture needs no particular font.
"""

import argparse
import json
import math
import random
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from html import escape
from itertools import groupby
from pathlib import Path

import pyte
from confluent_kafka import Consumer, Producer

from mqhost import Cluster
from tools.virtual_terminal import VirtualTerminal

SIZE = (120, 35)
CELL_WIDTH, CELL_HEIGHT, MARGIN = 8, 18, 14
BACKGROUND = "#14171c"
COLOURS = {
    "default": "#dde3ec",
    "red": "#f47067",
    "green": "#7ccf7c",
    "brown": "#e8c06a",
    "cyan": "#56c2d6",
    "magenta": "#c792ea",
}
BARS = "▁▂▃▄▅▆▇█"
RULES = {"─": "", "┈": ' stroke-dasharray="1 3"'}


def capture() -> pyte.Screen:
    with ExitStack() as stack:
        topics = ["orders:6:3", "payments:3:3"]
        cluster = stack.enter_context(Cluster(topics=topics, config={"min.insync.replicas": 2}))
        settings = cluster.client_config() | {"log_level": 0}
        producer = Producer(settings | {"enable.idempotence": True})
        consumers = []
        for group, topic in (("billing", "orders"), ("billing", "orders"), ("ledger", "payments")):
            own = {"group.id": group, "client.id": group, "auto.offset.reset": "earliest"}
            consumers.append(stack.enter_context(closing(Consumer(settings | own))))
            consumers[-1].subscribe([topic])
        command = [sys.executable, "-m", "mqhost", "top", "--data-dir", cluster.data_dir]
        terminal = stack.enter_context(VirtualTerminal(command, SIZE))

        def trade(seconds: float) -> None:
            deadline = time.monotonic() + seconds
            while (now := time.monotonic()) < deadline:
                for _ in range(round(60 + 35 * math.sin(now / 2))):
                    topic, customer = random.choice(["orders", "orders", "payments"]), random.randrange(500)
                    producer.produce(topic, json.dumps({"customer": customer, "total": 9.5}), str(customer))
                for consumer in consumers:
                    consumer.consume(10_000, 0)
                time.sleep(0.05)
                terminal.read(0)

        trade(70)
        terminal.press("right", "down", "K")
        trade(3)
        terminal.wait_for("Broker 2 was killed", "new leader")
        while terminal.read(0.05):  # Let the frame end.
            pass
        producer.flush(10)
        return terminal.screen


def as_svg(screen: pyte.Screen) -> str:
    width, height = screen.columns * CELL_WIDTH + 2 * MARGIN, screen.lines * CELL_HEIGHT + 2 * MARGIN
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        'font-family="ui-monospace, Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="13.3">'
    )
    parts = [
        opening,
        "<title>The mqhost dashboard, just after broker 2 was killed</title>",
        f'<rect width="{width}" height="{height}" rx="8" fill="{BACKGROUND}"/>',
        *("".join(_row(screen, row)) for row in range(screen.lines)),
        "</svg>\n",
    ]
    return "\n".join(filter(None, parts))


def _row(screen: pyte.Screen, row: int) -> Iterator[str]:
    def look(cell: pyte.screens.Char) -> pyte.screens.Char:
        """Cells that look alike are drawn together: words, or a run of one shape."""
        return cell._replace(data=cell.data if cell.data in (" ", *BARS, *RULES) else "")

    left, top = MARGIN, MARGIN + row * CELL_HEIGHT
    for style, cells in groupby((screen.buffer[row][column] for column in range(screen.columns)), look):
        characters = "".join(cell.data for cell in cells)
        width, colour = len(characters) * CELL_WIDTH, COLOURS[style.fg]
        faint = ' opacity=".55"' if style.italics else ""
        if style.reverse:
            yield f'<path d="M{left} {top}h{width + 0.5}v{CELL_HEIGHT}H{left}z" fill="{colour}"/>'
            colour = BACKGROUND
        if style.data in RULES:
            middle = top + CELL_HEIGHT / 2 + 0.5
            yield f'<path d="M{left} {middle}h{width}" stroke="{colour}" opacity=".3"{RULES[style.data]}/>'
        elif style.data and style.data in BARS:
            bar_height = (BARS.index(style.data) + 1) * CELL_HEIGHT / 8
            yield f'<path d="M{left} {top + CELL_HEIGHT - 2}h{width}v-{bar_height}H{left}z" fill="{colour}"/>'
        elif not style.data:
            bold = ' font-weight="bold"' if style.bold else ""
            place = f'x="{left}" y="{top + CELL_HEIGHT - 5}" textLength="{width}"'
            yield f'<text {place} fill="{colour}"{bold}{faint}>{escape(characters)}</text>'
        left += width


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "output", nargs="?", type=Path, default=Path(__file__).parents[1] / "docs/dashboard.svg"
    )
    parser.parse_args().output.write_text(as_svg(capture()), encoding="utf-8")


if __name__ == "__main__":
    main()
