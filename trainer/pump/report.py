"""`report.html` of a pump model."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from codegen.ensemble.store import RunningStretch
from edge.basics.arrays import Floats
from edge.domain.channels import Channel
from edge.domain.decision import Classes
from edge.ensemble.frontend import FrontEnd
from edge.ensemble.spec import EnsembleSpec
from edge.pump.expected import STEPS_DB
from edge.pump.measures import zone
from trainer.pump.holdout import RISES_DB
from trainer.pump.results import AVERAGE, COACH, FINE, EnsembleScores, PumpResult
from trainer.pump.spectra import Spectra, segment_length
from trainer.report.page import Page
from trainer.report.plots import label, plot

_MOST_PANELS = 8
_POINTS = 700  # of a spectrum, about one for each pixel
_LOWEST_HZ = 5.0
_ORDERS = (1, 2, 3, 4, 6, 8, 12)
_SMOOTHED_BATCHES = 10


def pump_report(
    results: PumpResult, classes: Classes, spec: EnsembleSpec, stretches: Sequence[RunningStretch]
) -> Page:
    sets = [
        [stretch for stretch in stretches if stretch.origin.label == name] for name in classes.names
    ]
    segment = segment_length(sets, spec.rate_hz)
    spectra = [Spectra.of(own, spec.rate_hz, segment) for own in sets]
    found = results.evaluation
    is_measured = any(own.speed_rpm for own in results.conditions)
    rewards = {"coach": found.rewards} if found and found.rewards else {}
    content = {
        "spec": spec,
        "channels": list(zip(spec.channel_names, map(_unit, spec.channels), strict=True)),
        "zone": zone,
        "most_rise_db": RISES_DB[-1],
        "steps_db": STEPS_DB,
        "most_panels": _MOST_PANELS,
        "bin_hz": spec.rate_hz / segment,
        "ways": {"average": AVERAGE, "coach": COACH, "fine": FINE},
        "spectra_plot": _spectra(spec, classes.names, spectra, results.line_hz, is_measured),
        "is_measured": is_measured,
        "weights_plot": found and _weights(found),
        "reward_plot": rewards and _curves(rewards, "Reward"),
        "loss_plot": results.losses and _curves(results.losses, "Cross-entropy"),
    }
    return Page("pump.html", content)


def _unit(channel: Channel) -> str | None:
    return channel.unit and channel.unit.replace("/s2", "/s²")


@plot
def _spectra(
    figure: Figure,
    spec: EnsembleSpec,
    names: Sequence[str],
    spectra: Sequence[Spectra],
    line_hz: float | None,
    is_measured: bool,
) -> None:
    titles, hz = spec.channel_names[:_MOST_PANELS], spectra[0].hz
    figure.set_figheight(1.3 + 1.4 * len(titles))
    panels = figure.subplots(len(titles), sharex=True, squeeze=False)[:, 0]
    shown = (hz >= _LOWEST_HZ) & (hz <= FrontEnd.of(spec).band_hz[-1])
    curves = [_peak_held(hz[shown], own.rms[:, shown]) for own in spectra]
    for channel, (axes, title) in enumerate(zip(panels, titles, strict=True)):
        healthy, *faults = ((at_hz, rms[channel]) for at_hz, rms in curves)
        axes.loglog(*healthy, color="black", linewidth=0.9, zorder=3)
        for curve in faults:
            axes.loglog(*curve, linewidth=0.9)
        axes.text(0.01, 0.97, label(title), transform=axes.transAxes, va="top", weight="bold")
        axes.set_ylabel(f"RMS, {label(_unit(spec.channels[channel]) or 'unit not given')}")
        axes.margins(x=0, y=0.1)
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:g}")
            axis.set_minor_locator(NullLocator())
    panels[-1].set_xlabel("Frequency, Hz")
    if line_hz:
        _mark_orders(
            list(panels),
            line_hz,
            "shaft speed" if is_measured else "the strongest line in velocity",
        )
    legend = panels[0].lines[: len(names)], [label(name) for name in names]
    figure.legend(*legend, loc="outside lower center", ncols=4)


def _peak_held(hz: Floats, rms: Floats) -> tuple[Floats, Floats]:
    """Few enough points to draw on a log axis, without losing a line."""
    starts = np.unique(np.searchsorted(hz, np.geomspace(hz[0], hz[-1], _POINTS)[:-1]))
    return hz[starts], np.maximum.reduceat(rms, starts, axis=-1)


def _mark_orders(panels: Sequence[Axes], line_hz: float, line: str) -> None:
    orders = [order for order in _ORDERS if order * line_hz < panels[0].get_xlim()[1]]
    at_hz = [order * line_hz for order in orders]
    for axes in panels:
        axes.grid(False, axis="x")
        axes.vlines(at_hz, 0, 1, "grey", ":", linewidth=0.7, transform=axes.get_xaxis_transform())
    top = panels[0].secondary_xaxis("top")
    top.set_xticks(at_hz, [f"{order}×" for order in orders])
    top.minorticks_off()
    top.set_xlabel(f"Multiples of {line}, {line_hz:.1f} Hz")


@plot
def _weights(figure: Figure, found: EnsembleScores) -> None:
    figure.set_figheight(max(2.0, 1.2 + 0.35 * len(found.weights)))
    axes, weights = figure.subplots(), np.array(list(found.weights.values()))
    for name, own, end in zip(found.members, weights.T, weights.cumsum(axis=1).T, strict=True):
        axes.barh(range(len(own)), own, left=end - own, label=name)
    axes.set_yticks(range(len(weights)), [label(name) for name in found.weights])
    axes.set(xlim=(0, 1), xlabel="Weight")
    axes.invert_yaxis()
    figure.legend(loc="outside right upper")


@plot
def _curves(figure: Figure, curves: Mapping[str, Sequence[float]], quantity: str) -> None:
    axes = figure.subplots(subplot_kw={"xlabel": "Batch", "ylabel": quantity})
    for name, values in curves.items():
        means = np.convolve(values, np.ones(_SMOOTHED_BATCHES) / _SMOOTHED_BATCHES, "valid")
        axes.plot(_SMOOTHED_BATCHES + np.arange(len(means)), means, label=name)
    figure.legend(loc="outside right upper")
