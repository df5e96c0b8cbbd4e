"""Which cluster a command means: the one of `--data-dir`, or any Kafka that `-b` names."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mqhost.cluster.session import Session


def session(arguments: Namespace) -> Session:
    """A session with the running mqhost cluster. Raises NotRunningError if there is none."""
    from mqhost.cluster.session import Session

    return Session.attach(arguments.data_dir)


def client_settings(arguments: Namespace) -> dict[str, str]:
    """librdkafka settings, for a command that was defined with `kafka=True`."""
    overrides = dict(arguments.client_settings)
    if arguments.bootstrap_server is not None:
        return {"bootstrap.servers": arguments.bootstrap_server} | overrides
    if "bootstrap.servers" in overrides:
        return overrides
    return session(arguments).owner_settings() | overrides
