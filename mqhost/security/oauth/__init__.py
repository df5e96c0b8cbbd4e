"""OAuth tokens: checking them, and with `--oauth` issuing them. Its modules are imported on first use."""

from typing import Any

from mqhost.metadata import nodes
from mqhost.metadata.image import MetadataImage

# The token endpoint's port, addresses and public key. It stays after --no-oauth, so that the port does too.
TOKEN_ENDPOINT = "/security/oauth"


def token_endpoint(image: MetadataImage) -> dict[str, Any] | None:
    """The node of the cluster's own token endpoint, if it runs one."""
    return image.nodes.get(TOKEN_ENDPOINT) if has_token_endpoint(image) else None


def has_token_endpoint(image: MetadataImage) -> bool:
    return bool(image.nodes.get(nodes.CLUSTER_CONFIG, {}).get("oauth"))
