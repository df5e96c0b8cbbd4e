"""`mqhost status`."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from mqhost.cli.output import Styled, fields_of, print_fields, print_json, print_table
from mqhost.cli.parser import Parser
from mqhost.cluster.session import Session
from mqhost.config.listeners import OWNER_LISTENER, join_address
from mqhost.observe.snapshot import BrokerInfo
from mqhost.text import duration_text


def define(parser: Parser) -> None:
    parser.runs(status, example="mqhost status --json", json=True)


def status(arguments: Namespace) -> None:
    print_status(Session.attach(arguments.data_dir), as_json=arguments.json)


def status_document(session: Session) -> dict[str, Any]:
    overview, location = session.overview(), session.location()
    ephemeral = location.storage_dir != session.data_dir
    controller_state = "paused" if overview.controller.paused else "up"
    registry = overview.schema_registry
    document = {
        "cluster_id": overview.cluster_id,
        "bootstrap_servers": overview.bootstrap_servers,
        "data_dir": session.data_dir,
        "ephemeral": ephemeral,
        "controller": {"pid": location.controller_pid, "state": controller_state},
        "brokers": [broker_document(broker) for broker in overview.brokers],
    }
    if overview.time_ahead_ms:
        document["time_ahead_ms"] = overview.time_ahead_ms
    if token_url := session.oauth_token_url(overview):
        document["oauth_token_url"] = token_url
    if registry:
        document["schema_registry_url"] = registry.url
        document["schema_registry"] = fields_of(registry, "url", "container_url", "pid", "state")
    return document


def print_status(session: Session, *, as_json: bool, one_line: bool = False) -> None:
    if as_json:
        print_json(status_document(session), one_line=one_line)
        return
    overview, location = session.overview(), session.location()
    ephemeral = location.storage_dir != session.data_dir
    controller_state = "paused" if overview.controller.paused else "up"
    registry = overview.schema_registry
    fields: dict[str, object] = {"Bootstrap servers": overview.bootstrap_servers}
    for index, listener in enumerate(overview.brokers[0].listeners):
        if index == 0 and listener.security_protocol != "PLAINTEXT":
            fields["Security"] = f"{listener.security_protocol}; `mqhost env` prints client settings"
        elif index > 0 and listener.name != OWNER_LISTENER:
            alike = [
                each for broker in overview.brokers for each in broker.listeners if each.name == listener.name
            ]
            fields[f"Listener {listener.name}"] = [join_address(each.host, each.port) for each in alike]
    if registry:
        addresses = " and ".join(filter(None, (registry.url, registry.container_url)))
        fields["Schema Registry"] = (
            f"{addresses} ({registry.state}{f', pid {registry.pid}' * bool(registry.pid)})"
        )
    if token_url := session.oauth_token_url(overview):
        fields["OAuth token URL"] = token_url
    fields["Cluster id"] = overview.cluster_id
    fields["Data"] = f"{location.storage_dir} (removed at the end)" if ephemeral else session.data_dir
    fields["Controller"] = f"{controller_state}, pid {location.controller_pid}"
    if overview.time_ahead_ms:
        fields["Time"] = f"{duration_text(overview.time_ahead_ms)} ahead, until a reset"
    print_fields(fields)
    print()
    print_table(*broker_table(overview.brokers))


def broker_document(broker: BrokerInfo) -> dict[str, Any]:
    return fields_of(broker, "id", "host", "port", "pid", "state") | (
        {"rack": broker.rack} if broker.rack else {}
    )


def broker_table(brokers: Sequence[BrokerInfo]) -> tuple[list[str], list[list[object]]]:
    """The headings and the rows. Racks have a column only if there are any."""
    has_racks = any(broker.rack for broker in brokers)
    rows = [_broker_row(broker) + [broker.rack] * has_racks for broker in brokers]
    return ["broker", "address", "state", "pid"] + ["rack"] * has_racks, rows


def _broker_row(broker: BrokerInfo) -> list[object]:
    state = Styled(broker.state, {"up": "green", "down": "red"}.get(broker.state, "yellow"))
    return [broker.id, join_address(broker.host, broker.port), state, broker.pid]
