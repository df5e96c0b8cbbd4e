"""Replicas: who leads, who is in sync, what is committed, and the links that copy records."""
