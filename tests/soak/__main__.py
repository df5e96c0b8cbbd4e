"""Real clients on a real cluster under random faults: python -m tests.soak --faults 200 --seed 1"""

import argparse
import logging
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.soak.run import Soak

_EXAMPLES_PER_KIND = 5


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="chooses the faults")
    options = parser.parse_args()
    directory = Path(tempfile.mkdtemp(prefix="mqhost-soak-"))
    logging.basicConfig(
        filename=directory / "clients.txt", level=logging.INFO, format="%(created).3f %(message)s"
    )
    started = time.monotonic()

    def say(text):
        logging.info("%s", text)
        print(f"{time.monotonic() - started:6.1f} s  {text}", flush=True)

    say(f"seed {options.seed}, in {directory}")
    report = Soak(options.seed, directory / "cluster", say).run(options.faults)
    say(
        f"{report.faults.total()} faults: "
        + ", ".join(f"{n} {kind}" for kind, n in report.faults.most_common())
    )
    for name, figure in report.figures.items():
        print(f"{figure:>8}  {name}")
    for kind, number in Counter(anomaly.kind for anomaly in report.anomalies).items():
        print(f"{number:>8}  {kind}")
        for anomaly in [anomaly for anomaly in report.anomalies if anomaly.kind == kind][:_EXAMPLES_PER_KIND]:
            print(f"            {anomaly.detail}")
    if report.anomalies:
        sys.exit(f"Seed {options.seed} failed. The data, events and logs are in {directory}.")
    shutil.rmtree(directory)
    print("No anomaly: nothing lost, each result once, no open transaction, equal replicas, a full ISR.")


main()
