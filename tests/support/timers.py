"""Moving a state machine's time by hand."""

from mqhost.coordinator.state_machine import Now


def later(now, time_ms):
    return Now(now.liveness_ms + time_ms, now.kafka_ms + time_ms)


def due_in_ms(machine, now):
    """How long until the next timer of either kind, or None if there is none."""
    deadlines = (machine.liveness_timers.next_deadline_ms(), machine.kafka_timers.next_deadline_ms())
    waits = [
        max(0, due_ms - now_ms) for due_ms, now_ms in zip(deadlines, now, strict=True) if due_ms is not None
    ]
    return min(waits, default=None)
