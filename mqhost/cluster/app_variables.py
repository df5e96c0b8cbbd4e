"""The environment variables with which `mqhost run` and `run_app` point an app at a cluster."""

from mqhost.cluster.session import Session
from mqhost.security.client_formats import environment_variables, registry_variables
from mqhost.security.client_settings import app_settings, registry_settings


def app_variables(session: Session, login: tuple[str, str] | None) -> dict[str, str]:
    settings = app_settings(session.image(), login)
    variables = environment_variables(settings) | {"MQHOST_DATA_DIR": session.data_dir}
    if registry := session.overview().schema_registry:
        variables |= registry_variables(registry_settings(registry.url, settings))
    return variables
