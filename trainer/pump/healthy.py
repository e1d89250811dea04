"""Learns healthy running, speed by speed."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from codegen.ensemble.store import RunningStretch
from edge.basics.arrays import Floats, Indices
from edge.ensemble.frontend import FrontEnd
from edge.ensemble.healthy import Healthy, Reference
from edge.machinery.baseline import Baseline, fit_baseline
from edge.pump.model import Signal
from edge.pump.speed import SAME_SPEED
from trainer.pump.expected import LearnedSpeed, tabulate
from trainer.pump.familiarity import LEAST_WINDOWS, fit_familiarity
from trainer.pump.results import Speeds
from trainer.pump.survey import Survey


def fit_healthy(survey: Survey, rows: NDArray[np.bool_], signal: Signal, margin: float) -> Healthy:
    """From the `rows` of the survey, which are `LEAST_WINDOWS` or more."""
    front_end = FrontEnd.of(signal)
    with_speed = rows & ~np.isnan(survey.speed_rpm)
    speed = _group_speeds(survey.speed_rpm[with_speed])
    if np.bincount(speed, minlength=1).max() < LEAST_WINDOWS:  # no scatter could be measured
        with_speed[:] = False
    references, without = [], rows & ~with_speed

    def reference(own: NDArray[np.bool_], speeds_rpm: Floats, speed: Indices) -> Reference:
        cells, recording = survey.cells[own], survey.recording[own]
        groups = [speed == number for number in range(speed.max() + 1)]
        learned = [
            LearnedSpeed.of(cells[g], speeds_rpm[g], recording[g], front_end.bands) for g in groups
        ]
        ranges = np.array([(speeds_rpm[g].min(), speeds_rpm[g].max()) for g in groups])
        return Reference(
            fit_familiarity(survey.fine[own], recording, margin, speed),
            ranges[~np.isnan(ranges[:, 0])],
            tabulate(learned, front_end.bands, signal.channels),
        )

    if with_speed.any():
        references.append(reference(with_speed, survey.speed_rpm[with_speed], speed))
    if (count := int(without.sum())) >= LEAST_WINDOWS:
        references.append(reference(without, np.full(count, np.nan), np.zeros(count, np.intp)))
    return Healthy(references, front_end, signal.channel_names)


def fit_orders(
    stretches: Iterable[RunningStretch], signal: Signal, like: Baseline | None = None
) -> Baseline | None:
    """The order spectra of healthy stretches. Those `like` another's can be joined with them."""
    runs = [(stretch.samples, stretch.origin.speed_rpm) for stretch in stretches]
    if like:
        runs = [(samples, rpm) for samples, rpm in runs if bool(rpm) == like.has_speed]
    bands = like.bands if like else None
    return fit_baseline(runs, signal.rate_hz, signal.channels, signal.machine, bands)


def learned_speeds(healthy: Healthy) -> Speeds | None:
    first, *others = healthy.references
    if not len(first.ranges_rpm):
        return None
    table = first.expected
    edges = np.flatnonzero(np.diff(table.learned, prepend=False, append=False)).reshape(-1, 2)
    judged = [(low, high) for low, high in table.speeds_rpm[edges - (0, 1)].round().tolist()]
    return Speeds(first.ranges_rpm.mean(axis=1).round().tolist(), judged, bool(others))


def _group_speeds(speeds_rpm: Floats) -> Indices:
    """Numbers the speeds from the slowest. A group is cut at its widest gap until it is narrow."""
    distinct, place = np.unique(speeds_rpm, return_inverse=True)
    logs, is_first, todo = np.log(distinct), np.zeros(len(distinct), bool), [(0, len(distinct))]
    while todo:
        start, stop = todo.pop()
        own = logs[start:stop]
        if len(own) and own[-1] - own[0] > np.log(SAME_SPEED):
            # Among like gaps, one near the middle leaves no sliver.
            central = np.minimum(own[1:] - own[0], own[-1] - own[:-1])
            cut = start + 1 + int((np.diff(own) * central).argmax())
            is_first[cut] = True
            todo += [(start, cut), (cut, stop)]
    return np.cumsum(is_first)[place]
