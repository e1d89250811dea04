"""The page of an analysis, with marked spectra."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from edge.basics.arrays import Floats
from edge.machinery.findings import channel_name, has_unit
from edge.machinery.lines import sample
from edge.machinery.spectra import ORDERS, STEPS
from edge.machinery.strengths import fault_strengths, tones
from trainer.analysis.marks import PARTS, Mark, envelope_marks, velocity_marks
from trainer.analysis.result import Analysis
from trainer.report.page import write_page
from trainer.report.plots import label, plot

_MOST_CHANNELS = 8
_SHOWN_ORDERS = 12  # or as many as the marks need
_LOWEST_ORDER = 0.3  # below it, integration blows up the sensor's drift
_LEAST_DEPTH_SHOWN = 20  # %, so that noise looks like noise


@dataclass(frozen=True)
class _Section:
    name: str
    band_hz: tuple[float, float]
    velocity_plot: str
    envelope_plot: str
    unit: str | None
    tones: list[tuple[str, float, float]]  # name, Hz, velocity
    faults: list[tuple[str, float, list[str]]]  # name, Hz, depths


def write_analysis(analysis: Analysis, path: Path) -> None:
    """Channels with a finding come first."""
    rows = dict.fromkeys([*(sign.row for sign in analysis.signs), *range(len(analysis.channels))])
    sections = [_section(analysis, row) for row in list(rows)[:_MOST_CHANNELS]]
    path.parent.mkdir(parents=True, exist_ok=True)
    write_page(path, "analysis.html", analysis=analysis, sections=sections)


def _section(analysis: Analysis, row: int) -> _Section:
    spectra, machine, has_speed = analysis.spectra, analysis.machine, bool(analysis.stated_rpm)
    shaft_hz, signs = spectra.speed_rpm / 60, [sign for sign in analysis.signs if sign.row == row]
    band = next((s.band for s in signs if s.band is not None), spectra.clearest_bands()[row])
    unit = "mm/s" if has_unit(analysis.channels[row]) else None

    marks, part_marks = velocity_marks(machine, shaft_hz), envelope_marks(machine)
    found = tones(spectra, machine)
    lines = {f"{k}x": tone for k, tone in enumerate(found.shaft, 1)}
    named = {**lines, "vane pass": found.vane_pass, "twice line": found.twice_line}
    depths = [
        (
            f"{PARTS[each.fault.finding][0]} of {each.fault.bearing}",
            each.fault.order * shaft_hz,
            [f"{depth:.0%}" for depth in (*each.harmonics[row], each.sidebands[row].mean())],
        )
        for each in fault_strengths(spectra, machine)
    ]
    hz_per_order = None if has_speed else shaft_hz
    return _Section(
        channel_name(analysis.channels, row),
        spectra.bands[band],
        _spectrum(
            np.sqrt(spectra.velocity[row]) * (ORDERS >= _LOWEST_ORDER),
            f"velocity, {unit} RMS" if unit else "velocity, not calibrated",
            marks if has_speed else [],
            [(str(s.symptom.finding), s.orders) for s in signs if s.band is None],
            hz_per_order,
        ),
        _spectrum(
            100 * np.sqrt(spectra.envelope[row, band]),
            "modulation, %",
            part_marks if has_speed else [],
            [(str(s.symptom.finding), s.orders) for s in signs if s.band == band],
            hz_per_order,
            _LEAST_DEPTH_SHOWN,
        ),
        unit,
        [
            (name, float(tone.order[row]) * shaft_hz, float(tone.velocity_mm_s[row]))
            for name, tone in named.items()
            if has_speed and tone and tone.order[row]
        ],
        depths if has_speed else [],
    )


@plot
def _spectrum(
    figure: Figure,
    sizes: Floats,
    quantity: str,
    marks: list[Mark],
    findings: list[tuple[str, tuple[float, ...]]],
    hz_per_order: float | None,
    least_top: float = 0,
) -> None:
    """Against orders, or against Hz if there is no speed."""
    axes: Axes = figure.subplots()
    scale = hz_per_order or 1
    needed = [order for mark in marks for order in mark.orders]
    needed += [order for _, orders in findings for order in orders]
    last = ORDERS[-1] if hz_per_order else min(max([_SHOWN_ORDERS, *needed]) + 0.5, ORDERS[-1])
    shown = last >= ORDERS
    axes.plot(scale * ORDERS[shown], sizes[shown], linewidth=0.9, zorder=3)
    for mark in marks:
        axes.vlines(
            mark.orders,
            0,
            1,
            transform=axes.get_xaxis_transform(),
            colors=mark.colour,
            linestyles="dashed",
            linewidths=0.8,
            label=mark.name,
        )
    top = max(1.15 * float(sizes[shown].max()), least_top) or 1
    for name, orders in findings:
        at = np.array(orders)
        heights = sample(sizes, at * STEPS) + 0.05 * top
        axes.plot(scale * at, heights, "v", color="tab:red", label=label(f"found: {name}"))
    axes.set(xlim=(0, scale * last), ylim=(0, top), ylabel=quantity)
    axes.set_xlabel("Hz" if hz_per_order else "orders of shaft speed")
    if not hz_per_order:
        axes.set_xticks(range(0, int(last) + 1, 1 if last < 20 else 2))
    if marks or findings:
        figure.legend(loc="outside upper right", ncols=6)
