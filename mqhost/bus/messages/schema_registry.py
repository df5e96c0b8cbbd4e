"""What passes between the supervisor and the Schema Registry's process."""

from dataclasses import dataclass
from typing import Any

from mqhost.bus.calls import ControlCall
from mqhost.config.listeners import Listener
from mqhost.metadata.nodes import Endpoint


@dataclass
class RegistryLaunch:
    """What the supervisor tells a new registry process."""

    address: str  # On the bus.
    listener: Listener
    host_names: list[str]  # By which clients may know this machine.
    tls_settings: dict[str, str]
    cluster_id: str
    default_level: str
    ids_file: str
    runtime_dir: str
    storage_dir: str
    storage_inode: int
    durable: bool
    program: str = "schema-registry"


class RegistryListens(ControlCall[None]):
    address: str


@dataclass
class SchemasLocation:
    topic_id: bytes
    leader: Endpoint
    owner_secret: str | None  # None if that listener asks for no login.


class LocateSchemas(ControlCall[SchemasLocation]):
    """Where the registry finds the leader of `_schemas`. Refused while there is none."""


class GetCredentials(ControlCall[dict[str, Any]]):
    """The reply is the user's node of the metadata, or empty."""

    user: str


class RefreshSchemas(ControlCall[None]):
    """Answered once the registry has replayed all that `_schemas` holds."""

    default_level: str  # An `up` on a running cluster may have changed it.
