"""A machine's own healthy order spectra, at each speed at which it has run."""

import io
import math
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from edge.basics.arrays import Floats
from edge.domain.channels import Channel
from edge.errors import ValvewatchError
from edge.machinery.lines import decibels, sample
from edge.machinery.machine import Machine
from edge.machinery.runs import cut, piece_length, piece_starts, run_spectra, shows_orders
from edge.machinery.spectra import (
    AVERAGED_PIECES,
    ORDERS,
    TURNS,
    Band,
    Spectra,
    envelope_bands,
)

_SPEED_STEP = 0.03  # speeds are stored this far apart,
_NEAR = 0.06  # and stand for others this far off: imbalance then changes by 1.5 dB
_DRIFT = 0.005  # of a line's order, between one day and the next
_DEVIATIONS = 3.0  # a fainter line than a finding needs is still remembered


@dataclass(frozen=True)
class Baseline:
    """The most that healthy running showed, in whole dB."""

    machine: Machine
    bands: tuple[Band, ...]
    turns: float  # in each piece
    speeds_rpm: Floats  # (speeds,)
    velocity_db: Floats  # (speeds, channels, orders)
    envelope_db: Floats  # (speeds, channels, bands, orders)

    def at(self, speed_rpm: float) -> tuple[Spectra, bool]:
        """What to expect, and whether a learned speed is near. If none is, the nearest serves."""
        distances = np.abs(np.log(self.speeds_rpm / speed_rpm))
        chosen = np.flatnonzero(distances <= max(_NEAR, distances.min()))

        def most(stored_db: Floats) -> Floats:
            # A line either follows the shaft or keeps its frequency, so it is expected at both.
            kept = [
                sample(stored_db[i].astype(np.float32), np.arange(len(ORDERS)) * ratio)
                for i, ratio in zip(chosen, speed_rpm / self.speeds_rpm[chosen], strict=True)
            ]
            return np.asarray(10 ** (np.max([*stored_db[chosen], *kept], axis=0) / np.float32(10)))

        spectra = Spectra(
            most(self.velocity_db), most(self.envelope_db), self.bands, speed_rpm, self.turns
        )
        return spectra, bool(distances.min() <= _NEAR)

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        fields = vars(self).copy()
        fields["machine"] = self.machine.model_dump_json()
        np.savez_compressed(file, **fields)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        try:
            with np.load(io.BytesIO(data), allow_pickle=False) as stored:
                machine = Machine.model_validate_json(str(stored["machine"]))
                bands = tuple((low, high) for low, high in stored["bands"].tolist())
                arrays = (stored[name] for name in ("speeds_rpm", "velocity_db", "envelope_db"))
                return cls(machine, bands, float(stored["turns"]), *arrays)
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise ValvewatchError("the baseline's spectra are damaged; train again") from error


def fit_baseline(
    runs: Iterable[tuple[Floats, float]],
    rate_hz: float,
    channels: Sequence[Channel],
    machine: Machine,
) -> Baseline | None:
    """From unbroken healthy stretches (channels, samples), each with its stated speed in rpm.

    None if none is long enough to show orders.
    """
    bands: tuple[Band, ...] | None = None
    steps: dict[int, Spectra] = {}
    turns = []
    for signal, stated_rpm in runs:
        if not shows_orders(signal.shape[1], rate_hz, stated_rpm):
            continue
        bands = bands or envelope_bands(rate_hz, stated_rpm)
        length = min(piece_length(rate_hz, stated_rpm), signal.shape[1])
        starts = piece_starts(signal.shape[1], length)
        # Averaged as a gateway will average, so that what comes and goes is remembered too.
        for some in np.array_split(starts, math.ceil(len(starts) / AVERAGED_PIECES)):
            pieces = partial(cut, signal, some.tolist(), length)
            seen = _remembered(run_spectra(pieces, rate_hz, stated_rpm, channels, bands))
            step = round(math.log(seen.speed_rpm) / _SPEED_STEP)
            steps[step] = _most(steps[step], seen) if step in steps else seen
            turns.append(seen.turns)
    if bands is None:
        return None
    kept = [steps[step] for step in sorted(steps)]
    return Baseline(
        machine,
        bands,
        min(float(np.median(turns)), TURNS),
        np.array([spectra.speed_rpm for spectra in kept]),
        _whole_db([spectra.velocity for spectra in kept]),
        _whole_db([_widened(spectra.envelope) for spectra in kept]),
    )


def _remembered(spectra: Spectra) -> Spectra:
    """Without the envelope's noise, whose peaks would add up to a false floor."""
    is_line = spectra.envelope > spectra.chance_ratio(_DEVIATIONS) * spectra.envelope_floor
    return replace(spectra, envelope=np.where(is_line, spectra.envelope, spectra.envelope_floor))


def _most(first: Spectra, other: Spectra) -> Spectra:
    """Of both, at the first one's speed. The other's lines are kept by order and by frequency."""
    at = np.arange(len(ORDERS)) * first.speed_rpm / other.speed_rpm
    velocity, envelope = (
        np.maximum.reduce([own, more, sample(more, at)])
        for own, more in ((first.velocity, other.velocity), (first.envelope, other.envelope))
    )
    return replace(first, velocity=velocity, envelope=envelope)


def _widened(power: Floats) -> Floats:
    places, widest = np.arange(len(ORDERS)), power
    for share in np.linspace(-_DRIFT, _DRIFT, 9):
        widest = np.maximum(widest, sample(power, places * (1 + share)))
    return widest


def _whole_db(powers: Sequence[Floats]) -> Floats:
    return np.rint(decibels(np.array(powers))).astype(np.float16)
