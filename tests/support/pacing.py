"""Running paced work (see `mqhost.pacing`) with no event loop."""

from mqhost.pacing import Pacer


class InlinePacer(Pacer):
    """Does in this thread what would go to another."""

    async def in_thread(self, call, *arguments):
        return call(*arguments)


def finish(coroutine):
    try:
        while True:
            coroutine.send(None)
    except StopIteration as end:
        return end.value


def run_paced(function, *arguments, **options):
    """Call a function whose last argument is a pacer, and return its result."""
    return finish(function(*arguments, InlinePacer(), **options))
