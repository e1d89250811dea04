"""An asset that is diagnosed from vibration. Rows beside it serve its limits."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from edge.assets.asset import Asset
from edge.assets.recorder import Recorder
from edge.assets.reporter import Outlet
from edge.assets.values import number
from edge.channels import unit_factor
from edge.config import AssetConfig
from edge.decision import Quality
from edge.errors import ValvewatchError
from edge.field.capture import Capture
from edge.pump.stream import VibrationStream, Window
from edge.sources.base import Delivery, Gap, Samples, SignalSettings, Source

if TYPE_CHECKING:
    from edge.pump.model import PumpModel

_NEED_SPEED = ("amplitude_1x_mm_s", "amplitude_2x_mm_s")
_NEED_UNITS = ("velocity_mm_s", "acceleration_m_s2", *_NEED_SPEED)
MEASURES = ("rms", "crest_factor", "kurtosis", *_NEED_UNITS)


class PumpAsset(Asset):
    def __init__(
        self, config: AssetConfig, outlet: Outlet, store: Callable[[Capture], None], now: float
    ) -> None:
        super().__init__(config, outlet, store, now)
        self.signal = next(source for source in self.data_sources if source not in self.held)
        self.rate_hz = next(s.rate for s in config.source if isinstance(s, SignalSettings))
        self._channels = self.signal.channels
        self._measured = [self._measurable(name) for name in config.limits]
        self._window_start = 0
        self._window_at = -math.inf
        before, after = config.captures.before, config.captures.after
        self.recorder = Recorder(
            round(before * self.rate_hz), round(after * self.rate_hz), self._describe, store
        )
        self.use("live", None)

    def _measurable(self, name: str) -> list[int] | None:
        """The channels that a limit watches, or None if it is on a column."""
        if name not in MEASURES:
            if self.held:
                return None
            raise ValvewatchError(f"limits.{name}: choose among {', '.join(MEASURES)}")
        if name in _NEED_SPEED and self.config.speed_rpm is None:
            raise ValvewatchError(f"limits.{name} needs the asset's speed_rpm")
        units = ("m/s2",) if name == "acceleration_m_s2" else ("m/s2", "m/s")
        rows = [
            row
            for row, channel in enumerate(self._channels)
            if name not in _NEED_UNITS or any(unit_factor(channel.unit, unit) for unit in units)
        ]
        if not rows:
            raise ValvewatchError(
                f'limits.{name} needs units: give each channel a scale and a unit such as "g"'
            )
        return rows

    def _describe(self) -> dict[str, Any]:
        return {"asset": self.name, "rate_hz": self.rate_hz, "channels": self._channels}

    def check_input(self, model: "PumpModel", strict: bool) -> None:
        self.stream_for(model, None)

    def stream_for(
        self, model: "PumpModel | None", running: VibrationStream | None
    ) -> VibrationStream:
        if running is None:
            return VibrationStream(model, self.rate_hz, self._channels, self.config.speed_rpm)
        running.swap(model)
        return running

    def is_starved(self, now: float) -> bool:
        return not self.signal.fresh(now)

    def interrupt(self) -> None:
        super().interrupt()
        self.signal.drop("part_of_a_window", self.recorder.position - self._window_start)
        self._window_start = self.recorder.position
        for runner in self.runners.values():
            runner.stream.reset()

    def process(self, source: Source, delivery: Delivery, now: float) -> None:
        if isinstance(delivery, Samples):
            self._feed(delivery)
        elif isinstance(delivery, Gap) and source is self.signal:
            self.interrupt()

    def _feed(self, samples: Samples) -> None:
        if self.signal.channels is not self._channels:  # a device tells its range once it is open
            self.interrupt()
            self._channels = self.signal.channels
            for runner in self.runners.values():
                runner.stream = self.stream_for(runner.stream.model, None)
        self.signal.last_at = samples.at
        start = self.recorder.position
        self.recorder.add(samples.values, samples.at)
        shadow = self.runners.get("shadow")
        shadows: list[Window] = (self.run("shadow", "feed", samples.values) or []) if shadow else []
        windows: list[Window] | None = self.run("live", "feed", samples.values)
        if windows is None:
            self.interrupt()
        for window in windows or ():
            while shadow and shadows and shadows[0].end <= window.end:
                shadow.verdict = shadows.pop(0).verdict
            at = samples.at - (len(samples.values) - window.end) / self.rate_hz
            self._window_at = max(at, self._window_at)
            self._judge(window, self._window_at, start + window.end)
        if shadow and shadows:
            shadow.verdict = shadows[-1].verdict

    def _judge(self, window: Window, at: float, stop: int) -> None:
        verdict = window.verdict
        may_stand = self.duty and self.duty.commanded(at) and not self.duty.settling(at)
        no_model_tells = self.model is None and verdict.quality is Quality.GOOD
        if self.duty and may_stand and no_model_tells and self.duty.is_still(window.measures):
            verdict = replace(verdict, quality=Quality.STOPPED)
        values = self.values(at) if self.held else {}
        readings, blind = {}, []
        for name, rows in zip(self.config.limits, self._measured, strict=True):
            if rows:
                readings[name] = [window.measures[row].get(name, math.nan) for row in rows]
                blind += [name] * (not all(window.measures[row] for row in rows))
            elif values:
                readings[name] = [number(values, name)]
                blind += [name] * math.isnan(readings[name][0])
        self.observe(verdict, readings, blind, at, (self._window_start, stop))
        self._window_start = stop
        self.advance(self.runners["live"].stream.window_s, at)
