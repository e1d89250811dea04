"""Tabulates the levels that are expected at each speed, from the few speeds that were recorded."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from edge.basics.arrays import Floats, Indices
from edge.domain.channels import Channel, unit_factor
from edge.pump.bands import BANDS, ORDERS, Bands
from edge.pump.expected import STEPS_DB, ExpectedLevels
from edge.pump.measures import VELOCITY_BAND_HZ

REACH = 1.1  # beyond the learned speeds: a resonance may lie just outside
WIDEST_GAP = 2.25  # between two learned speeds, for those between to be judged
_ROW_STEP = 0.015  # a level moves by a quarter of a dB to the nearest row, at most
_TABLE_REACH = 4.0  # beyond the learned speeds; its end rows serve for the rest
_FARTHEST_DB = 6.0  # twice or half the speed; no more is allowed for, so a wrong one hides little
# Amplitudes grow with speed to these powers at most: noise and impacts, and an unbalance.
_NOISE_POWER, _SHAFT_POWER = 2, 4
_LEAST_POWER = 1  # hum and sensor noise do not fall at all, but this errs by 6 dB at most
_STRAY_DB = STEPS_DB[0] / 2  # healthy training data lies at most this far beyond what is expected
_STRAY_QUANTILES = (0.1, 0.9)  # of each recording, so that one knock does not count
_LEAST_LINE = 0.2  # of the velocity's power; a weaker line may double and matter to nobody


@dataclass(frozen=True)
class LearnedSpeed:
    """The healthy windows of one speed."""

    speed_rpm: float | None
    cells: Floats  # (channels, cells), the mean power
    above_db: Floats  # (channels, bands + orders): where rises count from, over the mean's levels
    below_db: Floats  # and falls

    @classmethod
    def of(cls, cells: Floats, speeds_rpm: Floats, recording: Indices, bands: Bands) -> Self:
        """From (windows, channels, cells). The speeds are NaN if they are not known."""
        speed_rpm = None if np.isnan(speeds_rpm).any() else float(speeds_rpm.mean())
        levels, mean = bands.levels_db(cells, speed_rpm), cells.mean(axis=0)
        ends = [
            np.quantile(levels[recording == own], _STRAY_QUANTILES, 0) for own in set(recording)
        ]
        usual, of_mean = levels.mean(axis=0), bands.levels_db(mean, speed_rpm)
        high = np.maximum(usual, np.max(ends, axis=(0, 1)) - _STRAY_DB)
        low = np.minimum(usual, np.min(ends, axis=(0, 1)) + _STRAY_DB)
        return cls(speed_rpm, mean, high - of_mean, low - of_mean)

    def levels_at(self, speed_rpm: float | None, bands: Bands) -> Floats:
        """(2, channels, bands + orders): if all frequencies stay, and if all follow the speed."""
        moved = speed_rpm / self.speed_rpm if speed_rpm and self.speed_rpm else 1.0
        return np.stack([bands.levels_db(self.cells, speed_rpm, by) for by in (1.0, moved)])


def tabulate(
    learned: Sequence[LearnedSpeed], bands: Bands, channels: Sequence[Channel]
) -> ExpectedLevels:
    """`learned` are in rising order, or are one whose speed is not known."""
    if learned[0].speed_rpm is None:
        (only,) = learned
        levels = only.levels_at(None, bands)[:1]
        high, low = levels + only.above_db, (levels + only.below_db)[..., :BANDS]
        return ExpectedLevels(np.ones(1), high, low, np.ones(1, bool))
    known = np.array([own.speed_rpm for own in learned], float)
    slowest, fastest = known[0] / _TABLE_REACH, known[-1] * _TABLE_REACH
    steps = np.geomspace(slowest, fastest, math.ceil(math.log(fastest / slowest) / _ROW_STEP))
    speeds = np.union1d(steps, known)
    rows = [_row(learned, known, speed_rpm, bands, channels) for speed_rpm in speeds.tolist()]
    high, low, judged = map(np.array, zip(*rows, strict=True))
    return ExpectedLevels(speeds, high.astype(np.float32), low.astype(np.float32), judged)


def _row(
    learned: Sequence[LearnedSpeed],
    known: Floats,
    speed_rpm: float,
    bands: Bands,
    channels: Sequence[Channel],
) -> tuple[Floats, Floats, bool]:
    """Levels in dB are straight in log speed between the learned speeds on either side.

    A band holds resonances, which stay, and orders, which move. Either may be what is seen.
    """
    place = float(np.interp(math.log(speed_rpm), np.log(known), range(len(known))))
    sides, share = [learned[math.floor(place)], learned[math.ceil(place)]], place % 1
    levels = [own.levels_at(speed_rpm, bands) for own in sides]
    highs, lows = (
        [own + getattr(side, margin) for own, side in zip(levels, sides, strict=True)]
        for margin in ("above_db", "below_db")
    )

    def between(ends: Sequence[Floats], at: float) -> Floats:
        return ends[0] + min(max(at, 0), 1) * (ends[1] - ends[0])

    high = between(highs, share).max(axis=0)
    # A level may stay low for most of the way, and then rise towards a resonance.
    doubt = 2 * min(share, 1 - share)
    low = np.min([between(lows, share + own) for own in (-doubt, doubt)], axis=(0, 1))[:, :BANDS]

    beyond_db = 20 * math.log10(speed_rpm / np.clip(speed_rpm, known[0], known[-1]))
    beyond_db = min(max(beyond_db, -_FARTHEST_DB), _FARTHEST_DB)
    shaft_hz = speed_rpm / 60 * np.array(ORDERS)
    has_orders = np.append(bands.edges_hz[:-1] < shaft_hz[-1], [True] * len(ORDERS))
    high += max(beyond_db, 0) * np.where(has_orders, _SHAFT_POWER, _NOISE_POWER)
    high += min(beyond_db, 0) * _LEAST_POWER
    low += min(beyond_db, 0) * _SHAFT_POWER
    least = between([_least_lines_db(own.cells, shaft_hz, bands, channels) for own in sides], share)
    high[:, BANDS:] = np.maximum(high[:, BANDS:], least)

    gap = known[math.ceil(place)] / known[math.floor(place)]
    is_near = np.abs(np.log(known / speed_rpm)).min() <= math.log(REACH)
    return high, low, bool(is_near or 1 < gap <= WIDEST_GAP)


def _least_lines_db(
    cells: Floats, shaft_hz: Floats, bands: Bands, channels: Sequence[Channel]
) -> Floats:
    """(channels, orders). Without a unit, a channel is taken for an accelerometer."""
    powers = np.array([[0 if unit_factor(channel.unit, "m/s") else 2] for channel in channels])
    hz = bands.cell_hz
    in_band = (hz >= min(VELOCITY_BAND_HZ[0], shaft_hz[0])) & (hz <= VELOCITY_BAND_HZ[1])
    velocity = (cells / hz**powers) @ in_band
    return np.asarray(10 * np.log10(_LEAST_LINE * velocity[:, None] * shaft_hz**powers + 1e-30))
