"""Client quotas: measuring what each client uses, and how long it must wait. Loaded once a quota is set.

Read `rates.py`, then `manager.py`. `server/throttling.py` is the step that applies them to a request.
"""
