"""Keeps the last raw input, and turns it into a capture when something happens."""

import math
import secrets
from collections import deque
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from edge.basics.clock import Clock
from edge.domain.capture import Capture, CaptureInfo, Judged, Judgement, Reason
from edge.domain.messages import Diagnosis
from edge.engine.assessment import Motion
from edge.engine.spans import at_one_speed, choose_span

_RANK: Mapping[Reason, int] = {"schedule": 0, "request": 1, "unfamiliar": 2, "alarm": 3}


class RecordedVerdict(NamedTuple):
    """What the engine made of one row or window. Few become a `Judgement`, which costs more."""

    start: int
    stop: int
    judged: Judged
    diagnosis: Diagnosis
    deviation: float
    motion: Motion
    conditions: Collection[str]

    def judgement(self, first: int) -> Judgement:
        return Judgement(
            state=self.diagnosis.state,
            predicted=self.diagnosis.predicted,
            quality=self.diagnosis.quality,
            start=max(self.start - first, 0),
            stop=self.stop - first,
            judged=self.judged,
            deviation=self.deviation if math.isfinite(self.deviation) else None,
            speed_rpm=self.diagnosis.evidence.speed_rpm,
            motion=self.motion.value,
            conditions=tuple(sorted(self.conditions)),
        )


@dataclass(slots=True)
class _Open:
    id: str
    reason: Reason
    episode: str | None
    subject: object  # the episode and the verdict when it was asked for
    trigger: int  # the index of the newest outcome then
    ends: int
    alarms: set[str] = field(default_factory=set)


class Recorder:
    """Positions count samples, or rows, from the gateway's start."""

    def __init__(
        self,
        before: int,
        after: int,
        describe: Callable[[], dict[str, Any]],
        store: Callable[[Capture], None],
        clock: Clock,
    ) -> None:
        self._before, self._after = before, after
        self._describe, self._store, self._clock = describe, store, clock
        self._blocks: deque[Any] = deque()  # each a sample array or a list of one row
        self._outcomes: deque[RecordedVerdict] = deque()
        self._first = self.position = 0
        self._last_at = 0.0
        self._broken = False
        self._open: _Open | None = None

    @property
    def is_full(self) -> bool:
        return self.position - self._first >= self._before

    def add(self, block: Any, at: float) -> None:
        if self._broken:  # the old stretch was kept until now, for an alarm about its end
            self._blocks.clear()
            self._first, self._broken = self.position, False
        while (
            self._blocks
            and not self._open
            and self.position - self._first - len(self._blocks[0]) >= self._before
        ):
            self._first += len(self._blocks.popleft())
        while self._outcomes and self._outcomes[0].stop <= self._first:
            self._outcomes.popleft()
        self._blocks.append(block)
        self.position += len(block)
        self._last_at = at

    def note(self, outcome: RecordedVerdict) -> None:
        self._outcomes.append(outcome)

    def trigger(
        self, reason: Reason, episode: str | None, alarms: Collection[str] = ()
    ) -> str | None:
        """Start a capture or raise the open one's rank, and return its id; None with no data."""
        if not self._blocks:
            return None
        last = self._outcomes[-1] if self._outcomes else None
        subject = (episode, last and (last.judged, last.diagnosis.state))
        open_ = self._open
        if open_ and open_.reason == reason == "alarm" and open_.subject != subject:
            self._finish(self.position)  # one span cannot show both
            open_ = None
        if open_ is None or _RANK[reason] > _RANK[open_.reason]:
            id_ = open_.id if open_ else secrets.token_hex(6)
            trigger, ends = len(self._outcomes) - 1, self.position + self._after
            open_ = self._open = _Open(id_, reason, episode, subject, trigger, ends)
        open_.alarms.update(alarms)
        if self._broken:
            self._finish(self.position)
        return open_.id

    def finish_if_due(self) -> None:
        """It ends with a window, so that all of it has been judged."""
        if self._open and self._outcomes and self._outcomes[-1].stop >= self._open.ends:
            self._finish(self._outcomes[-1].stop)

    def gap(self) -> None:
        self._finish(self.position)
        self._broken = True

    def _finish(self, stop: int) -> None:
        if not (done := self._open):
            return
        self._open, count = None, stop - self._first
        verdicts = [outcome.judgement(self._first) for outcome in self._outcomes]
        judged: Judged
        span, judged, diagnosis, speed_rpm = (0, count), "unjudged", None, None
        if verdicts:
            chosen = choose_span(verdicts, done.trigger, done.reason)
            chosen, speed_rpm = at_one_speed(verdicts, chosen)
            shown = self._outcomes[min(max(done.trigger, chosen[0]), chosen[-1])]
            span = (verdicts[chosen[0]].start, verdicts[chosen[-1]].stop)
            judged, diagnosis = shown.judged, shown.diagnosis
        info = CaptureInfo(
            id=done.id,
            reason=done.reason,
            # An alarm outlasts its fault, so other input than abnormal is no part of its event.
            event=done.episode if done.episode and judged == "abnormal" else done.id,
            time=self._clock.text(self._last_at),
            span=span,
            judged=judged,
            alarms=tuple(sorted(done.alarms)),
            speed_rpm=speed_rpm,
            diagnosis=diagnosis,
            **self._describe(),
        )
        if info.rate_hz:
            samples = np.concatenate(self._blocks)[:count]
            self._store(Capture(info, samples=samples, verdicts=verdicts))
        else:
            self._store(Capture(info, rows=[row for (row,) in self._blocks], verdicts=verdicts))
