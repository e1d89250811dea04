"""A simulated rig: a shaft, vanes, the mains, flow noise, and a bearing that may be damaged."""

from dataclasses import dataclass

import numpy as np

from edge.domain.symptoms import Finding
from edge.machinery.machine import Bearing, Machine

DRIVE_END = Bearing(name="drive end", balls=9, ball_mm=7.94, pitch_mm=39.04)


@dataclass(frozen=True)
class Rig:
    rate_hz: float = 12000
    rpm: float = 1470
    stated_rpm: float = 1450
    bearing: Bearing = DRIVE_END
    vanes: int = 6
    resonance_hz: float = 3100
    slip: float = 0.005  # by which the bearing runs slower than its geometry
    jitter: float = 0.005  # of the time between two impacts
    load_zone: float = 0.8  # how deeply passing through the load modulates them
    flow_pulses: float = 0.0  # how deeply the vanes modulate the flow's noise

    @classmethod
    def draw(cls, rng):
        rate_hz = float(rng.choice([2000, 5000, 12000, 25600]))
        rpm = rng.choice([740, 985, 1470, 1770, 2950]) * rng.uniform(0.99, 1.01)
        balls = int(rng.integers(7, 15))
        return cls(
            rate_hz,
            rpm,
            stated_rpm=rpm * rng.uniform(0.94, 1.06),
            bearing=Bearing(balls=balls, ball_mm=rng.uniform(160, 210) / balls, pitch_mm=100),
            vanes=int(rng.integers(3, 8)),
            resonance_hz=rate_hz * rng.uniform(0.12, 0.42),
            slip=rng.uniform(-0.005, 0.015),
            jitter=rng.uniform(0, 0.015),
            load_zone=rng.uniform(0.4, 1),
            flow_pulses=rng.uniform(0, 0.6),
        )

    @property
    def machine(self):
        bearing = (self.bearing,)
        return Machine(speed_rpm=self.stated_rpm, vanes=self.vanes, line_hz=50, bearing=bearing)

    def run(self, seconds=6.0, damage=None, size=1.0, mm_s=None, hum_mm_s=0.2, seed=0):
        """(1, samples) in m/s2. `size` is the impacts' RMS over the noise's.

        `mm_s` maps orders to RMS velocities.
        """
        rng, n = np.random.default_rng(seed), round(seconds * self.rate_hz)
        t = np.arange(n) / self.rate_hz
        wander = 0.001 * np.sin(2 * np.pi * (0.2 * t + rng.uniform()))
        turns = np.cumsum(1 + wander) * self.rpm / 60 / self.rate_hz
        pulses = 1 + self.flow_pulses * np.cos(2 * np.pi * self.vanes * turns)
        signal = 0.2 * rng.standard_normal(n) * pulses
        tones = {1: 1.2, 2: 0.4, 3: 0.1, 4: 0.05, self.vanes: 0.3} | (mm_s or {})
        cycles = [(k * turns, k * self.rpm / 60, v) for k, v in tones.items()]
        for phase, hz, velocity in [*cycles, (100 * t, 100, hum_mm_s)]:
            peak = 2**0.5 * velocity * 2e-3 * np.pi * hz
            signal += peak * np.sin(2 * np.pi * (phase + rng.uniform()))
        if damage:
            ringing = self._ring(self._impacts(damage, turns, rng))
            signal += 0.2 * size * ringing / ringing.std()
        return signal[None].astype(np.float32)

    def _impacts(self, damage, turns, rng):
        fault = next(f for f in self.machine.faults() if f.finding is damage)
        steps = 1 + self.jitter * rng.standard_normal(int(turns[-1] * fault.order * 0.97))
        at = np.cumsum(steps) / (fault.order * (1 - self.slip))
        at = at[at < turns[-1]]
        moves = damage in (Finding.INNER_RACE, Finding.ROLLING_ELEMENT)
        load = 1 + moves * self.load_zone * np.cos(2 * np.pi * fault.sideband * at)
        force = np.zeros(len(turns))
        force[np.searchsorted(turns, at)] = load * rng.lognormal(0, 0.2, len(at))
        return force

    def _ring(self, force):
        ratio = np.fft.rfftfreq(len(force), 1 / self.rate_hz) / self.resonance_hz
        return np.fft.irfft(
            np.fft.rfft(force) * ratio**2 / (1 - ratio**2 + 0.1j * ratio), len(force)
        )
