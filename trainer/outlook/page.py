"""The report as one page for a manager."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray

from edge.basics.clock import DAY_S
from edge.domain.messages import SEVERITY_NAMES
from edge.domain.symptoms import HIGH, MEDIUM
from trainer.outlook import wording
from trainer.outlook.cleaning import firsts, means
from trainer.outlook.forecast import Forecast
from trainer.outlook.history import Course, title
from trainer.outlook.ranking import cause
from trainer.outlook.report import AssetReport, Due, Report
from trainer.report.page import write_page
from trainer.report.plots import label, plot

_MOST_PLOTS, _PLOT_POINTS = 6, 400
_MOST_NAMES = 5
_SCARCE = 0.9  # availability below this is a warning
_COLOURS = {"low": "#566472", "medium": "#c27700", "high": "#d1491f", "critical": "#b3261e"}


class Verdict(NamedTuple):
    tone: str
    text: str
    warnings: list[str]


def write_report(report: Report, path: Path) -> None:
    figures = [figure for asset in report.assets if (figure := _figured(asset))][:_MOST_PLOTS]
    write_page(
        path,
        "outlook.html",
        report=report,
        verdict=_verdict(report),
        plots=[(_course_plot(course, own, report.until_s), text) for course, own, text in figures],
        wording=wording,
        severity_names=SEVERITY_NAMES,
        title_of=title,
        cause=cause,
        names=_names,
        sketch=_sketch,
    )


def _names(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + f" and {more} more" * (more > 0)


def _verdict(report: Report) -> Verdict:
    assets, total = report.assets, len(report.assets)
    urgent = [own.name for own in assets if own.standing.severity >= HIGH]
    planned = [own.name for own in assets if own.standing.severity == MEDIUM]
    count, first = len(urgent + planned), assets[0].name
    if total == 1:
        text = f"{first} needs attention." if count else f"{first} has no alarm that needs action."
    elif count:
        text = (
            f"{count} of {total} assets need{'s' * (count == 1)} attention. Look at {first} first."
        )
    else:
        text = "No asset has an alarm that needs action."
    rising = [own for own in assets if own.standing.outlooks]
    lists = {"Act now or soon": urgent, "Plan an inspection": planned}
    if report.until_s is None:
        lists["Heading for a limit"] = [own.name for own in rising]
    else:
        lists[f"May reach a limit by {wording.date(report.until_s, report.span_s)}"] = [
            own.name
            for own in rising
            if any(report.due(outlook) is not Due.AFTER for outlook in own.standing.outlooks)
        ]
    lists["No recent data"] = [own.name for own in assets if report.is_silent(own)]
    lists[f"Data for under {_SCARCE:.0%} of the period"] = [
        own.name for own in assets if report.availability(own) < _SCARCE
    ]
    warnings = [f"{what}: {_names(names)}." for what, names in lists.items() if names]
    return Verdict("bad" if urgent else "caution" if warnings else "good", text, warnings)


def _figured(asset: AssetReport) -> tuple[Course, Forecast | None, str] | None:
    """What to plot of an asset that needs it, with the caption."""
    if outlook := asset.standing.outlook:
        return outlook.course, outlook.forecast, f"{asset.name}: {outlook.text}."
    if asset.standing.severity >= MEDIUM and asset.standing.sketch and asset.deviation:
        return asset.deviation, None, f"{asset.name}: {asset.standing.no_forecast}."
    return None


def _sketch(course: Course, report: Report) -> str:
    """An SVG path in a box of 100 by 24, at least as high as the first limit, broken at gaps."""
    top = max([course.values.max(), *[level.value for level in course.quantity.levels][:1], 1e-9])
    start_s = min(course.time_s[0], report.from_s)
    across = 100 * (course.time_s - start_s) / (report.to_s - start_s)
    down = 23 - 22 * course.values.clip(0) / top
    moves = np.where(np.append(True, _are_gaps(course.time_s)), "M", "L")
    return "".join(
        f"{move}{x:.1f} {y:.1f}h0" for move, x, y in zip(moves, across, down, strict=True)
    )


def _are_gaps(time_s: NDArray[np.float64]) -> NDArray[np.bool_]:
    return np.asarray((waits := np.diff(time_s)) > 3 * np.median(waits))


def _dates(time_s: ArrayLike) -> NDArray[np.float64]:
    """Days since 1970, as matplotlib counts them."""
    return np.asarray(np.divide(time_s, DAY_S))


@plot
def _course_plot(
    figure: Figure, course: Course, forecast: Forecast | None, until_s: float | None
) -> None:
    figure.set_figheight(2.1)
    axes, known = figure.subplots(), np.isfinite(course.values)
    time_s, values = course.time_s[known], course.values[known].astype(float)
    span_s = time_s[-1] - time_s[0]
    width_s = span_s / _PLOT_POINTS
    first = firsts(time_s, np.arange(0, span_s, DAY_S if 0.2 < width_s / DAY_S < 1 else width_s))
    time_s, values = means(time_s, first), means(values, first)
    gaps = np.flatnonzero(_are_gaps(time_s)) + 1
    drawn = _dates(np.insert(time_s, gaps, time_s[gaps])), np.insert(values, gaps, np.nan)
    axes.plot(
        *drawn,
        color="#1c2733",
        linewidth=0.8,
        label="at high load" if forecast and forecast.is_at_high_load else "measured",
    )
    low, high, end_s = values.min(), values.max(), time_s[-1]
    if forecast:
        band, limit, end_s = forecast.band, forecast.level.value, forecast.late_s
        low, high = min(low, limit), max(high, limit)
        axes.fill_between(_dates(band.time_s), band.low, band.high, alpha=0.25, linewidth=0)
        axes.plot(_dates(band.time_s), band.middle, label="trend, with its 80% range")
        reached = _dates([forecast.early_s, forecast.likely_s, forecast.late_s])
        axes.plot(reached, [limit] * 3, "-|", color=_COLOURS[forecast.level.severity], linewidth=3)
    margin = 0.15 * (high - low) or 1.0
    for level in course.quantity.levels:
        if low - margin < level.value < high + margin:
            colour, place = _COLOURS[level.severity], axes.get_yaxis_transform()
            axes.axhline(level.value, color=colour, linewidth=0.8, linestyle="--")
            axes.text(
                1.005, level.value, level.severity, color=colour, va="center", transform=place
            )
    if until_s is not None and time_s[0] < until_s < end_s + span_s:
        named = wording.date(until_s, span_s)
        axes.axvline(until_s / DAY_S, color="#566472", linestyle=":", label=named)
    unit = course.quantity.unit
    axes.set_ylim(low - margin, high + margin)
    axes.set_ylabel(label(title(course.quantity)) + f" [{label(unit or '')}]" * bool(unit))
    axes.xaxis.set_major_locator(locator := AutoDateLocator(maxticks=10))
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    axes.legend(loc="lower left", bbox_to_anchor=(0, 0.97), ncols=3, borderaxespad=0)
