"""The key by which FindCoordinator names a share-partition."""

from base64 import urlsafe_b64encode


def coordinator_key(group_id: str, topic_id: bytes, partition: int) -> str:
    """What hashes to a partition of __share_group_state. So one group's state is spread over the brokers."""
    return f"{group_id}:{urlsafe_b64encode(topic_id).decode().rstrip('=')}:{partition}"
