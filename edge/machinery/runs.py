"""From a stretch of signal at one speed to its averaged order spectra."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import repeat

import numpy as np

from edge.basics.arrays import Floats
from edge.domain.channels import Channel
from edge.machinery.spectra import (
    FEWEST_TURNS,
    TURNS,
    USUAL_RPM,
    Band,
    Spectra,
    average,
    envelope_bands,
    order_spectra,
)
from edge.machinery.speed import settle_speeds, shown_speed_rpm


def grid_rpm(rate_hz: float, stated_rpm: float | None) -> float:
    """The speed that orders are counted in: with none stated, an arbitrary one."""
    return min(USUAL_RPM, rate_hz) if stated_rpm is None else stated_rpm


def piece_length(rate_hz: float, speed_rpm: float, turns: float = TURNS) -> int:
    return math.ceil(turns * 60 / speed_rpm * rate_hz)


def shows_orders(samples: float, rate_hz: float, speed_rpm: float) -> bool:
    """Whether they span enough turns, with enough samples in each."""
    return FEWEST_TURNS <= speed_rpm / 60 * samples / rate_hz < samples / 4


def piece_starts(samples: int, length: int, most: float = math.inf) -> list[int]:
    """Evenly over the samples. Pieces overlap by about half, which their taper leaves unused."""
    count = int(min(round(2 * (samples - length) / length) + 1, most))
    return [round(start) for start in np.linspace(0, samples - length, count)]


def cut(signal: Floats, rate_hz: float, speed_rpm: float) -> list[Floats]:
    """The pieces of (channels, samples)."""
    length = min(piece_length(rate_hz, speed_rpm), signal.shape[1])
    return [signal[:, start : start + length] for start in piece_starts(signal.shape[1], length)]


def run_spectra(
    pieces: Iterable[Floats],
    rate_hz: float,
    stated_rpm: float,
    channels: Sequence[Channel],
    bands: tuple[Band, ...] | None = None,
    has_speed: bool = True,
) -> Spectra:
    """The average over one or more (channels, samples), each at its own measured speed.

    `pieces` may be gone through twice, and only one piece is held at a time. Unless it `has_speed`,
    the stated one is arbitrary and stands.
    """
    speeds = None
    if has_speed:
        speeds = settle_speeds([shown_speed_rpm(own, rate_hz, stated_rpm) for own in pieces])
    bands = bands or envelope_bands(rate_hz, stated_rpm)
    spectra = average(
        order_spectra(piece, rate_hz, rpm, channels, bands)
        for piece, rpm in zip(pieces, speeds or repeat(stated_rpm), strict=False)
    )
    return replace(spectra, speed_is_measured=speeds is not None)
