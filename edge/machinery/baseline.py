"""A machine's own healthy order spectra, at each speed at which it has run."""

import io
import math
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from edge.basics.arrays import Floats, Indices
from edge.domain.channels import Channel
from edge.errors import ValvewatchError
from edge.machinery.lines import decibels, sample
from edge.machinery.machine import Machine
from edge.machinery.runs import cut, grid_rpm, run_spectra, shows_orders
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
_GROWTH = 6  # the power of an unbalance's velocity goes with speed to this
_DRIFT = 0.005  # of a line's order, between one day and the next
_DEVIATIONS = 3.0  # a fainter line than a finding needs is still remembered
_ARRAYS = "speeds_rpm", "velocity_db", "envelope_db"


@dataclass(frozen=True)
class Baseline:
    """The most that healthy running showed, in whole dB."""

    machine: Machine
    bands: tuple[Band, ...]
    turns: float  # in each piece
    has_speed: bool  # if not, its one speed is arbitrary
    speeds_rpm: Floats  # (speeds,)
    velocity_db: Floats  # (speeds, channels, orders)
    envelope_db: Floats  # (speeds, channels, bands, orders)

    @property
    def grid_rpm(self) -> float:
        """The speed that orders are counted in while none is stated."""
        return float(self.speeds_rpm.max())

    @cached_property
    def anywhere(self) -> Spectra:
        """What to expect at an unknown speed, in orders of `grid_rpm`."""
        return self._most(self.grid_rpm, np.arange(len(self.speeds_rpm)))

    def at(self, speed_rpm: float) -> tuple[Spectra, bool]:
        """What to expect, and whether a learned speed is near. If none is, the nearest serves."""
        distances = np.abs(np.log(self.speeds_rpm / speed_rpm))
        chosen = np.flatnonzero(distances <= max(_NEAR, distances.min()))
        spectra = self._most(speed_rpm, chosen)
        if distances.min() <= _NEAR:
            return spectra, True
        faster = max(speed_rpm / float(self.speeds_rpm[chosen[0]]), 1)
        return replace(spectra, velocity=spectra.velocity * faster**_GROWTH), False

    def band_length(self, samples: int, rate_hz: float) -> int:
        """What to resample that many to, so that they have no frequency that training lacked."""
        return min(round(samples * 2 * self.bands[0][1] / rate_hz), samples)

    def _most(self, speed_rpm: float, chosen: Indices) -> Spectra:
        def most(stored_db: Floats) -> Floats:
            # A line either follows the shaft or keeps its frequency, so it is expected at both.
            kept = [
                sample(stored_db[i].astype(np.float32), np.arange(len(ORDERS)) * ratio)
                for i, ratio in zip(chosen, speed_rpm / self.speeds_rpm[chosen], strict=True)
            ]
            return np.asarray(10 ** (np.max([*stored_db[chosen], *kept], axis=0) / np.float32(10)))

        return Spectra(
            most(self.velocity_db), most(self.envelope_db), self.bands, speed_rpm, self.turns
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Of one machine and the same bands."""
        arrays = (np.concatenate([getattr(part, name) for part in parts]) for name in _ARRAYS)
        return cls(parts[0].machine, parts[0].bands, parts[0].turns, parts[0].has_speed, *arrays)

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        stored = {own.name: getattr(self, own.name) for own in fields(self)}
        stored["machine"] = self.machine.model_dump_json()
        np.savez_compressed(file, **stored)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        try:
            with np.load(io.BytesIO(data), allow_pickle=False) as stored:
                machine = Machine.model_validate_json(str(stored["machine"]))
                bands = tuple((low, high) for low, high in stored["bands"].tolist())
                arrays = (stored[name] for name in _ARRAYS)
                has_speed = bool(stored["has_speed"])
                return cls(machine, bands, float(stored["turns"]), has_speed, *arrays)
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise ValvewatchError("the baseline's spectra are damaged; train again") from error


def fit_baseline(
    runs: Iterable[tuple[Floats, float | None]],
    rate_hz: float,
    channels: Sequence[Channel],
    machine: Machine,
    bands: tuple[Band, ...] | None = None,
) -> Baseline | None:
    """From unbroken healthy stretches (channels, samples), each with its stated speed in rpm.

    Those without a speed are used only if no other is. None if none is long enough to show orders.
    """
    long = [
        run for run in runs if shows_orders(run[0].shape[1], rate_hz, grid_rpm(rate_hz, run[1]))
    ]
    if not long:
        return None
    with_speed = [(signal, stated_rpm) for signal, stated_rpm in long if stated_rpm]
    steps: dict[int, Spectra] = {}
    turns = []
    for signal, stated_rpm in with_speed or long:
        rpm = grid_rpm(rate_hz, stated_rpm)
        bands = bands or envelope_bands(rate_hz, rpm)
        pieces = cut(signal, rate_hz, rpm)
        # Averaged as a gateway will average, so that what comes and goes is remembered too.
        for some in np.array_split(range(len(pieces)), math.ceil(len(pieces) / AVERAGED_PIECES)):
            own = pieces[some[0] : some[-1] + 1]
            seen = _remembered(run_spectra(own, rate_hz, rpm, channels, bands, bool(stated_rpm)))
            step = round(math.log(seen.speed_rpm) / _SPEED_STEP)
            steps[step] = _most(steps[step], seen) if step in steps else seen
            turns.append(seen.turns)
    kept = [steps[step] for step in sorted(steps)]
    return Baseline(
        machine,
        kept[0].bands,
        min(float(np.median(turns)), TURNS),
        bool(with_speed),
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
