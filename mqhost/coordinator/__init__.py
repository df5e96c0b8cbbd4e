"""The runtime that the group and transaction coordinators share."""
