"""Settings and the description of a cluster: plain data, checked before anything starts."""
