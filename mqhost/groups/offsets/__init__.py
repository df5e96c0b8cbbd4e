"""Committed offsets: how far each group has read."""
