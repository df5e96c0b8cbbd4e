"""Consumer groups (KIP-848). Start with `groups/modern/group.py`, then `reconcile.py`."""
