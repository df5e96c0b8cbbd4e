"""Consumer groups (KIP-848): the coordinator assigns, and each member moves at its own pace."""
