"""What faults do to requests. `server/request_faults.py` is the step that applies them."""
