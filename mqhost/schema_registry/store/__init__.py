"""The registry's state, and the `_schemas` topic that it is replayed from."""
