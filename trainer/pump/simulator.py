"""Synthetic vibration of the paper's pump: 1450 rpm or as driven, four accelerometers, 2 kHz."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Self

import numpy as np
import soundfile

from edge.basics.arrays import Floats
from edge.basics.files import new_directory
from edge.domain.channels import Channel
from edge.errors import ValvewatchError

RATE_HZ = 2000
SPEED_RPM = 1450.0
SPEEDS_RPM = (300, 3000)  # above this, twice the vane pass nears the top of the band
STATES = ("normal", "lubrication_failure", "shaft_deviation", "leakage")
CHANNELS = tuple(
    Channel(name, "m/s2")
    for name in ("pump-horizontal", "pump-vertical", "motor-horizontal", "motor-vertical")
)
MANIFEST_FILE = "manifest.csv"

_VANES = 6
_OUTER_RACE_ORDER = 3.57  # balls passing a point of the outer race, per turn
_MAGNETIC_HZ = 100.0  # twice the line frequency, which a drive changes with the speed
_CASING_HZ = np.array([[310.0], [380.0], [270.0], [440.0]])
_HOUSING_HZ = np.array([[690.0], [760.0], [640.0], [720.0]])
# How strongly each kind of force reaches each channel.
_ROTOR = np.array([[1.0], [0.7], [0.9], [0.6]])
_PUMP_END = np.array([[1.0], [0.85], [0.3], [0.25]])
_MOTOR_END = _PUMP_END[[2, 3, 0, 1]]


@dataclass(frozen=True)
class Run:
    """How the pump stands and runs between two overhauls. The defaults are a typical run."""

    load: float = 1.0  # flow, as a share of the best-efficiency flow
    stiffness: float = 1.0  # of the mounting; it moves the resonances
    sensitivity: tuple[float, ...] = (1.0, 1.0, 1.0, 1.0)  # of each sensor as mounted
    unbalance_mm_s: float = 1.2
    misalignment_mm_s: float = 0.4  # what alignment leaves at 2x
    noise_m_s2: float = 0.04

    @classmethod
    def draw(cls, rng: np.random.Generator) -> Self:
        return cls(
            load=rng.uniform(0.75, 1.15),
            stiffness=rng.uniform(0.9, 1.1),
            sensitivity=tuple(rng.uniform(0.85, 1.15, len(CHANNELS))),
            unbalance_mm_s=rng.uniform(0.8, 1.7),
            misalignment_mm_s=rng.uniform(0.25, 0.65),
            noise_m_s2=rng.uniform(0.02, 0.07),
        )


def simulate_state(
    state: str,
    seconds: float,
    seed: int = 0,
    severity: float = 0.8,
    run: Run | None = None,
    speed_rpm: float | Sequence[float] = SPEED_RPM,
) -> Floats:
    """(samples, 4) float32 in m/s2. A fault of `severity` 0 is not there, and 1 is advanced.

    Several speeds are evenly spaced in time, and the drive ramps from each to the next.
    """
    if state not in STATES:
        raise ValvewatchError(f"no state {state!r}; the simulator has {', '.join(STATES)}")
    run, rng, n = run or Run(), np.random.default_rng(seed), round(seconds * RATE_HZ)
    dry, offset, leak = (severity * (state == fault) for fault in STATES[1:])
    load = run.load * (1 + 0.1 * leak)  # a leak moves the pump out along its curve
    slip_rpm = (1500 - SPEED_RPM) * load * (1 + 0.02 * _slow(n, 0.3, rng))
    speeds = np.atleast_1d(speed_rpm)
    pace = np.interp(np.arange(n), np.linspace(0, n, len(speeds)), speeds) / SPEED_RPM
    turns = np.cumsum(pace * (1500 - slip_rpm)) / 60 / RATE_HZ
    off_design = 1 + 6 * (load - 1) ** 2

    def order(multiple: float, velocity_mm_s: float) -> Floats:
        peak_m_s2 = 2**0.5 * velocity_mm_s * 1e-3 * 2 * np.pi * multiple * SPEED_RPM / 60
        phases = rng.uniform(size=(len(CHANNELS), 1))
        peak_m_s2 *= pace ** (3 if multiple == 1 else 2)  # an unbalance grows fastest
        return np.asarray(peak_m_s2 * np.sin(2 * np.pi * (multiple * turns + phases)))

    def noise() -> Floats:
        return rng.standard_normal((len(CHANNELS), n))

    # An offset coupling flexes twice a turn, and adds a little to the orders around that.
    signal = _ROTOR * order(1, run.unbalance_mm_s + 0.7 * offset)
    signal += _ROTOR * order(2, run.misalignment_mm_s + 3.0 * offset)
    signal += _ROTOR * (order(3, 0.1 + 0.5 * offset) + order(4, 0.05 + 0.3 * offset))
    # Vanes pass the cutwater harder, and the flow is rougher, away from best efficiency.
    vanes = order(_VANES, 0.35 * off_design) * (1 + (0.05 + 0.25 * leak) * _slow(n, 4.0, rng))
    signal += _PUMP_END * (vanes + order(2 * _VANES, 0.06 * off_design))
    signal += (
        _MOTOR_END * 0.2 * np.sin(2 * np.pi * _MAGNETIC_HZ * (np.cumsum(pace) - pace) / RATE_HZ)
    )
    casing = 0.07 * off_design * (0.3 + 0.7 * _PUMP_END) * noise()
    # Water jetting through a seal hisses in gusts.
    casing += 0.22 * leak * _PUMP_END * noise() * np.exp(0.4 * _slow(n, 8.0, rng))
    # With too thin an oil film, friction rises and passing balls strike the race.
    passes = np.diff(np.floor(_OUTER_RACE_ORDER * turns + 0.02 * _slow(n, 30, rng)), prepend=0) > 0
    impacts = passes * rng.exponential(size=n)
    housing = 0.025 * noise() + dry * _PUMP_END * (0.04 * noise() + 0.45 * impacts)

    signal += _ring(casing * pace**2, _CASING_HZ * run.stiffness**0.5, damping=0.2)
    signal += _ring(housing * pace**1.5, _HOUSING_HZ * run.stiffness**0.5, damping=0.07)
    signal = signal * np.array(run.sensitivity)[:, None] + run.noise_m_s2 * noise()
    return np.ascontiguousarray(signal.T, np.float32)


def simulate_pump(
    out: Path | str,
    seed: int = 0,
    runs: int = 20,
    seconds: float = 5.95,
    speeds_rpm: Sequence[float] = (),
) -> Path:
    """Write one recording of each state in each run, and return the path of their manifest.

    With `speeds_rpm` there is one at each, and the manifest states it.
    """
    if not all(SPEEDS_RPM[0] <= speed <= SPEEDS_RPM[1] for speed in speeds_rpm):
        raise ValvewatchError("the simulated pump runs at {} to {} rpm".format(*SPEEDS_RPM))
    rng, stated = np.random.default_rng(seed), [[f"{own:g}"] for own in sorted(set(speeds_rpm))]
    rows = [["file", "label", "group", "rate", "unit", *["speed_rpm"] * bool(stated)]]
    with new_directory(Path(out)) as draft:
        for number in range(1, runs + 1):
            run, group = Run.draw(rng), f"run{number:02}"
            for state, cells in product(STATES, stated or [[]]):
                name, severity = "-".join([group, state, *cells]) + ".wav", rng.uniform(0.17, 1.0)
                own_seed, speed_rpm = int(rng.integers(2**31)), float(*cells) or SPEED_RPM
                samples = simulate_state(state, seconds, own_seed, severity, run, speed_rpm)
                soundfile.write(draft / name, samples, RATE_HZ, subtype="FLOAT")
                rows.append([name, state, group, str(RATE_HZ), "m/s2", *cells])
        with (draft / MANIFEST_FILE).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
    return Path(out, MANIFEST_FILE)


def _slow(n: int, corner_hz: float, rng: np.random.Generator) -> Floats:
    """(n,) noise of about unit size that changes no faster than `corner_hz`."""
    at = np.arange(n) * 2 * corner_hz / RATE_HZ
    knots = rng.standard_normal(int(n * 2 * corner_hz / RATE_HZ) + 2)
    return np.interp(at, np.arange(len(knots)), knots)


def _ring(force: Floats, natural_hz: Floats, damping: float) -> Floats:
    """The acceleration of a damped mass on a spring: -r^2 / (1 - r^2 + 2 j damping r)."""
    ratio = np.fft.rfftfreq(force.shape[1], 1 / RATE_HZ) / natural_hz
    response = -(ratio**2) / (1 - ratio**2 + 2j * damping * ratio)
    return np.fft.irfft(np.fft.rfft(force) * response, force.shape[1])
