"""`mqhost chaos`, and the options that `mqhost run --chaos` shares with it."""

import secrets
import signal
import time
from argparse import ArgumentTypeError, Namespace
from collections.abc import Iterator
from itertools import islice

from mqhost.chaos import HARSH, KINDS, SURVIVABLE, Chaos, Step, schedule
from mqhost.cli.output import Styled, note, print_json, print_line
from mqhost.cli.parser import Parser, integer
from mqhost.cli.signals import handling
from mqhost.cluster.handle import Cluster
from mqhost.text import clock_time, did_you_mean

_DEFAULT_INTERVAL_SECONDS = 2.0
_MAX_SECONDS = 1_000_000


def define(parser: Parser) -> None:
    parser.runs(
        chaos, example="mqhost chaos\nmqhost chaos --seed 7 --duration 60 --kinds kill,pause", json=True
    )
    add_chaos_options(parser)
    add = parser.add_argument
    add("--duration", type=_seconds, metavar="SECONDS", help="end after this long (default: at Ctrl-C)")
    add("--count", type=integer(1), metavar="N", help="end after N failures")


def add_chaos_options(parser: Parser) -> None:
    add = parser.add_argument
    add("--seed", type=integer(0, 2**63 - 1), help="the same seed gives the same schedule of failures")
    add(
        "--kinds",
        type=_kinds,
        metavar="KIND[,KIND]",
        help=f"which failures (default: {', '.join(SURVIVABLE)}; there are also {', '.join(HARSH)})",
    )
    add(
        "--interval",
        type=_seconds,
        metavar="SECONDS",
        help=f"about how long each failure lasts (default: {_DEFAULT_INTERVAL_SECONDS:g})",
    )


def steps_for(cluster: Cluster, arguments: Namespace) -> Iterator[Step]:
    seed = secrets.randbelow(1_000_000) if arguments.seed is None else arguments.seed
    note(f"Chaos begins. `--seed {seed}` gives this schedule again.")
    broker_ids = [broker.id for broker in cluster.brokers]
    interval = arguments.interval or _DEFAULT_INTERVAL_SECONDS
    return schedule(seed, broker_ids, arguments.kinds or list(SURVIVABLE), interval)


def chaos(arguments: Namespace) -> None:
    def show(step: Step) -> None:
        if arguments.json:
            print_json(step, one_line=True)
        else:
            print_line(Styled(clock_time(int(time.time() * 1000)), "dim"), f"{step.number}: {step}")

    cluster = Cluster.attach(arguments.data_dir)
    runner = Chaos(cluster, islice(steps_for(cluster, arguments), arguments.count), show, note)
    with handling((signal.SIGINT, signal.SIGTERM, signal.SIGHUP), lambda *_: runner.end()):
        runner.start()
        runner.join(arguments.duration)
        runner.end()
        runner.join()
    if runner.failure:
        raise runner.failure
    cluster.wait_until_healthy()
    note("Chaos has ended, and the cluster is healthy.")


def _kinds(text: str) -> list[str]:
    kinds = [kind.strip() for kind in text.split(",")]
    for kind in kinds:
        if kind not in KINDS:
            advice = did_you_mean(kind, KINDS, f"Choose from {', '.join(KINDS)}.")
            raise ArgumentTypeError(f"there is no kind '{kind}'. {advice}")
    return kinds


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) <= _MAX_SECONDS:
            return float(text)
    except ValueError:
        pass
    raise ArgumentTypeError(f"expected a number of seconds, above 0 and at most {_MAX_SECONDS}, not '{text}'")
