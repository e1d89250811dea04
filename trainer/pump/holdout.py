"""Judges each held-out window by a familiarity model that was fitted without it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.fft import irfft, rfft, rfftfreq

from edge.domain.decision import NO_CLASS, Classes, Quality
from edge.ensemble.familiarity import BandFamiliarity
from edge.ensemble.frontend import FrontEnd
from edge.pump.arrays import Floats, Indices
from edge.pump.model import Signal
from trainer.folds import ALWAYS_TRAINS
from trainer.outcome import Outcome
from trainer.pump.familiarity import LEAST_WINDOWS, fit_familiarity
from trainer.pump.splits import Split
from trainer.pump.survey import Survey, channel_names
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
    healthy: Mapping[int, BandFamiliarity]  # by the part that it has not seen

    @classmethod
    def of(cls, split: Split, signal: Signal, classes: Classes, margin: float) -> Self:
        windows = tile(split.stretches, signal.window)
        survey, part = (
            Survey.of(split.stretches, FrontEnd.of(signal), classes),
            split.part[windows.stretch],
        )
        healthy = {}
        for own in set(part.tolist()) - {ALWAYS_TRAINS}:
            rest = (part != own) & (survey.labels == 0)
            if rest.sum() >= LEAST_WINDOWS:
                healthy[own] = fit_familiarity(survey.levels[rest], survey.recording[rest], margin)
        return cls(split, signal, classes, windows, survey, part, healthy)

    def outcome(self, predicted: Indices) -> Outcome:
        """`predicted` is each window's held-out class, or NO_CLASS to leave it out.

        A named fault is shown whether it is familiar or not, so only the healthy model matters.
        """
        windows = self._held_out()
        windows = windows[predicted[windows] != NO_CLASS]
        unfamiliar = self._unfamiliar(self.survey.levels[windows], windows)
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

    def sensitivity(self, saved: BandFamiliarity) -> list[Sensitivity]:
        """Amplify one band of one channel at a time, in a baseline's held-out windows.

        `saved` has learned more and may be slower to notice, so it must notice too.
        """
        signal, front_end = self.signal, FrontEnd.of(self.signal)
        windows = self._held_out()
        windows = windows[~self._unfamiliar(self.survey.levels[windows], windows)]
        windows = windows[saved.distance(self.survey.levels)[windows] <= 1]
        if len(windows) < LEAST_TRIED:
            return []
        affordable = _MOST_TRIED_SAMPLES // (signal.window * len(signal.channels))
        tried = evenly_spaced(windows, min(max(affordable, 2 * LEAST_TRIED), MOST_TRIED))
        samples, hz = self.windows.samples(tried), rfftfreq(signal.window, 1 / signal.rate_hz)

        def amplified(channel: int, band: Floats, rise_db: float) -> NDArray[np.bool_]:
            levels = self.survey.levels[tried]
            wave = samples[:, channel] + (10 ** (rise_db / 20) - 1) * band
            levels[:, channel] = front_end.levels(wave)
            return np.asarray(self._unfamiliar(levels, tried) & (saved.distance(levels) > 1))

        found = []
        for channel, name in enumerate(channel_names(signal)):
            bins = rfft(samples[:, channel])
            for low, high in _bands_hz(signal):
                band = irfft(bins * ((hz >= low) & (hz < high)), signal.window)
                rise = smallest_noticed(RISES_DB, partial(amplified, channel, band))
                found.append(Sensitivity(name, "dB", rise, band_hz=(low, high)))
        return found

    def _held_out(self) -> Indices:
        return np.flatnonzero(np.isin(self.part, list(self.healthy)))

    def _unfamiliar(self, levels: Floats, windows: Indices) -> NDArray[np.bool_]:
        found = np.zeros(len(windows), bool)
        for part in np.unique(self.part[windows]).tolist():
            own = self.part[windows] == part
            found[own] = self.healthy[part].distance(levels[own]) > 1
        return found


def _bands_hz(signal: Signal) -> list[tuple[float, float]]:
    """Steps of 1, 2 and 5, to the top of what the model sees."""
    lowest = _LEAST_BINS * signal.rate_hz / signal.window
    top = float(f"{FrontEnd.of(signal).band_hz[-1]:.2g}")
    return list(pairwise([*(edge for edge in _EDGES_HZ if lowest <= edge < top / 1.2), top]))
