"""What the training recordings cover: levels and running conditions."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from codegen.ensemble.store import RunningStretch
from edge.basics.arrays import Floats, Indices
from edge.domain.decision import Classes
from edge.ensemble.frontend import FrontEnd
from edge.pump.measures import ZONE_LIMITS_MM_S, Meter, centre, zone
from edge.pump.model import Signal
from edge.pump.speed import SpeedTracker
from trainer.pump.results import Condition
from trainer.pump.spectra import strongest_line_hz
from trainer.pump.windows import tile

_SURVEYED_S = 10  # of each stretch, for velocity


@dataclass(frozen=True)
class Survey:
    """Every training window, end to end."""

    levels: Floats  # (n, channels, fine bands), as the members see them
    fine: Floats  # the same of `tapered_power`
    cells: Floats  # (n, channels, cells)
    rms: Floats  # (n, channels)
    speed_rpm: Floats  # (n,) refined as a gateway does it; NaN if none was stated
    labels: Indices
    recording: Indices

    @classmethod
    def of(cls, stretches: Sequence[RunningStretch], front_end: FrontEnd, classes: Classes) -> Self:
        windows = tile(stretches, front_end.window)

        def measured(batch: Floats) -> Floats:
            spectrum = front_end.spectrum(batch)
            powers = spectrum.power, front_end.tapered_power(spectrum)
            parts = batch.std(axis=-1, keepdims=True), *map(front_end.levels_of, powers)
            return np.concatenate([*parts, front_end.bands.cells(powers[1])], axis=-1)

        ends = 1 + np.arange(3) * (len(front_end.fine_edges_hz) - 1)
        rms, levels, fine, cells = np.split(windows.map(measured), ends, axis=-1)
        speeds = np.concatenate([_speeds_rpm(own, front_end) for own in stretches])
        labels = windows.labels(classes)
        return cls(levels, fine, cells, rms[..., 0], speeds, labels, windows.recordings())


def _speeds_rpm(stretch: RunningStretch, front_end: FrontEnd) -> Floats:
    windows, tracker = tile([stretch], front_end.window), SpeedTracker(front_end.rate_hz)
    if (stated_rpm := stretch.origin.speed_rpm) is None:
        return np.full(len(windows), np.nan)
    each = (windows.samples(slice(i, i + 1))[0] for i in range(len(windows)))
    return np.array([tracker.take(window, stated_rpm).speed_rpm for window in each])


def rms_ranges(rms: Floats) -> list[tuple[float, float]]:
    return list(zip(rms.min(axis=0).tolist(), rms.max(axis=0).tolist(), strict=True))


def healthy_conditions(
    healthy: Sequence[RunningStretch], survey: Survey, signal: Signal
) -> list[Condition]:
    """One for each group, or for each recording if there are not several groups."""
    grouped = len({stretch.origin.group for stretch in healthy}) > 1
    by_name: dict[str, list[RunningStretch]] = defaultdict(list)
    for stretch in healthy:
        by_name[(grouped and stretch.origin.group) or stretch.origin.file].append(stretch)
    meter, conditions = Meter(signal.rate_hz, signal.channels), []
    for name, own in by_name.items():
        heads = [centre(t.samples[:, : round(_SURVEYED_S * signal.rate_hz)]) for t in own]
        velocities = [
            max(channel.get("velocity_mm_s", 0.0) for channel in meter.spectral(head))
            for head in heads
            if meter.knows_units and head.shape[1] >= signal.rate_hz
        ]
        rows = np.isin(survey.recording, [stretch.origin.number for stretch in own])
        speeds = survey.speed_rpm[rows & ~np.isnan(survey.speed_rpm)]
        conditions.append(
            Condition(
                name=name,
                seconds=sum(stretch.samples.shape[1] for stretch in own) / signal.rate_hz,
                rms=rms_ranges(survey.rms[rows]),
                speed_rpm=(float(speeds.min()), float(speeds.max())) if len(speeds) else None,
                line_hz=None if len(speeds) else strongest_line_hz(own, signal),
                velocity_mm_s=float(np.median(velocities)) if velocities else None,
            )
        )
    return conditions


def iso_warnings(conditions: Sequence[Condition]) -> list[str]:
    """Zones C and D are not fit for long-term running, whatever the label says."""
    velocity_mm_s, name = max((c.velocity_mm_s or 0.0, c.name) for c in conditions)
    if velocity_mm_s <= ZONE_LIMITS_MM_S[1]:
        return []
    return [
        f"The data called healthy reaches {velocity_mm_s:.1f} mm/s in {name}, which is zone "
        f"{zone(velocity_mm_s)} of ISO 10816-7 (above {ZONE_LIMITS_MM_S[1]:g} mm/s). The model "
        "will take this for normal; inspect the pump, and check the unit."
    ]
