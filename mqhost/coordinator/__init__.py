"""What the group and transaction coordinators share. Start with `state_machine.py`."""
