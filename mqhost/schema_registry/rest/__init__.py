"""Confluent's REST API. `routes.py` lists it."""
