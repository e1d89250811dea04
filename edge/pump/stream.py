"""Cuts a source's samples into windows, and judges and measures each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edge.basics.arrays import Floats
from edge.domain.channels import Channel
from edge.domain.decision import Quality, Verdict
from edge.domain.evidence import ChannelEvidence
from edge.domain.observations import Observation, OperatingPoint
from edge.errors import ValvewatchError
from edge.machinery.findings import Sign
from edge.machinery.watch import STEP_DB, Watch
from edge.pump.findings import risen_db, with_signs
from edge.pump.health import IMPACT_KURTOSIS, Defect, find_defects, has_impacts
from edge.pump.measures import Meter, centre, velocity_band_hz, zone
from edge.pump.model import STOPPED_SHARE, VibrationModel, quieter_at
from edge.pump.speed import SpeedTracker
from edge.pump.wiring import match_channels, require_rate, unit_gains

PAPER_WINDOW_S = 1.19
LOWEST_RATE_HZ = 50.0


@dataclass(frozen=True, slots=True)
class Window:
    verdict: Verdict
    measures: tuple[dict[str, float], ...]  # for each channel of the source; empty if it is broken
    floors: tuple[dict[str, float], ...]  # those, and a clipped channel's, which are lower bounds
    defects: tuple[Defect | None, ...]
    level: float  # the loudest channel's RMS over its least in training; NaN if that is not known
    impacts: bool
    samples: Floats  # (channels, n)
    end: int  # samples of the block that had been consumed when the window closed
    at: float
    point: OperatingPoint


class VibrationStream:
    """One source's path from samples to verdicts, for the gateway and `predict` alike.

    Samples wait at the source's rate and in its units, so a change of model loses none.
    With no stated speed the machine's nominal one is taken, unless the `speed_varies`.
    """

    def __init__(
        self,
        model: VibrationModel | None,
        rate_hz: float,
        channels: Sequence[Channel],
        speed_rpm: float | None = None,
        speed_varies: bool = False,
    ):
        if not LOWEST_RATE_HZ <= rate_hz < math.inf:
            raise ValvewatchError(
                f"a rate of {rate_hz:g} Hz is no vibration signal; give the samples per second, "
                f"at least {LOWEST_RATE_HZ:g}"
            )
        self.rate_hz = rate_hz
        self.channels = tuple(channels)
        self._full_scales = [channel.full_scale for channel in channels]
        self.speed_rpm = speed_rpm  # as stated, for the windows to come
        self._speed_varies = speed_varies
        self._speed = SpeedTracker(rate_hz)
        self._meter = Meter(rate_hz, channels)
        self._second = math.ceil(rate_hz)
        self.model: VibrationModel | None = None
        self._watch: Watch | None = None
        self.swap(model)
        self.reset()

    @property
    def window_s(self) -> float:
        return self._length / self.rate_hz

    @property
    def _stated_rpm(self) -> float | None:
        if self.speed_rpm is None and self.model and not self._speed_varies:
            return self.model.spec.machine.speed_rpm
        return self.speed_rpm

    def reset(self) -> None:
        """Forget the samples so far, after a gap."""
        self._waiting: list[Floats] = []
        self._count = 0
        if self._watch:
            with np.errstate(all="ignore"):
                self._watch.gap()
        self._recent: Floats = np.empty((len(self.channels), 0), np.float32)
        # Samples since each channel was last broken, and since it was last flat or non-finite.
        self._sound, self._alive = [0] * len(self.channels), [0] * len(self.channels)

    def swap(self, model: VibrationModel | None) -> None:
        """Use `model` from the next window on. One that does not fit changes nothing."""
        rows, gains, window_s = list(range(len(self.channels))), [1.0], PAPER_WINDOW_S
        if model is not None:
            require_rate(self.rate_hz, model.spec.rate_hz)
            spec = model.spec
            rows = match_channels(self.channels, model.spec.channels, spec.positions, spec.among)
            gains = unit_gains([self.channels[row] for row in rows], model.spec.channels)
            window_s = model.spec.window / model.spec.rate_hz
        if model is not self.model:
            self._watch = None
            if model and model.orders:
                self._watch = Watch(model.orders, self.rate_hz, model.spec.named_channels)
        self.model, self._rows = model, rows
        self._gains = np.array(gains, np.float32)[:, None]
        self._as_it_comes = rows == list(range(len(self.channels))) and set(gains) == {1.0}
        self._trained_rms = [  # the least and most of each of `rows`, in the source's units
            (least / gain, most / gain)
            for (least, most), gain in zip(
                model.spec.running_rms if model else (), gains, strict=False
            )
        ]
        self._length = round(window_s * self.rate_hz)

    def feed(self, samples: Floats, at: float = 0.0, is_snapshot: bool = False) -> list[Window]:
        """Take (samples, channels) that end `at`, and return the windows that they complete.

        A snapshot is the whole of a short recording.
        """
        if samples.ndim != 2 or samples.shape[1] != len(self.channels):
            raise ValueError(f"expected (samples, {len(self.channels)}), got {samples.shape}")
        earlier = self._count
        self._count += len(samples)
        self._waiting.append(np.array(samples.T, np.float32, order="C"))
        if self._count < self._length:
            return []
        held = np.concatenate(self._waiting, axis=1) if earlier else self._waiting[-1]
        with np.errstate(all="ignore"):  # broken channels are measured too, and then discarded
            windows = [
                self._close(
                    held[:, end - self._length : end],
                    max(end - earlier, 0),
                    at - (self._count - end) / self.rate_hz,
                )
                for end in range(self._length, self._count + 1, self._length)
            ]
            windows = self._with_findings(windows, held if is_snapshot else None)
        self._count %= self._length
        self._waiting = [held[:, -self._count :].copy()] if self._count else []
        return windows

    def _close(self, window: Floats, end: int, at: float) -> Window:
        defects = find_defects(window, self._full_scales)
        centred = centre(window)
        point = self._speed.take(
            centred if self._as_it_comes else centred[self._rows], self._stated_rpm
        )
        floors = self._measure(window, centred, defects, point.speed_rpm)
        measures = [{} if defect else own for own, defect in zip(floors, defects, strict=True)]
        shares = [
            floors[row]["rms"] / least
            for row, (least, _) in zip(self._rows, self._trained_rms, strict=False)
            if floors[row]
        ]
        slowest_rpm = self.model.spec.slowest_rpm if self.model else None
        level = max(shares, default=math.nan) / quieter_at(point.speed_rpm, slowest_rpm)
        impacts = not level >= STOPPED_SHARE and any(  # they only matter where it may be still
            measures[row].get("kurtosis", 0) > IMPACT_KURTOSIS and has_impacts(centred[row])
            for row in self._rows
        )
        still = level < STOPPED_SHARE and not impacts
        verdict = self._judge(Observation(centred, point, at), measures, floors, still)
        verdict = verdict.with_evidence(
            channels=tuple(map(self._describe, self.channels, measures, defects)),
            speed_rpm=round(point.speed_rpm, 1) if point.speed_rpm and not still else None,
        )
        return Window(
            verdict,
            tuple(measures),
            tuple(floors),
            tuple(defects),
            level,
            impacts,
            window,
            end,
            at,
            point,
        )

    def _judge(
        self,
        window: Observation[Floats],
        measures: Sequence[dict[str, float]],
        floors: Sequence[dict[str, float]],
        still: bool,
    ) -> Verdict:
        model, sound = self.model, all(measures[row] for row in self._rows)
        if model is None:
            return Verdict((), Quality.GOOD if sound else Quality.SENSOR_FAULT)
        if not self._as_it_comes:
            window = replace(window, input=window.input[self._rows] * self._gains)
        if sound and not still:
            return model.diagnose(window)
        # A clipped channel that is louder than anything in training tells of the machine too.
        usable = tuple(
            bool(measures[row]) or floors[row].get("rms", 0) > most
            for row, (_, most) in zip(self._rows, self._trained_rms, strict=True)
        )
        if any(usable) and not still:
            return model.diagnose_part(window, usable)
        quality = Quality.STOPPED if sound else Quality.SENSOR_FAULT
        return Verdict(model.bundle.manifest.classes.names, quality)

    def _signs(self, watch: Watch, window: Window) -> Sequence[Sign]:
        if window.verdict.quality is Quality.STOPPED:
            watch.forget()
            return ()
        broken = [window.defects[row] is not None for row in self._rows]
        if window.point.changing_rpm or all(broken):  # what was found before stands
            watch.gap()
            return () if all(broken) else watch.signs
        samples = window.samples[self._rows] * self._gains
        samples[broken] = np.nan
        return watch.feed(samples, self._stated_rpm or None, risen_db(window.verdict.deviation))

    def _with_findings(self, windows: list[Window], whole: Floats | None) -> list[Window]:
        """All get the findings of a `whole` recording, if the machine runs alike throughout it."""
        if not ((watch := self._watch) and self.model):
            return windows
        if whole is not None and _are_alike(windows):
            defects = find_defects(whole, self._full_scales)
            if any(defects[row] for row in self._rows):  # after the last window
                whole = whole[:, : len(windows) * self._length]
            signs = watch.look_once(whole[self._rows] * self._gains, self._stated_rpm or None)
            each = [signs] * len(windows)
        else:
            each = [self._signs(watch, window) for window in windows]
        tracked = self.model.tracked
        return [
            replace(own, verdict=with_signs(own.verdict, signs, tracked)) if signs else own
            for own, signs in zip(windows, each, strict=True)
        ]

    def _measure(
        self,
        window: Floats,
        centred: Floats,
        defects: Sequence[Defect | None],
        speed_rpm: float | None,
    ) -> list[dict[str, float]]:
        measures = self._meter.waveform(centred)
        for row, defect in enumerate(defects):
            self._sound[row] = 0 if defect else self._sound[row] + self._length
            self._alive[row] += self._length
            if defect not in (None, Defect.CLIPPED):
                self._alive[row], measures[row] = 0, {}
        if not self._meter.knows_units:
            return measures
        # Velocity needs a whole second to resolve the bottom of its band.
        if self._length >= self._second:
            self._recent = window[:, -self._second :].copy()
        else:
            self._recent = np.concatenate([self._recent, window], axis=1)[:, -self._second :]
            if self._recent.shape[1] < self._second:
                return measures
            centred = centre(self._recent)
        for row, more in enumerate(self._meter.spectral(centred, speed_rpm)):
            if (
                measures[row]
                and (self._alive if defects[row] else self._sound)[row] >= self._second
            ):
                measures[row].update(more)
        return measures

    def _describe(
        self, channel: Channel, measures: dict[str, float], defect: Defect | None
    ) -> ChannelEvidence:
        velocity = measures.get("velocity_mm_s")
        return ChannelEvidence(
            name=channel.name,
            band_hz=None if velocity is None else velocity_band_hz(self.rate_hz),
            zone=None if velocity is None else zone(velocity),
            defect=defect,
            **measures,
        )


def _are_alike(windows: Sequence[Window]) -> bool:
    verdicts = [window.verdict for window in windows]
    is_sound = all(own.quality in (Quality.GOOD, Quality.UNFAMILIAR) for own in verdicts)
    return is_sound and bool(np.ptp([risen_db(own.deviation) for own in verdicts]) <= STEP_DB)
