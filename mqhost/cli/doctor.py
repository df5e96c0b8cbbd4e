"""`mqhost doctor`."""

from argparse import Namespace

from mqhost.bus.messages.observer import GetSnapshot
from mqhost.cli.output import Styled, note, print_json, print_line
from mqhost.cli.parser import Parser
from mqhost.cli.target import session


def define(parser: Parser) -> None:
    parser.runs(doctor, example="mqhost doctor\nmqhost doctor --check --json", json=True)
    parser.add_switch("--check", help="exit with status 1 if there is any finding")


def doctor(arguments: Namespace) -> int:
    cluster = session(arguments)
    snapshot = cluster.call(GetSnapshot())
    findings = cluster.findings(snapshot, note)
    if arguments.json:
        print_json(findings)
    for index, finding in enumerate(() if arguments.json else findings):
        if index:
            print()
        print_line(Styled(f"{finding.name}:", "yellow"), Styled(finding.summary, "bold"))
        print_line(Styled("  Evidence:", "dim"), finding.evidence)
        print_line(Styled("  Fix:", "dim"), finding.fix)
    if not (findings or arguments.json):
        note("Found no likely mistake. `mqhost trace` shows what clients ask, and what they are told.")
    for broker in snapshot.brokers:
        if broker.stale:
            state = "not answering" if broker.state == "up" else broker.state
            note(f"Broker {broker.id} is {state}, so its latest evidence may be missing.")
    return int(arguments.check and bool(findings))
