"""Telling time, index and frequency columns from channels, and the rate that they imply."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge.basics.names import fold
from edge.domain.channels import Channel
from trainer.readers.grid import SpectrumError, Track
from trainer.readers.headings import Heading
from trainer.readers.rates import SECONDS, Axis, measure_axis, rate_of_step

BLOCK_VALUES = 1 << 20
_FREQUENCY = re.compile(r"f|hz|(?:freq|frequency|frequencies|frequenz|频率|orders?)(?: k?hz)?")
_PROBE_SAMPLES = 4096
_FEWEST_SAMPLES_OF_A_RAMP = 8


@dataclass(frozen=True, eq=False)
class Vector:
    """One column of a track."""

    track: Track
    position: int
    channel: Channel


@dataclass(frozen=True)
class Timing:
    """What the time and index columns say."""

    rate_hz: float | None = None
    error: float = 0.0  # of `rate_hz`, relative
    unit_is_stated: bool = True
    gaps: tuple[int, ...] = ()  # the samples that come after a jump
    uneven: str | None = None  # the name of a time column that gives no one rate


def split_axes(tracks: list[Track]) -> tuple[list[Vector], Timing]:
    """The channels among tracks of one length, and the timing that the other vectors give."""
    channels: list[Vector] = []
    axes: list[tuple[Heading, Axis]] = []
    has_negatives, uneven = False, None
    for track in tracks:
        probe = _finite(track.read(0, min(track.samples, _PROBE_SAMPLES)))
        for position, (channel, start) in enumerate(zip(track.channels, probe.T, strict=True)):
            heading = Heading(channel.name.rpartition(".")[2], channel.unit)
            if track.may_hold_axes and (axis := _as_axis(track, position, heading, start)):
                axes.append((heading, axis))
            elif track.may_hold_axes and _is_named_axis(heading, start):
                if heading.is_time and len(heading.words) > 1 and np.nansum(abs(np.diff(start))):
                    uneven = heading.name
            elif re.search("/.*hz$", fold(heading.unit or "")):
                raise SpectrumError(f"{heading.name!r} is in {heading.unit}")
            else:
                channels.append(Vector(track, position, channel))
                has_negatives |= bool((start < 0).any())
    timings = [_timing(heading, axis, has_negatives) for heading, axis in axes]
    gaps = tuple(sorted({gap for timing in timings for gap in timing.gaps}))
    timed = sorted((c for c in timings if c.rate_hz), key=lambda timing: not timing.unit_is_stated)
    return channels, replace(timed[0] if timed else Timing(uneven=uneven), gaps=gaps)


def _finite(values: NDArray[Any]) -> NDArray[np.float64]:
    """As float64, with NaN for what no sample or time could be."""
    with np.errstate(invalid="ignore"):
        return np.where(abs(wide := values.astype(np.float64)) < 1e38, wide, np.nan)


def _as_axis(track: Track, position: int, heading: Heading, probe: NDArray[Any]) -> Axis | None:
    named = heading.is_time or heading.is_index or is_frequency(heading)
    steps = np.diff(probe)
    if not named and (len(probe) < _FEWEST_SAMPLES_OF_A_RAMP or np.mean(steps >= 0) < 0.98):
        return None
    size = max(BLOCK_VALUES // len(track.channels), _PROBE_SAMPLES)
    blocks = (track.read(i, min(i + size, track.samples)) for i in range(0, track.samples, size))
    axis = measure_axis(_finite(block[:, position]) for block in blocks)
    if is_frequency(heading) and (axis or (len(steps) and (steps > 0).all())):
        raise SpectrumError(f"{heading.name!r} is a frequency axis")
    # A slow sensor also creeps upward, but not on most samples, nor in the first column.
    is_first = position == 0 and len(track.channels) > 1
    return axis if named or np.mean(steps > 0) > (0.02 if is_first else 0.98) else None


def _is_named_axis(heading: Heading, probe: NDArray[np.float64]) -> bool:
    """A counter that wraps or stands still gives no rate, but is no channel either."""
    whole = not np.nansum(probe % 1) and np.mean(np.diff(probe, prepend=probe[0]) >= 0) > 0.9
    is_counter = (heading.is_time or heading.is_index) and (whole or not np.nansum(np.diff(probe)))
    return bool(is_counter or (heading.is_time and len(heading.words) > 1))


def is_frequency(heading: Heading) -> bool:
    unit = fold(heading.unit or "")
    return unit in ("hz", "khz", "cpm") or _FREQUENCY.fullmatch(heading.words) is not None


def _timing(heading: Heading, axis: Axis, has_negatives: bool) -> Timing:
    gaps = tuple(axis.gaps.tolist())
    unit_s = SECONDS.get(heading.time_unit or "")
    if unit_s is None and heading.is_time and axis.start > 1e11:  # Unix time in ms, us or ns
        unit_s = 1000.0 ** -int(np.log10(axis.start / 1e8) // 3)
    if unit_s is not None:
        return Timing(rate_of_step(axis.step * unit_s, axis.error), axis.error, True, gaps)
    if heading.is_index or (axis.is_whole and axis.step > 0.99):
        return Timing(gaps=gaps)  # a count of samples, or of some unit that is not given
    if not heading.is_time and axis.step >= 0.1 and not has_negatives:
        raise SpectrumError(f"no value below 0, at steps of {axis.step:g} not headed `time [s]`")
    return Timing(rate_of_step(axis.step, axis.error), axis.error, False, gaps)
