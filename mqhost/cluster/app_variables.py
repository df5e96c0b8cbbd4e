"""The environment variables with which `mqhost run` and `run_app` point an app at a cluster."""

import os
from collections.abc import Mapping

from mqhost.cluster.session import Session
from mqhost.security.client_formats import environment_variables, registry_variables
from mqhost.security.client_settings import app_settings, registry_settings


def app_variables(session: Session, login: tuple[str, str] | None) -> dict[str, str]:
    settings = app_settings(session.image(), login)
    variables = environment_variables(settings) | {"MQHOST_DATA_DIR": session.data_dir}
    if registry := session.overview().schema_registry:
        variables |= registry_variables(registry_settings(registry.url, settings))
    return variables


def for_one_run(variables: Mapping[str, str]) -> dict[str, str]:
    """Otherwise `go test` would repeat a cached pass without running the test against this cluster.

    Its cache is keyed by GODEBUG, in which Go ignores a name that it does not know. GOFLAGS=-count=1 would
    hide the flags that the user has saved with `go env -w`.
    """
    settings = [os.environ.get("GODEBUG"), f"mqhostrun={os.urandom(8).hex()}"]
    return {**variables, "GODEBUG": ",".join(filter(None, settings))}
