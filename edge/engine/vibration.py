"""Vibration as an engine's input. Rows beside it serve its limits, and tell its speed."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

from edge.basics.names import fold
from edge.domain.channels import Channel, unit_factor
from edge.domain.decision import NO_CLASS, Quality, Verdict
from edge.domain.evidence import MEASURES, ChannelEvidence, Quantity
from edge.domain.observations import FASTEST_RPM, Delivery, Gap, Row, Samples
from edge.domain.summaries import Tracked
from edge.engine.assessment import Assessment, Motion, Reading
from edge.engine.duty import RunCommand
from edge.engine.feeds import Feed, newest_values
from edge.engine.frozen import LoopingBuffer
from edge.engine.inputs import Input, blind_limit, column_reading
from edge.engine.motion import MotionGauge
from edge.engine.rate import LEAST_SPAN_S, RateCheck
from edge.engine.recorder import Recorder
from edge.engine.runners import Role
from edge.engine.summaries import levels_of
from edge.errors import ValvewatchError
from edge.models.protocol import Model
from edge.pump.model import VibrationModel
from edge.pump.stream import VibrationStream, Window
from edge.sources.base import SignalSettings

_LONGEST_WAIT_S = 5.0  # a longer one between blocks is a pause, not time spent filling a window
_LOOPING = "the same samples keep coming, as from a looping buffer"
_NO_WINDOW = "samples keep coming but fill no window; the source is too slow or has too many gaps"


class VibrationInput(Input[VibrationModel, VibrationStream]):
    def __post_init__(self) -> None:
        super().__post_init__()
        config, feeds, saved_state = self.config, self.feeds, self.saved_state
        self.signal = next(feed for feed in feeds if isinstance(feed.settings, SignalSettings))
        self._rows = [feed for feed in feeds if feed is not self.signal]
        settings = cast(SignalSettings, self.signal.settings)
        self.rate_hz, self.channels = settings.rate, settings.signal_channels
        self._measured = {
            name: self._measurable(name) for name in config.limits if name in MEASURES
        }
        self._column_limits = [name for name in config.limits if name not in MEASURES]
        if self._column_limits and not self._rows:
            choices = ", ".join(MEASURES)
            raise ValvewatchError(f"limits.{self._column_limits[0]}: choose among {choices}")
        self._check_speed_column()
        self._gauge = MotionGauge(config.running.still_below if config.running else None)
        loop: list[int] = saved_state.load("loop", json.loads, [])
        self._loop = None if settings.repeats else LoopingBuffer(loop)
        wrong_hz: float | None = saved_state.load("wrong_rate", json.loads, None)
        self.rate = RateCheck(self.rate_hz, wrong_hz) if settings.real_time else None
        self._filling_s = self._unjudged_s = 0.0  # spent since the last window, and assessment
        self._shadow: Verdict | None = None
        self._speed_rpm: float | None = None
        self._quantities: dict[Quantity, None] = {}
        self._window_start = 0
        self._window_at = -math.inf
        self.recorder = Recorder(
            round(config.captures.before * self.rate_hz),
            round(config.captures.after * self.rate_hz),
            lambda: {"asset": config.name, "rate_hz": self.rate_hz, "channels": self.channels},
            self.store,
            self.clock,
        )
        self.use("live", None)

    def check(self, model: Model, strict: bool = True) -> None:
        if not isinstance(model, VibrationModel):
            kind = model.bundle.manifest.kind
            raise ValvewatchError(f"it is a {kind} model, and {self.config.name} reads vibration")
        self._stream(model, None)

    def use(self, role: Role, model: Model | None) -> None:
        assert model is None or isinstance(model, VibrationModel)
        self.runners.use(role, model, lambda running: self._stream(model, running))
        if role == "shadow":
            self._shadow = None

    def take(self, feed: Feed, delivery: Delivery, command: RunCommand) -> Iterator[Assessment]:
        if isinstance(delivery, Samples):
            yield from self._windows(delivery, command)
        elif isinstance(delivery, Gap) and feed is self.signal:
            self.interrupt()
            if self.rate and not delivery.presumed:
                self.rate.gap()
        elif isinstance(delivery, Row) and delivery.at and (found := self.review(delivery.at)):
            yield found

    def review(self, now: float) -> Assessment | None:
        """With no vibration, the limits on columns are still watched."""
        if not self.is_starved(now):
            return None
        return Assessment(Verdict((), Quality.STALE), now, self._column_readings(now))

    def is_starved(self, now: float) -> bool:
        return not self.signal.delivers(now)

    def interrupt(self) -> None:
        self.recorder.gap()
        self.signal.dropped["part_of_a_window"] += self.recorder.position - self._window_start
        self._window_start = self.recorder.position
        for runner in self.runners.by_role.values():
            runner.stream.reset()

    def _measured_values(self, verdict: Verdict) -> tuple[tuple[Quantity, ...], Sequence[float]]:
        found = dict(verdict.evidence.quantities())
        self._quantities |= dict.fromkeys(found)  # so that a broken window changes no layout
        return tuple(self._quantities), [found.get(own, math.nan) for own in self._quantities]

    def _describe(self, quantity: Quantity) -> Tracked:
        limits = [own for name, own in self.config.limits.items() if name == quantity.measure]
        unit = MEASURES[quantity.measure].unit
        return Tracked(**quantity._asdict(), unit=unit, levels=levels_of(limits))

    def _measurable(self, name: str) -> list[int]:
        """The channels that a limit on a measure watches."""
        if "speed" in MEASURES[name].needs and self.config.speed_rpm is None:
            raise ValvewatchError(f"limits.{name} needs the asset's speed_rpm")
        units = ("m/s2",) if name == "acceleration_m_s2" else ("m/s2", "m/s")
        rows = [
            row
            for row, channel in enumerate(self.channels)
            if "unit" not in MEASURES[name].needs
            or any(unit_factor(channel.unit, unit) for unit in units)
        ]
        if not rows:
            raise ValvewatchError(
                f'limits.{name} needs units: give each channel a scale and a unit such as "g"'
            )
        return rows

    def _check_speed_column(self) -> None:
        """Some sources do not tell their columns before they deliver."""
        if not isinstance(name := self.config.speed_rpm, str):
            return
        known = [[fold(own) for own in feed.settings.column_names] for feed in self._rows]
        if all(own and fold(name) not in own for own in known):
            raise ValvewatchError(
                f"speed_rpm: no source of {self.config.name} has a column {name!r}; add a source "
                "of rows that does, or give a number"
            )

    def _stated_rpm(self, at: float) -> float | None:
        """None unless it is current. A drive may give a direction by the sign."""
        if not isinstance(stated := self.config.speed_rpm, str):
            return stated
        reading = column_reading(stated, newest_values(self._rows, at), self._rows)
        speed_rpm = abs(reading.highest)
        return speed_rpm if reading.whole and speed_rpm <= FASTEST_RPM else None

    def _stream(
        self, model: VibrationModel | None, running: VibrationStream | None
    ) -> VibrationStream:
        if running is None:
            is_live = isinstance(self.config.speed_rpm, str)
            return VibrationStream(model, self.rate_hz, self.channels, speed_varies=is_live)
        running.swap(model)
        return running

    def _rewire(self, channels: tuple[Channel, ...]) -> None:
        """A device tells its range once it is open."""
        self.interrupt()
        self.channels = channels
        for runner in self.runners.by_role.values():
            runner.stream = self._stream(runner.model, None)

    def _windows(self, samples: Samples, command: RunCommand) -> Iterator[Assessment]:
        if samples.channels and samples.channels is not self.channels:
            self._rewire(samples.channels)
        self._time(samples)
        self.signal.at, start = samples.at, self.recorder.position
        self.recorder.add(samples.values, samples.at)
        self._speed_rpm = samples.speed_rpm or self._stated_rpm(samples.at)
        for runner in self.runners.by_role.values():
            runner.stream.speed_rpm = self._speed_rpm
        block = samples.values, samples.at, samples.is_snapshot
        shadows = self.runners.run("shadow", lambda stream: stream.feed(*block)) or []
        windows = self.runners.run("live", lambda stream: stream.feed(*block))
        if windows is None:
            self.interrupt()
        for window in windows or ():
            while shadows and shadows[0].end <= window.end:
                self._shadow = shadows.pop(0).verdict
            self._window_at = max(window.at, self._window_at)
            span, self._window_start = (self._window_start, start + window.end), start + window.end
            self._filling_s = self._unjudged_s = 0.0
            yield self._assess(window, self._window_at, span, command, samples.sparseness)
        if shadows:
            self._shadow = shadows[-1].verdict
        if overdue := self._assess_overdue(samples.at):
            yield overdue

    @property
    def _wrong_rate(self) -> str | None:
        return self.rate.defect if self.rate else None

    def _time(self, samples: Samples) -> None:
        waited_s = min(max(samples.at - (self.signal.at or samples.at), 0.0), _LONGEST_WAIT_S)
        self._filling_s += waited_s
        self._unjudged_s += waited_s
        if rate := self.rate:
            was_right = rate.wrong_hz is None
            rate.take(len(samples.values), samples.at)
            if was_right != (rate.wrong_hz is None):
                self.saved_state.save("wrong_rate", json.dumps(rate.wrong_hz))

    def _assess_overdue(self, at: float) -> Assessment | None:
        """A source that is too slow or too broken to fill windows must alarm without them."""
        window_s = self.runners.by_role["live"].stream.window_s
        is_hopeless = self._filling_s >= max(LEAST_SPAN_S, 3 * window_s)
        defect = self._wrong_rate or (_NO_WINDOW if is_hopeless else None)
        if not defect or self._unjudged_s <= 2 * window_s:
            return None
        interval_s, self._unjudged_s = min(self._unjudged_s, _LONGEST_WAIT_S), 0.0
        verdict, readings = Verdict((), Quality.SENSOR_FAULT), self._column_readings(at)
        return Assessment(verdict, at, readings, defect, interval_s=interval_s, stands=False)

    def _assess(
        self,
        window: Window,
        at: float,
        span: tuple[int, int],
        command: RunCommand,
        sparseness: float,
    ) -> Assessment:
        verdict, has_model = window.verdict, self.runners.model("live") is not None
        resting = command in (RunCommand.OFF, RunCommand.SETTLING)
        motion = self._gauge.read(window, has_model, may_run=not resting)
        if (wrong_rate := self._wrong_rate) and motion is Motion.STILL:
            motion = Motion.UNKNOWN  # its vibration may only have left the band
        if motion is Motion.STILL and command is RunCommand.ON and verdict.quality is Quality.GOOD:
            verdict = replace(verdict, quality=Quality.STOPPED)  # no model was there to say so
        looping = self._is_looping(window, at, exempt=resting or motion is Motion.STILL)
        watched = {row for rows in self._measured.values() for row in rows}
        doubt = wrong_rate or (_LOOPING if looping else None)
        readings = {
            name: _reading(name, window, rows, bool(doubt)) for name, rows in self._measured.items()
        }
        defect = None
        if verdict.quality is Quality.SENSOR_FAULT or not all(window.measures[r] for r in watched):
            defect = self._broken_channels(window)
        if doubt:
            defect = wrong_rate or defect or doubt
            predicted = verdict.predicted if verdict.predicted > 0 else NO_CLASS
            verdict = replace(verdict, quality=Quality.SENSOR_FAULT, predicted=predicted)
        if wrong_rate:  # a subscriber's trend must not take up wrong numbers
            channels = tuple(
                ChannelEvidence(name=c.name, defect="wrong rate") for c in self.channels
            )
            verdict = verdict.with_evidence(channels=channels)
        if self._column_limits:
            readings |= (columns := self._column_readings(at))
            if not defect and all(feed.delivers(at) for feed in self._rows):
                defect = blind_limit(columns)
        defect = defect or (None if motion is Motion.STILL else self._missing_speed(at))
        length_s = window.samples.shape[1] / self.rate_hz
        return Assessment(
            verdict,
            at,
            readings,
            defect,
            motion,
            self._shadow,
            length_s,
            False,
            span,
            sparseness=sparseness,
        )

    def _missing_speed(self, at: float) -> str | None:
        """A source that is stale has its own alarm."""
        if self.config.speed_rpm is None or self._speed_rpm is not None:
            return None
        is_current = all(feed.is_current(at) for feed in self._rows)
        return f"no value for the speed, {self.config.speed_rpm}" if is_current else None

    def _is_looping(self, window: Window, at: float, exempt: bool) -> bool:
        if (loop := self._loop) is None:
            return False
        was_looping = loop.is_looping
        if exempt:
            loop.forget()
        elif sound := [row for row, own in enumerate(window.measures) if own]:
            loop.take(window.samples[sound[0]], at)
        if loop.is_looping != was_looping:
            self.saved_state.save("loop", json.dumps(loop.loop))
        return loop.is_looping

    def _broken_channels(self, window: Window) -> str:
        broken = [
            f"{channel.name or f'channel {row}'} is {defect or 'broken'}"
            for row, (channel, defect) in enumerate(zip(self.channels, window.defects, strict=True))
            if not window.measures[row]
        ]
        return ", ".join(broken[:4]) or "the model cannot read the input"

    def _column_readings(self, at: float) -> dict[str, Reading]:
        values = newest_values(self._rows, at)
        return {name: column_reading(name, values, self._rows) for name in self._column_limits}


def _reading(name: str, window: Window, rows: Sequence[int], doubted: bool) -> Reading:
    """A clipped channel's level is a lower bound, so it counts towards the highest only."""
    floors = [window.floors[row][name] for row in rows if name in window.floors[row]]
    exact = [window.measures[row][name] for row in rows if name in window.measures[row]]
    whole = len(exact) == len(rows) and not doubted
    return Reading(max(floors, default=math.nan), min(exact, default=math.nan), whole)
