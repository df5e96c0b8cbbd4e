"""Classic groups: all members rejoin at once, and their leader assigns. Start with `rebalance.py`."""
