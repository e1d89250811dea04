"""Long work, one piece at a time, with its progress kept for the page."""

import logging
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from edge.errors import ValvewatchError

log = logging.getLogger(__name__)

Outcome = Literal["running", "done", "failed", "cancelled"]
_KEPT_LINES = 200


@dataclass(frozen=True)
class JobView:
    number: int
    title: str
    outcome: Outcome
    elapsed_s: float
    lines: list[str]
    result: str


class _CancelledError(Exception):
    pass


class Job:
    def __init__(self, number: int, title: str, work: Callable[["Job"], str]) -> None:
        self.number, self.title = number, title
        self.cancelled = threading.Event()
        self._lines: deque[str] = deque(maxlen=_KEPT_LINES)
        self._began = time.monotonic()
        self._end: tuple[Outcome, str, float] | None = None
        self.thread = threading.Thread(target=self._run, args=[work], name="job", daemon=True)

    def view(self) -> JobView:
        outcome, result, at = self._end or ("running", "", time.monotonic())
        lines = list(self._lines.copy())
        return JobView(self.number, self.title, outcome, at - self._began, lines, result)

    def say(self, line: str, replace: bool = False) -> None:
        """Show a line, in place of the last if `replace`. A cancelled job ends here."""
        if self.cancelled.is_set():
            raise _CancelledError
        if replace and self._lines:
            self._lines[-1] = line
        else:
            self._lines.append(line)

    def run_child(self, *arguments: object, stdin: bytes = b"") -> None:
        """Run a command of `trainer.console.worker`, and show what it prints."""
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            # A file and not a pipe, which the child's own workers could hold open.
            output = Path(scratch, "output")
            command = [sys.executable, "-P", "-u", "-m", "trainer.console.worker", *arguments]
            env = os.environ | {"TMPDIR": scratch, "PYTHONIOENCODING": "utf-8"}
            with (
                output.open("wb") as sink,
                output.open("rb") as source,
                subprocess.Popen(
                    list(map(str, command)),
                    stdin=subprocess.PIPE,
                    stdout=sink,
                    stderr=sink,
                    env=env,
                ) as child,
            ):
                assert child.stdin
                child.stdin.write(stdin)
                child.stdin.close()
                rest, ended = b"", False
                while not ended:
                    if self.cancelled.wait(0.1):
                        child.kill()
                        raise _CancelledError
                    ended = child.poll() is not None
                    *lines, rest = (rest + source.read() + b"\n" * ended).split(b"\n")
                    self._lines.extend(
                        line.decode(errors="replace").rstrip() for line in lines if line.strip()
                    )
        if child.returncode:
            errors = [line for line in self._lines if line.startswith("Error: ")]
            cause = errors[-1] if errors else f"it ended with code {child.returncode}"
            raise ValvewatchError(cause.removeprefix("Error: "))

    def _run(self, work: Callable[["Job"], str]) -> None:
        outcome: Outcome
        try:
            outcome, result = "done", work(self)
        except _CancelledError:
            outcome, result = "cancelled", ""
        except (ValvewatchError, OSError) as error:
            outcome, result = "failed", str(error)
        except Exception as error:  # the page must learn of it, or it would wait for ever
            log.exception("%s failed", self.title)
            outcome, result = "failed", repr(error)
        self._end = (outcome, result, time.monotonic())


class Jobs:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._job: Job | None = None

    def view(self) -> JobView | None:
        """The running job, or else the last."""
        return self._job.view() if self._job else None

    def start(self, title: str, work: Callable[[Job], str]) -> None:
        """`work` returns a line about what it has done."""
        with self._lock:
            last = self.view()
            if last and last.outcome == "running":
                raise ValvewatchError(f"wait for '{last.title}' to end, or cancel it")
            self._job = Job(last.number + 1 if last else 1, title, work)
            self._job.thread.start()

    def cancel(self) -> None:
        if self._job:
            self._job.cancelled.set()

    def close(self) -> None:
        self.cancel()
        if self._job:
            self._job.thread.join(5.0)
