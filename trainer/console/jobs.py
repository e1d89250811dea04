"""Long work, one piece at a time, with its progress kept for the page."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from edge.errors import ValvewatchError
from trainer.worker import CancelledError, run_in_child

log = logging.getLogger(__name__)

Outcome = Literal["running", "done", "failed", "cancelled"]
_KEPT_LINES = 200
_NEWS_S = 30.0  # after which a result such as "runs model X" may no longer be true


@dataclass(frozen=True)
class JobView:
    number: int
    title: str
    outcome: Outcome
    elapsed_s: float
    lines: list[str]
    result: str
    is_shown: bool


class Job:
    def __init__(self, number: int, title: str, work: Callable[["Job"], str]) -> None:
        self.number, self.title = number, title
        self.cancelled = threading.Event()
        self.is_dismissed = False
        self._lines: deque[str] = deque(maxlen=_KEPT_LINES)
        self._began = time.monotonic()
        self._end: tuple[Outcome, str, float] | None = None
        self.thread = threading.Thread(target=self._run, args=[work], name="job", daemon=True)

    def view(self) -> JobView:
        outcome, result, at = self._end or ("running", "", time.monotonic())
        lines = list(self._lines.copy())
        is_news = outcome == "failed" or time.monotonic() - at < _NEWS_S
        is_shown = is_news and not self.is_dismissed
        return JobView(self.number, self.title, outcome, at - self._began, lines, result, is_shown)

    def say(self, line: str, replace: bool = False) -> None:
        """Show a line, in place of the last if `replace`. A cancelled job ends here."""
        if self.cancelled.is_set():
            raise CancelledError
        if replace and self._lines:
            self._lines[-1] = line
        else:
            self._lines.append(line)

    def run_child(self, call: Callable[[], object]) -> None:
        run_in_child(call, self._lines.append, self.cancelled)

    def _run(self, work: Callable[["Job"], str]) -> None:
        outcome: Outcome
        try:
            outcome, result = "done", work(self)
        except CancelledError:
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

    def dismiss(self) -> None:
        """Stop showing how the last job ended."""
        if (job := self._job) and job.view().outcome != "running":
            job.is_dismissed = True

    def close(self) -> None:
        self.cancel()
        if self._job:
            self._job.thread.join(5.0)
