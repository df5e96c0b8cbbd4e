"""Handling signals for a while."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def handling(numbers: tuple[signal.Signals, ...], handler: "signal._HANDLER") -> Iterator[None]:
    """Signals that are ignored, as under nohup, stay so, and a child process inherits that."""
    earlier = {n: signal.signal(n, handler) for n in numbers if signal.getsignal(n) != signal.SIG_IGN}
    try:
        yield
    finally:
        for number, before in earlier.items():
            signal.signal(number, before)
