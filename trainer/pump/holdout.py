"""Judges each held-out window by a model of healthy running that was fitted without it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.fft import irfft, rfft, rfftfreq
from scipy.signal.windows import tukey

from edge.basics.arrays import Floats, Indices
from edge.domain.decision import NO_CLASS, Classes, Quality
from edge.domain.observations import OperatingPoint
from edge.ensemble.frontend import FrontEnd
from edge.ensemble.healthy import Comparison, Healthy
from edge.machinery.baseline import Baseline
from edge.machinery.watch import Watch
from edge.pump.findings import FINDING_DISTANCE, joined_symptoms, risen_db
from edge.pump.model import Signal
from trainer.folds import ALWAYS_TRAINS
from trainer.outcome import Outcome
from trainer.pump.familiarity import LEAST_WINDOWS
from trainer.pump.healthy import fit_healthy, fit_orders
from trainer.pump.splits import Split
from trainer.pump.survey import Survey
from trainer.pump.windows import Windows, tile
from trainer.sensitivity import (
    LEAST_TRIED,
    MOST_TRIED,
    Sensitivity,
    evenly_spaced,
    smallest_noticed,
)

RISES_DB = (0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0, 10.0, 12.0, 15.0, 20.0, 25.0, 30.0)
_EDGES_HZ = [step * 10.0**power for power in range(1, 7) for step in (1, 2, 5)]
_TAPERED = 0.2  # of a window; the front end tapers as much anyway
_LEAST_BINS = 5  # below the first band
_MOST_TRIED_SAMPLES = 2**20  # which set the time taken


@dataclass(frozen=True)
class Holdout:
    """Arrays cover every window of the split's stretches, end to end."""

    split: Split
    signal: Signal
    classes: Classes
    windows: Windows
    survey: Survey
    part: Indices
    healthy: Mapping[int, Healthy]  # by the part that it has not seen
    orders: Mapping[int, Baseline]  # likewise

    @classmethod
    def of(
        cls,
        split: Split,
        survey: Survey,
        signal: Signal,
        classes: Classes,
        margin: float,
        orders: Baseline | None,
    ) -> Self:
        windows = tile(split.stretches, signal.window)
        part, healthy = split.part[windows.stretch], {}
        for own in set(part.tolist()) - {ALWAYS_TRAINS}:
            rest = (part != own) & (survey.labels == 0)
            if rest.sum() >= LEAST_WINDOWS:
                healthy[own] = fit_healthy(survey, rest, signal, margin)
        return cls(
            split,
            signal,
            classes,
            windows,
            survey,
            part,
            healthy,
            _held_out_orders(split, signal, classes, orders) if orders else {},
        )

    def outcome(self, predicted: Indices) -> Outcome:
        """`predicted` is each window's held-out class, or NO_CLASS to leave it out.

        A named fault is shown whether it is familiar or not, so only the healthy model matters.
        """
        windows = self._held_out()
        windows = windows[predicted[windows] != NO_CLASS]
        unfamiliar = [self.compared[window].differs for window in windows.tolist()]
        origins = [stretch.origin for stretch in self.split.stretches]
        names, group = np.unique(
            [(self.split.by == "group" and origin.group) or origin.file for origin in origins],
            return_inverse=True,
        )
        return Outcome.of(
            "windows",
            self.classes,
            self.survey.labels[windows],
            predicted[windows],
            np.where(unfamiliar, Quality.UNFAMILIAR.code, Quality.GOOD.code),
            group[self.windows.stretch[windows]],
            names.tolist(),
        )

    @cached_property
    def compared(self) -> dict[int, Comparison]:
        """Each held-out window against healthy running, findings included."""
        found = {
            window: self._compare(self.healthy[self.part[window]], window, self._power(window))
            for window in self._held_out().tolist()
        }
        for stretch in np.unique(self.windows.stretch[list(found)]).tolist():
            own = {w: found[w] for w in np.flatnonzero(self.windows.stretch == stretch).tolist()}
            if not all(each.symptoms for each in own.values()):  # else a finding changes no count
                found.update(self._with_findings(stretch, own))
        return found

    def _with_findings(
        self, stretch: int, compared: Mapping[int, Comparison]
    ) -> Iterator[tuple[int, Comparison]]:
        """Those of a stretch's windows in which a gateway would have a finding."""
        if not (orders := self.orders.get(int(self.split.part[stretch]))):
            return
        signal, running = self.signal, self.split.stretches[stretch]
        watch = Watch(orders, signal.rate_hz, signal.named_channels)
        for window, own in compared.items():
            samples = running.samples[:, self.windows.start[window] :][:, : signal.window]
            if signs := watch.feed(samples, running.origin.speed_rpm, risen_db(own.deviation)):
                symptoms = joined_symptoms(own.symptoms, signs)
                distance = max(own.distance, FINDING_DISTANCE)
                yield window, own._replace(distance=distance, symptoms=symptoms)

    def sensitivity(self, saved: Healthy) -> list[Sensitivity]:
        """Amplify one band of one channel at a time, in a baseline's held-out windows.

        `saved` has learned more and may be slower to notice, so it must notice too.
        """
        signal = self.signal
        affordable = _MOST_TRIED_SAMPLES // (signal.window * len(signal.channels))
        normal = np.array([w for w, own in self.compared.items() if not own.differs], np.intp)
        spaced = evenly_spaced(normal, min(max(affordable, 2 * LEAST_TRIED), MOST_TRIED)).tolist()
        tried = np.array([w for w in spaced if not self._compare(saved, w, self._power(w)).differs])
        if len(tried) < LEAST_TRIED:
            return []
        samples, hz = self.windows.samples(tried), rfftfreq(signal.window, 1 / signal.rate_hz)
        powers = self._power_of(samples)

        def amplified(channel: int, band: Floats, rise_db: float) -> NDArray[np.bool_]:
            louder = powers.copy()
            wave = samples[:, channel] + (10 ** (rise_db / 20) - 1) * band
            louder[:, channel] = self._power_of(wave)
            return np.array(list(map(is_noticed, tried.tolist(), louder)))

        def is_noticed(window: int, power: Floats) -> bool:
            models = self.healthy[self.part[window]], saved
            return all(self._compare(model, window, power).differs for model in models)

        found = []
        for channel, name in enumerate(signal.channel_names):
            # Untapered, a strong line would leak into each band and be amplified with it.
            bins = rfft(samples[:, channel] * tukey(signal.window, _TAPERED))
            for low, high in _bands_hz(signal):
                band = irfft(bins * ((hz >= low) & (hz < high)), signal.window)
                rise = smallest_noticed(RISES_DB, partial(amplified, channel, band))
                found.append(Sensitivity(name, "dB", rise, band_hz=(low, high)))
        return found

    @cached_property
    def _front_end(self) -> FrontEnd:
        return FrontEnd.of(self.signal)

    def _held_out(self) -> Indices:
        return np.flatnonzero(np.isin(self.part, list(self.healthy)))

    def _power(self, window: int) -> Floats:
        return self._power_of(self.windows.samples(slice(window, window + 1))[0])

    def _power_of(self, centred: Floats) -> Floats:
        return self._front_end.tapered_power(self._front_end.spectrum(centred))

    def _compare(self, healthy: Healthy, window: int, power: Floats) -> Comparison:
        speed_rpm = float(self.survey.speed_rpm[window])
        return healthy.compare(power, OperatingPoint(speed_rpm if speed_rpm > 0 else None))


def _held_out_orders(
    split: Split, signal: Signal, classes: Classes, of_all: Baseline
) -> dict[int, Baseline]:
    """By the part left out. Spectra are slow to take, so each part's are taken once."""
    healthy = defaultdict(list)
    for stretch, part in zip(split.stretches, split.part.tolist(), strict=True):
        if stretch.origin.label == classes.normal:
            healthy[part].append(stretch)
    each = {part: fit_orders(own, signal, of_all) for part, own in healthy.items()}
    return {
        part: Baseline.joined(rest)
        for part in set(split.part.tolist()) - {ALWAYS_TRAINS}
        if (rest := [own for other, own in each.items() if own and other != part])
    }


def _bands_hz(signal: Signal) -> list[tuple[float, float]]:
    """Steps of 1, 2 and 5, to the top of what the model sees."""
    lowest = _LEAST_BINS * signal.rate_hz / signal.window
    top = float(f"{FrontEnd.of(signal).band_hz[-1]:.2g}")
    return list(pairwise([*(edge for edge in _EDGES_HZ if lowest <= edge < top / 1.2), top]))
