"""Virtual time, and processes that are event loops which can be paused and killed.

Nothing here reads a real clock or starts a thread, so a seed fixes the order of every callback.
"""

import asyncio
import heapq
import math
import random
from collections import deque
from contextlib import suppress
from itertools import count

from mqhost.clock import Clock
from tests.support.memory_files import Crash

_WALL_START_MS = 1_800_000_000_000
_SLOW_TURN_CHANCE = 0.05  # A turn that takes a millisecond lets messages in between two callbacks.
_THREAD_DELAYS_MS = (0, 0, 0, 1, 1, 2, 5, 25)


class Violation(AssertionError):
    """The cluster broke a promise."""


class Callback:
    __slots__ = ("arguments", "function", "process")

    def __init__(self, process, function, arguments):
        self.process = process
        self.function = function
        self.arguments = arguments

    def cancel(self):
        self.function = None


class World:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.now_ms = 0
        self.steps = 0
        self.journal = []
        self.processes = {}  # The living ones.
        self.ready = deque()
        self._timers = []
        self._numbers = count()
        self._violation = None

    @property
    def wall_ms(self):
        return _WALL_START_MS + self.now_ms

    def note(self, text):
        self.journal.append(f"{self.now_ms / 1000:8.3f}  {text}")

    def fail(self, text):
        """End the run after this step. An exception could be caught by the code under test."""
        self._violation = self._violation or text

    def schedule(self, at_ms, process, function, *arguments):
        callback = Callback(process, function, arguments)
        heapq.heappush(self._timers, (at_ms, next(self._numbers), callback))
        return callback

    def run_until(self, condition, within_ms):
        """Say whether the condition came true in time."""
        deadline_ms, ready, timers = self.now_ms + within_ms, self.ready, self._timers
        try:
            while not condition():
                if ready:
                    self.now_ms += self.random.random() < _SLOW_TURN_CHANCE
                else:
                    while timers and timers[0][2].function is None:
                        heapq.heappop(timers)
                    self.now_ms = max(self.now_ms, timers[0][0]) if timers else deadline_ms + 1
                if self.now_ms > deadline_ms:
                    self.now_ms = deadline_ms
                    return False
                while timers and timers[0][0] <= self.now_ms:
                    ready.append(heapq.heappop(timers)[2])
                for _ in range(len(ready)):
                    self._step(ready.popleft())
            return True
        finally:
            asyncio._set_running_loop(None)

    def _step(self, callback):
        process = callback.process
        if callback.function is None or process.is_dead:
            return
        if process.is_paused:
            return process.held.append(callback)
        self.steps += 1
        asyncio._set_running_loop(process)
        try:  # noqa: SIM105 - `suppress` would cost three calls in every step.
            callback.function(*callback.arguments)
        except Crash:
            pass
        if process.is_dead:
            process.bury()
        elif process.after_step:
            process.after_step()
        if self._violation:
            raise Violation(self._violation)

    def close(self):
        for process in list(self.processes):
            process.kill()


class Process(asyncio.AbstractEventLoop):
    def __init__(self, world, name):
        self.world = world
        self.name = name
        self.is_paused = self.is_dead = False
        self.held = []
        self.after_step = None
        self.on_death = []
        self._tasks = {}
        world.processes[self] = None

    def pause(self):
        self.is_paused = True

    def resume(self):
        self.is_paused = False
        self.world.ready.extendleft(reversed(self.held))
        self.held = []

    def kill(self):
        """From within its own step, the rest of that step reaches nobody."""
        if not self.is_dead:
            self.is_dead = True
            if asyncio._get_running_loop() is not self:
                self.bury()

    def bury(self):
        # Left to the collector, `finally` clauses would run at a time that no seed decides.
        running = asyncio._get_running_loop()
        asyncio._set_running_loop(self)
        self.unwind()
        asyncio._set_running_loop(running)
        del self.world.processes[self]
        for listener in self.on_death:
            listener()

    def unwind(self):
        while self._tasks:
            task, _ = self._tasks.popitem()
            task._log_destroy_pending = False
            with suppress(BaseException):
                task.get_coro().close()

    # The event loop

    def time(self):
        return self.world.now_ms / 1000

    def call_soon(self, function, *arguments, context=None):
        callback = Callback(self, function, arguments)
        self.world.ready.append(callback)
        return callback

    def call_later(self, delay, function, *arguments, context=None):
        at_ms = self.world.now_ms + math.ceil(delay * 1000 - 1e-6)
        return self.world.schedule(at_ms, self, function, *arguments)

    def call_at(self, when, function, *arguments, context=None):
        return self.call_later(when - self.time(), function, *arguments)

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coroutine, *, name=None, context=None):
        task = asyncio.Task(coroutine, loop=self)
        self._tasks[task] = None
        task.add_done_callback(self._on_task_done)
        return task

    def run_in_executor(self, executor, function, *arguments):
        """The work happens at one moment, and the loop hears of it at a later one."""
        result = self.create_future()

        def later(action, *values):
            self.call_later(self.world.random.choice(_THREAD_DELAYS_MS) / 1000, action, *values)

        def work():
            try:
                later(finish, result.set_result, function(*arguments))
            except Exception as error:
                later(finish, result.set_exception, error)

        def finish(settle, value):
            if not result.cancelled():
                settle(value)

        later(work)
        return result

    def get_debug(self):
        return False

    def is_running(self):
        return True

    def is_closed(self):
        return False

    def call_exception_handler(self, context):
        """`Tasks` reports at once. What the collector reports, `_on_task_done` finds at a repeatable time."""
        if context["message"] == "A background task failed":
            raise context["exception"]

    def _on_task_done(self, task):
        del self._tasks[task]
        self._raise_if_unnoticed(task, looks_left=20)

    def _raise_if_unnoticed(self, task, looks_left):
        """`gather` takes a task's exception only when the others are done too."""
        if task._log_traceback:
            if not looks_left:
                raise task.exception()
            self.call_later(0.025, self._raise_if_unnoticed, task, looks_left - 1)


class SimulatedClock(Clock):
    def __init__(self, world):
        self._world = world
        super().__init__()

    def _read_ms(self):
        return self._world.now_ms

    def wall_ms(self):
        return self._world.wall_ms

    def until_tick_ms(self, interval_ms):
        """Timers that share no tick meet in more orders."""
        return interval_ms
