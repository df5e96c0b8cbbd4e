"""Run many seeds on every core, or replay one and show what happened in it."""

import argparse
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from tests.simulation.run import simulate


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("--seeds", type=int, default=2000, metavar="N", help="how many (default: 2000)")
    parser.add_argument("--first", type=int, default=0, metavar="S", help="the first of them (default: 0)")
    parser.add_argument("--seed", type=int, metavar="S", help="replay this one")
    parser.add_argument("--jobs", type=int, metavar="N", help="processes to use (default: one for each core)")
    options = parser.parse_args()
    if options.seed is not None:
        outcome = simulate(options.seed)
        print(*outcome.journal, f"{outcome.steps} steps", outcome, sep="\n")
        return bool(outcome.failure)
    started_s, failures, steps, records = time.monotonic(), 0, 0, 0
    with ProcessPoolExecutor(options.jobs) as pool:
        for outcome in pool.map(simulate, range(options.first, options.first + options.seeds), chunksize=10):
            steps, records = steps + outcome.steps, records + outcome.committed_records
            if outcome.failure:
                failures += 1
                print(outcome, flush=True)
    print(
        f"{options.seeds - failures} of {options.seeds} seeds passed: {steps:,} steps "
        f"and {records:,} committed records in {time.monotonic() - started_s:.0f} s."
    )
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
