"""Settings and the description of a cluster: plain data, checked before anything starts."""

MAX_BROKERS = 32  # Each is a process, with a link to every other.
