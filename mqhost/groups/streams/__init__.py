"""Streams groups (KIP-1071): the coordinator knows an app's topology, and hands out its tasks."""
