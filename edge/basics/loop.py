"""The one thread that owns models, alarms and timers."""

import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")
TICK_S = 0.1


class Loop:
    """It belongs to the thread that made it."""

    def __init__(self) -> None:
        self._jobs: queue.Queue[Callable[[], object]] = queue.Queue()
        self._owner = threading.get_ident()
        self._stopping = False
        self.idle = threading.Event()  # for other threads to do their work in the pauses
        self.idle.set()

    def post(self, job: Callable[[], object]) -> None:
        self._jobs.put(job)

    def call(self, job: Callable[[], T]) -> T:
        """Run `job` between two others, and wait for its result."""
        if threading.get_ident() == self._owner:
            return job()
        result: Future[T] = Future()

        def run() -> None:
            try:
                result.set_result(job())
            except Exception as error:
                result.set_exception(error)

        self.post(run)
        return result.result()

    def stop(self) -> None:
        """Safe in a signal handler."""
        self._stopping = True

    def run(self, tick: Callable[[float], None]) -> None:
        due = 0.0
        while not self._stopping:
            if (now := time.monotonic()) >= due:
                tick(now)
                due = now + TICK_S
            if self._jobs.empty():
                self.idle.set()
            try:
                job = self._jobs.get(timeout=due - now)
            except queue.Empty:
                continue
            self.idle.clear()
            job()
        self.idle.set()

    def drain(self) -> None:
        while not self._jobs.empty():
            self._jobs.get()()
