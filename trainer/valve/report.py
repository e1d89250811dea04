"""`report.html` of a valve model."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from edge.forest.judge import Judge
from trainer.report.page import Page
from trainer.report.plots import plot
from trainer.valve.results import ValveResult
from trainer.valve.sensitivity import insensitive_columns


def valve_report(result: ValveResult, judge: Judge) -> Page:
    spec, model = judge.spec, judge.expectation
    assert model
    shares = model.medium_shares.tolist()
    names = [spec.columns[at].name for at in model.judged]
    content = {
        "medium": {name: 1 / own for name, own in zip(names, shares, strict=True) if own},
        "given": [spec.columns[at] for at in spec.given],
        "lags_s": (model.terms.lags * (spec.pace_s or 0)).tolist(),
        "spec": spec,
        "sensitivity": {own.where: own for own in result.sensitivity},
        "insensitive": insensitive_columns(spec, result.sensitivity),
        "trade_off_plot": result.trade_off and _trade_off(result),
        "search_plot": result.search and _search(result.search.progress),
    }
    return Page("valve.html", content)


@plot
def _trade_off(figure: Figure, result: ValveResult) -> None:
    axes, outcome = figure.subplots(), result.outcome
    axes.plot(*zip(*result.trade_off, strict=True), label="every alarm threshold", clip_on=False)
    point = [outcome.false_alarms.value or 0], [outcome.missed.value or 0]
    axes.plot(*point, "o", label="this model", clip_on=False)
    axes.set(xlabel="False alarms", ylabel="Missed faults", xlim=(0, 1), ylim=(0, 1))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    axes.legend()


@plot
def _search(figure: Figure, progress: Sequence[float]) -> None:
    axes = figure.subplots()
    axes.plot(range(1, len(progress) + 1), progress, ".-")
    axes.set(xlabel="Iteration", ylabel="Cross-validated score")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
