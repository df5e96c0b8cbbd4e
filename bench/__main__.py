"""Run the benchmarks. Tables go to stdout as Markdown, and each sample to stderr as it is taken."""

import argparse
import compileall
import resource
from functools import partial
from pathlib import Path

import mqhost
from bench import (
    advancing,
    catch_up,
    cluster_produce,
    compaction,
    dashboard,
    everyday,
    growth,
    heavy_requests,
    pytest_gaps,
    quotas,
    registry,
    resets,
    results,
    share_groups,
    side_by_side,
    spring_boot,
    throughput,
)
from bench.explorer import chaos, costs, findings
from bench.explorer.runs import TESTS

PARTS = {
    "start": side_by_side.starting,
    "realistic": throughput.realistic,
    "uniform": throughput.uniform,
    "share": share_groups.draining,
    "compaction": compaction.compacting,
    "work": side_by_side.working,
    "failover": side_by_side.failing,
    "bystander": heavy_requests.holding_up,
    "reset": resets.resetting,
    "week": advancing.a_week_passes,
    "everyday": everyday.everyday,
    "pytest": pytest_gaps.between_tests,
    "produce": cluster_produce.producing,
    "dashboard": dashboard.responding,
    "registry": registry.registry,
    "spring": spring_boot.suites,
    "quota": quotas.held_to_a_quota,
    "growth": growth.growth,
    "logs": growth.large_logs,
    "catchup": catch_up.catching_up,
    "brokers": growth.broker_counts,
}
# These take the example apps and a number of jobs, in place of repeats and Kafka.
EXPLORER_PARTS = {
    "explore-bugs": findings.bugs,
    "explore-chaos": chaos.beside_chaos,
    "explore-cost": lambda apps, jobs: costs.own_cost(apps),
    "explore-volume": costs.volume,
    "explore-alarms": findings.alarms,
}
COMPARABLE = ("start", "realistic", "uniform", "work", "bystander", "reset", "catchup")


def main():
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    names = [*PARTS, *EXPLORER_PARTS]
    parser.add_argument("--only", nargs="+", choices=names, default=names, help="run just these parts")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--no-kafka", action="store_true", help="leave Apache Kafka out, and need no Java")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="draw the ratios to Kafka")
    parser.add_argument(
        "--against",
        type=Path,
        nargs="+",
        default=[],
        metavar="CHECKOUT",
        help=f"in {', '.join(COMPARABLE)}, also run other versions, each with a .venv of its own",
    )
    parser.add_argument("--apps", nargs="+", choices=TESTS, default=list(TESTS), help="explore just these")
    parser.add_argument("--jobs", type=int, default=2, help="how many explorations run at once")
    arguments = parser.parse_args()
    for name in COMPARABLE:
        PARTS[name] = partial(PARTS[name], other_checkouts=arguments.against)
    for package in [Path(mqhost.__file__).parent, *(each / "mqhost" for each in arguments.against)]:
        compileall.compile_dir(package, quiet=1)  # As installing a wheel does.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65_536), most_files))
    tables = []
    for name in arguments.only:
        if name in EXPLORER_PARTS:
            measured = EXPLORER_PARTS[name](arguments.apps, arguments.jobs)
        else:
            measured = PARTS[name](arguments.repeats, not arguments.no_kafka)
        for table in measured:
            tables.append(table)
            print(table.markdown(), end="\n\n", flush=True)
    if arguments.chart:
        arguments.chart.write_text(results.chart(tables))


main()
