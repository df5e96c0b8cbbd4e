"""The options that describe a cluster, which `up` and `run` share.

`up` waits for this import, so keep it light.
"""

from argparse import ArgumentTypeError, BooleanOptionalAction
from pathlib import Path

from mqhost.cli.parser import Parser, integer
from mqhost.config import MAX_BROKERS


def add_cluster_options(parser: Parser) -> None:
    add = parser.add_argument
    add("-n", "--brokers", type=integer(1, MAX_BROKERS), metavar="N", help="how many brokers (default: 3)")
    add("--port", type=integer(0, 65535), help="broker 1's, which the others follow; 0 picks free ones")
    form = "NAME[:PARTITIONS[:REPLICATION]]"
    parser.add_repeated("-t", "--topic", dest="topics", metavar=form, help="a topic to create, or a,b")
    parser.add_pairs("-c", "--config", help="a broker setting, by Kafka's name")
    files = "a Compose file, server.properties, .env or .toml (default: the nearest mqhost.toml)"
    add("--config-file", type=Path, metavar="FILE", help=files)
    add("--timings", choices=["fast", "kafka"], help="kafka brings back Kafka's own waits (default: fast)")
    add("--racks", type=_racks, metavar="A,B,C", help="put the brokers in these racks, in turn")
    add("--advertise", metavar="HOST", help="add a listener that containers reach by this name")
    add("--all-interfaces", action=BooleanOptionalAction, help="open that listener to other machines too")
    add("--tls", action=BooleanOptionalAction, help="require TLS, with certificates from a private CA")
    meaning = "let the users log in by OAUTHBEARER, with tokens from an endpoint on loopback"
    add("--oauth", action=BooleanOptionalAction, help=meaning)
    add("--oauth-port", type=integer(0, 65535), metavar="PORT", help="that endpoint's (default: a free one)")
    add("--schema-registry", action=BooleanOptionalAction, help="run a Schema Registry like Confluent's")
    meaning = "that registry's (default: 8081, or a free one if the brokers' are)"
    add("--schema-registry-port", type=integer(0, 65535), metavar="PORT", help=meaning)
    add("--schema-compatibility", metavar="LEVEL", help="that registry's default level (default: BACKWARD)")
    meaning = "require a login; NAME alone reads $MQHOST_PASSWORD_NAME"
    parser.add_repeated("--user", dest="users", metavar="NAME:PASSWORD", help=meaning)


def _racks(text: str) -> list[str]:
    """No text at all takes a cluster's racks away."""
    racks = [name.strip() for name in text.split(",")] if text else []
    if not all(racks):
        raise ArgumentTypeError("a rack's name is empty: write them as a,b,c")
    return racks
