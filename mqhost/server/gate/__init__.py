"""The brokers' side of the explorer. It is imported only once a gate is set."""
