"""Listens to the instruments for as long as it takes to judge each."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from edge.assets.asset import Asset
from edge.basics.loop import Loop
from edge.commissioning.line import Line
from edge.engine.rate import LEAST_SPAN_S, Pace, RateCheck
from edge.engine.vibration import VibrationInput
from edge.sources.base import Source
from edge.sources.subscribed import SLOW_S, SubscribedSource

_BRIEF_S = 5.0  # for a source that is not expected to deliver meanwhile
_TIMING_S, _PROVING_S = 3.0, 8.0  # the least to pass a rate, and to fail it
_MORE_TIMING_S = 1.5 * LEAST_SPAN_S  # for a rate that looks wrong, and is not yet proven so


@dataclass
class SourceCheck:
    """`wait_s` is how long to wait for input; None is as long as the gateway would."""

    asset: Asset
    source: Source
    wait_s: float | None
    unread: str | None = None  # why it is left alone

    @property
    def _patience_s(self) -> float:
        if self.wait_s is not None:
            return self.wait_s
        return _BRIEF_S if self._is_rarely_sent else min(self.source.max_age_s, SLOW_S)

    @property
    def _is_rarely_sent(self) -> bool:
        """A polled source is asked at once, and a run signal must be heard soon after a start."""
        source = self.source
        is_rows = source in self.asset.data_sources and not self._vibrates
        return is_rows and isinstance(source, SubscribedSource) and source.max_age_s > SLOW_S

    @property
    def _vibrates(self) -> bool:
        return bool(self.source.channels)

    @property
    def _rate(self) -> RateCheck | None:
        vibration = self.asset.engine.input
        return vibration.rate if self._vibrates and isinstance(vibration, VibrationInput) else None

    @property
    def _pace(self) -> Pace | None:
        return self._rate.pace(_TIMING_S) if self._rate else None

    @property
    def _wrong_rate(self) -> str | None:
        if self._rate and (pace := self._rate.pace(_PROVING_S)) and pace.is_off and pace.is_proven:
            return self._rate.describe(pace.rate_hz)
        return None

    def is_done(self, waited_s: float, now: float) -> bool:
        source, is_late = self.source, waited_s > self._patience_s
        if self.unread or source.last_at is None:
            return bool(self.unread or (source.problem and waited_s > _BRIEF_S)) or is_late
        if not self._vibrates or not source.fresh(now) or (source.has_ended and is_late):
            return True
        pace = self._pace
        is_timed = not self._rate or source.has_ended or bool(pace and not pace.is_off)
        if self._wrong_rate or (is_timed and self.asset.reporter.diagnosed):
            return True
        return waited_s > self._patience_s + _MORE_TIMING_S

    def line(self) -> Line:
        text, failed = self._judge()
        return Line(f"  {self.source.name}: {text}", failed)

    def _judge(self) -> tuple[str, bool]:
        source, rate, pace = self.source, self._rate, self._pace
        if self.unread:
            return f"not read, since {self.unread}", False
        if source.problem and not (source.has_ended and source.last_at):
            return source.problem, True
        if source.last_at is None:
            silence = f"nothing came in {self._patience_s:g} s"
            if not isinstance(source, SubscribedSource):
                return silence, True
            doubt = "the sender is silent, or the broker's ACL withholds the topic"
            if self._is_rarely_sent:
                return f"NOT VERIFIED: {silence}; {doubt}", False
            return f"{silence}; {doubt}", True
        if wrong_rate := self._wrong_rate:
            return wrong_rate, True
        if self._vibrates and not self.asset.reporter.diagnosed:
            return "samples came, but too few between gaps to fill a window", True
        if pace and not pace.is_off:
            return f"delivers, at {pace.rate_hz:.0f} Hz", False
        return "delivers" + ", too briefly or unevenly to measure its rate" * bool(rate), False


def listen(checks: Sequence[SourceCheck], loop: Loop) -> None:
    began, assets = time.monotonic(), {check.asset for check in checks}

    def tick(now: float) -> None:
        for asset in assets:
            asset.engine.tick(now)
        if all(check.is_done(now - began, now) for check in checks):
            loop.stop()

    loop.run(tick)
