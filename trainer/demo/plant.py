"""A simulated station: three pumps and a valve, which fail on a schedule."""

import json
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from edge.machinery.machine import Bearing, Machine, Orders
from edge.sources.mqtt_pcm import COUNTER_BYTES
from trainer.pump.simulator import CHANNELS, RATE_HZ, SPEED_RPM, simulate_state
from trainer.readers import Entry
from trainer.valve.simulator import one_valves_rows

STEP_S = 0.595  # half a window, so that a phase changes between two windows
STANDBY, DEAD_SENSOR = "standby", "dead sensor"
DRIVEN = "pump-c"  # its speed varies, and its baseline has seen no fault
LEARNED_RPM = (900, 1200, 1450)
MACHINE = Machine(vanes=6, bearing=(Bearing(name="drive end", orders=Orders(outer=3.57)),))
# Its speed at the start and at the end of a phase, and the damage to its bearing.
_DRIVEN = {
    "1050 rpm": ((1050, 1050), 0.0),
    "speeding up": ((1050, 1330, 1330, 1330, 1330), 0.0),
    "1330 rpm": ((1330, 1330), 0.0),
    "worn bearing": ((1330, 1330), 0.6),
    "ruined bearing": ((1330, 1330), 6.0),
}
_CLASSIFIED: tuple[Mapping[str, str], ...] = (
    {"pump-a": "normal", "pump-b": STANDBY, "valve-1": "normal"},
    {"pump-a": "shaft_deviation", "pump-b": STANDBY, "valve-1": "normal"},
    {"pump-a": STANDBY, "pump-b": "normal", "valve-1": "severe"},
    {"pump-a": STANDBY, "pump-b": "lubrication_failure", "valve-1": "severe"},
    {"pump-a": "normal", "pump-b": DEAD_SENSOR, "valve-1": "normal"},
)
PHASES = tuple({**own, DRIVEN: name} for own, name in zip(_CLASSIFIED, _DRIVEN, strict=True))
ASSETS = tuple(PHASES[0])
CLASSIFIED = tuple(_CLASSIFIED[0])  # their models have learned the faults
_TOPIC = "valvewatch-demo"
_TIMING = "report_interval = 0\nalarms = { on_delay = 2, off_delay = 2, unfamiliar_delay = 4 }"
_VALVE_WEAR = {"normal": (-0.3, -0.3, -0.3), "severe": (2.35, 0.3, 0.3)}


def assets_toml(names: Sequence[str] = ASSETS) -> str:
    """The `[[asset]]` tables of a gateway that watches those assets of this plant."""
    return "\n".join(f'[[asset]]\nname = "{name}"\n{_keys(name)}' for name in names)


def record_driven(folder: Path) -> list[Entry]:
    """The healthy recordings that its baseline learns from."""
    folder.mkdir()
    entries = [
        Entry(folder / f"{rpm}.wav", "normal", unit="m/s2", speed_rpm=rpm) for rpm in LEARNED_RPM
    ]
    for entry, rpm in zip(entries, LEARNED_RPM, strict=True):
        soundfile.write(
            entry.file, simulate_state("normal", 60, rpm, speed_rpm=rpm), RATE_HZ, "FLOAT"
        )
    return entries


def _keys(name: str) -> str:
    if name == "valve-1":
        return f"""bundle = "valve.vwb"
{_TIMING}
captures = {{ rows_before = 15, rows_after = 15, every = 20 }}
source = {{ kind = "mqtt", topic = "{_TOPIC}/{name}" }}
"""
    channels = ", ".join(f'{{ name = "{c.name}", unit = "{c.unit}" }}' for c in CHANNELS)
    bundle, speed, drive = "pump.vwb", str(SPEED_RPM), ""
    if name == DRIVEN:
        bundle, speed = "driven.vwb", '"drive_speed"'
        drive = f'\n[[asset.source]]\nkind = "mqtt"\ntopic = "{_TOPIC}/{name}/drive"\n'
    return f"""bundle = "{bundle}"
{_TIMING}
speed_rpm = {speed}
captures = {{ before = 5, after = 4, every = 20 }}
running = {{ kind = "mqtt", topic = "{_TOPIC}/{name}/run", settle = 1 }}

[[asset.source]]
kind = "mqtt_pcm"
topic = "{_TOPIC}/{name}"
format = "f32le"
rate = {RATE_HZ}
channels = [{channels}]
{drive}"""


class Plant:
    def __init__(self, publish: Callable[[str, bytes], None], phase_s: float) -> None:
        self._publish = publish
        self._phase_steps = 2 * max(round(phase_s / STEP_S / 2), 1)
        self._block = round(STEP_S * RATE_HZ)
        self._steps = count()
        self._signals: dict[str, NDArray[np.float32]] = {}
        self._rows: list[dict[str, object]] = []
        self.phase = PHASES[0]

    def step(self) -> None:
        """Publish the next STEP_S seconds of input."""
        step = next(self._steps)
        number, within = divmod(step, self._phase_steps)
        if within == 0:
            self.phase = PHASES[number % len(PHASES)]
            pumps = (name for name in ASSETS if name.startswith("pump"))
            self._signals = {name: self._vibration(self.phase[name], number) for name in pumps}
            wear = _VALVE_WEAR[self.phase["valve-1"]]
            self._rows = one_valves_rows(wear, self._phase_steps, seed=100 + number)
        speeds = _DRIVEN[self.phase[DRIVEN]][0]
        rpm = np.interp(within + 1, np.linspace(0, self._phase_steps, len(speeds)), speeds)
        self._publish(f"{_TOPIC}/{DRIVEN}/drive", json.dumps({"drive_speed": round(rpm)}).encode())
        for name, signal in self._signals.items():
            block = signal[within * self._block :][: self._block]
            header = (step * self._block).to_bytes(COUNTER_BYTES, "little")
            self._publish(f"{_TOPIC}/{name}/run", b"0" if self.phase[name] == STANDBY else b"1")
            self._publish(f"{_TOPIC}/{name}", header + block.astype("<f4").tobytes())
        self._publish(f"{_TOPIC}/valve-1", json.dumps(self._rows[within]).encode())

    def _vibration(self, condition: str, number: int) -> NDArray[np.float32]:
        state = "normal" if condition in (STANDBY, DEAD_SENSOR) else condition
        seconds, seed = self._phase_steps * STEP_S, 100 + number
        if condition in _DRIVEN:
            speeds, damage = _DRIVEN[condition]
            signal = simulate_state("lubrication_failure", seconds, seed, damage, speed_rpm=speeds)
            return np.asarray(signal, np.float32)
        signal = np.array(simulate_state(state, seconds, seed), np.float32)
        if condition == STANDBY:
            signal *= 0.01  # what reaches it from its neighbour
        if condition == DEAD_SENSOR:
            signal[:, 1] = 0
        return signal
