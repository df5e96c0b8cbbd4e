"""Consumer groups (KIP-848). Start with `../modern/group.py`, then `reconcile.py`."""
