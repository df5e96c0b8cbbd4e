"""Running the steps of `mqhost.pacing` with no event loop."""


def run_steps(steps):
    """Run steps to their end in this thread, and return their result."""
    try:
        step = next(steps)
        while True:
            try:
                result = step() if callable(step) else None
            except Exception as error:
                step = steps.throw(error)
            else:
                step = steps.send(result)
    except StopIteration as end:
        return end.value
