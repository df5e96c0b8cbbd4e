"""The drivers' common command line, for the Python clients."""

import signal
import sys
import threading

command = sys.argv[1]
settings = dict(argument.split("=", 1) for argument in sys.argv[2:])
topic = settings.pop("topic")
target = settings.pop("target", None)
group = settings.pop("group", None)

stopping = threading.Event()
signal.signal(signal.SIGTERM, lambda *_: stopping.set())


def input_records():
    for line in sys.stdin.buffer:
        yield line.rstrip().split(b":")


def show(key, value):
    print(f"{key.decode()}:{value.decode()}", flush=True)
