"""Calls to whichever cluster runs on a data directory.

A session holds no connection and looks the cluster up for each call. So any thread may use it, and it
outlives a restart. `mqhost status` must start quickly, so other imports here wait until needed.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TypeVar

from mqhost.bus.calls import Call
from mqhost.bus.client import call_controller
from mqhost.bus.locator import Location, locate
from mqhost.bus.messages.observer import GetSnapshot
from mqhost.config.data_dir import find_data_dir
from mqhost.errors import ConfigError, MqhostError, NotRunningError
from mqhost.observe.snapshot import Finding, Snapshot
from mqhost.protocol.api_error import ApiError

if TYPE_CHECKING:
    from mqhost.bus.messages.controller import Outcome
    from mqhost.client.registry import Registry
    from mqhost.metadata.image import MetadataImage
    from mqhost.observe.events import Event

R = TypeVar("R")

CALL_TIMEOUT_SECONDS = 30.0


class Session:
    def __init__(self, data_dir: str | os.PathLike[str]) -> None:
        self.data_dir = os.fspath(data_dir)

    @classmethod
    def attach(cls, data_dir: str | os.PathLike[str] | None = None) -> Session:
        """Find the running cluster that a command with this `--data-dir` would use."""
        session = cls(find_data_dir(data_dir))
        session.location()
        return session

    @property
    def is_running(self) -> bool:
        return locate(self.data_dir) is not None

    def location(self) -> Location:
        location = locate(self.data_dir)
        if location is None:
            option = "" if self.data_dir == str(find_data_dir()) else " and that --data-dir"
            raise NotRunningError(
                f"No cluster is running on {self.data_dir}. Start one with `mqhost up`{option}."
            )
        return location

    def call(self, call: Call[R], timeout_seconds: float = CALL_TIMEOUT_SECONDS) -> R:
        """Ask the controller. Raises only MqhostError."""
        try:
            return call_controller(self.location().runtime_dir, call, timeout_seconds)
        except ApiError as error:
            raise MqhostError(str(error)) from None

    def overview(self) -> Snapshot:
        """A snapshot of only the controller and the brokers, which asks no broker."""
        return self.call(GetSnapshot(brief=True), 10)

    def image(self) -> MetadataImage:
        """The metadata as the controller has it now."""
        from mqhost.bus.messages.controller import GetFullCopy
        from mqhost.metadata.image import MetadataImage

        copy, image = self.call(GetFullCopy()), MetadataImage()
        image.apply(copy.version, copy.nodes)
        return image

    def events(self, after_number: int = 0, wait_ms: int = 0) -> list[Event]:
        from mqhost.bus.messages.supervisor import GetEvents

        return self.call(GetEvents(after_number, wait_ms), CALL_TIMEOUT_SECONDS + wait_ms / 1000)

    def owner_settings(self) -> dict[str, str]:
        """librdkafka settings for mqhost's own clients, which are exempt from logins, ACLs and faults."""
        from mqhost.security.client_settings import owner_settings

        brokers, image = self.overview().brokers, self.image()
        # An isolated broker would answer with stale metadata, so ask it only if there is no other.
        usable = [each.id for each in brokers if each.state == "up"] or [
            each.id for each in brokers if each.state in ("isolated", "starting")
        ]
        if not usable:
            raise MqhostError("Every broker is down or paused. Start or resume one.")
        image.brokers = {broker_id: each for broker_id, each in image.brokers.items() if broker_id in usable}
        return owner_settings(image)

    def registry(self) -> Registry:
        """The cluster's Schema Registry, as its owner reaches it: with no login or certificate."""
        from mqhost.client.registry import Registry
        from mqhost.layout import REGISTRY_SOCKET

        if self.overview().schema_registry is None:
            raise ConfigError(
                "This cluster has no Schema Registry. "
                "Start it with --schema-registry, or schema_registry=True."
            )
        return Registry.at_socket(os.path.join(self.location().runtime_dir, REGISTRY_SOCKET))

    def oauth_token_url(self, overview: Snapshot) -> str | None:
        """The address of the token endpoint, if the cluster has one."""
        if not any(each.security_protocol.startswith("SASL") for each in overview.brokers[0].listeners):
            return None
        from mqhost.security.oauth import token_endpoint

        endpoint = token_endpoint(self.image())
        return endpoint["url"] if endpoint else None

    def findings(self, snapshot: Snapshot, warn: Callable[[str], None]) -> list[Finding]:
        """The snapshot's findings, and any that only a look inside the records shows."""
        if snapshot.schema_registry is None:
            return list(snapshot.findings)
        from mqhost.client.unknown_schemas import find_unknown_schemas

        try:
            return [
                *snapshot.findings,
                *find_unknown_schemas(self.owner_settings(), self.registry(), snapshot),
            ]
        except MqhostError as error:
            warn(f"Records were not checked for unknown schema ids. {error}")
            return list(snapshot.findings)


def check_outcomes(doing: str, outcomes: Iterable[Outcome]) -> None:
    from mqhost.protocol.error_codes import ErrorCode

    for code, message in outcomes:
        if code:
            raise MqhostError(f"Cannot {doing}: {message or ErrorCode(code).name}")
