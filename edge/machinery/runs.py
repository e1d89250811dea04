"""From a stretch of signal at one speed to its averaged order spectra."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from edge.basics.arrays import Floats
from edge.domain.channels import Channel
from edge.machinery.spectra import (
    FEWEST_TURNS,
    TURNS,
    Band,
    Spectra,
    average,
    envelope_bands,
    order_spectra,
)
from edge.machinery.speed import settle_speeds, shown_speed_rpm


def piece_length(rate_hz: float, speed_rpm: float, turns: float = TURNS) -> int:
    return math.ceil(turns * 60 / speed_rpm * rate_hz)


def shows_orders(samples: float, rate_hz: float, speed_rpm: float) -> bool:
    """Whether they span enough turns, with enough samples in each."""
    return FEWEST_TURNS <= speed_rpm / 60 * samples / rate_hz < samples / 4


def piece_starts(samples: int, length: int, most: float = math.inf) -> list[int]:
    """Evenly over the samples. Pieces overlap by about half, which their taper leaves unused."""
    count = int(min(round(2 * (samples - length) / length) + 1, most))
    return [round(start) for start in np.linspace(0, samples - length, count)]


def cut(signal: Floats, starts: Iterable[int], length: int) -> list[Floats]:
    return [signal[:, start : start + length] for start in starts]


def run_spectra(
    pieces: Callable[[], Iterable[Floats]],
    rate_hz: float,
    stated_rpm: float,
    channels: Sequence[Channel],
    bands: tuple[Band, ...] | None = None,
) -> Spectra:
    """The average over one or more (channels, samples), each at its own measured speed.

    `pieces` is called twice, and only one piece is held at a time.
    """
    shown = [shown_speed_rpm(piece, rate_hz, stated_rpm) for piece in pieces()]
    speeds = settle_speeds(shown)
    bands = bands or envelope_bands(rate_hz, stated_rpm)
    spectra = average(
        order_spectra(piece, rate_hz, rpm, channels, bands)
        for piece, rpm in zip(pieces(), speeds or [stated_rpm] * len(shown), strict=True)
    )
    return replace(spectra, speed_is_measured=speeds is not None)
