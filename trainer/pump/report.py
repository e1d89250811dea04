"""`report.html` of a pump model."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from markupsafe import Markup

from edge.decision import Classes
from edge.pump.measures import zone
from edge.pump.spec import PumpSpec
from trainer.pump.results import AVERAGE, COACH, FINE, PRIOR, Evaluation, Results
from trainer.pump.survey import Survey
from trainer.report import heading, paragraph, plot, score_tables, table, warning, write_report

_MOST_ROWS = 40
_MOST_PANELS = 8


def write_pump_report(
    path: Path, spec: PumpSpec, classes: Classes, results: Results, survey: Survey
) -> None:
    counts = ", ".join(f"{name} {count:,}" for name, count in results.windows.items())
    page = [
        *map(warning, results.warnings),
        paragraph(
            f"Windows of {spec.window:,} samples ({spec.window / spec.rate_hz:.3g} s) at "
            f"{spec.rate_hz:g} Hz, from {', '.join(_channel_titles(spec))}. "
            f"Windows in training: {counts}."
        ),
    ]
    if not spec.members:
        page.append(
            paragraph(
                "This is a baseline. It knows healthy running only, and calls everything else "
                "unfamiliar without naming a fault."
            )
        )
    if results.evaluation:
        _accuracy(page, results, results.evaluation)
        _coach(page, results.evaluation)
    if spec.members:
        _members(page, results)
    _spectra(page, spec, classes, survey)
    _conditions(page, spec, results)
    if results.notes:
        page += [heading("Notes on the data"), *map(paragraph, results.notes[-_MOST_ROWS:])]
    write_report(path, "Pump model" if spec.members else "Pump baseline", page)


def _accuracy(page: list[Markup], results: Results, found: Evaluation) -> None:
    worst = sorted(found.groups.items(), key=lambda item: -item[1].amc)[:_MOST_ROWS]
    page += [
        heading("Held-out accuracy"),
        paragraph(f"{results.split} The shipped members were then refitted on all the data."),
        *score_tables(found.held_out),
        paragraph(
            "These are of the cheapest class, which the gateway publishes. The most probable class "
            f"has accuracy {found.most_probable.accuracy:.3f} and macro F1 "
            f"{found.most_probable.macro_f1:.3f}. Windows of one recording are alike, so the "
            "intervals are too narrow."
        ),
        heading("Each group while it was held out, dearest first"),
        table(
            ("Group", "Windows", "Accuracy", "Missed", "False alarms", "Cost"),
            [
                (
                    n,
                    s.count,
                    f"{s.accuracy:.3f}",
                    s.missed.count,
                    s.false_alarms.count,
                    f"{s.amc:.3f}",
                )
                for n, s in worst
            ],
        ),
    ]


def _coach(page: list[Markup], found: Evaluation) -> None:
    ways = found.combinations

    def over(rival: str) -> str:
        f1, cost = ways[COACH].macro_f1 - ways[rival].macro_f1, ways[COACH].cost - ways[rival].cost
        return f"{f1:+.3f} in macro F1 and {cost:+.3f} in cost against the {rival}"

    trust = (
        f"Its learning was clearly better than its prior, and {found.trust:.0%} of it is used."
        if found.trust
        else "Its learning was not clearly better than its prior, so it keeps the prior."
    )
    if not found.rewards:
        trust = (
            "It keeps the prior, having nothing to learn from: that takes several members, and "
            "healthy and faulty held-out windows on which they do better than guessing."
        )
    if FINE not in ways:
        stage = "Fine training was skipped, as --quick asks."
    elif found.stage == "fine":
        stage = "Fine training helped, and is kept."
    else:
        stage = "Fine training did not clearly help, so the roughly trained members are kept."
    page += [
        heading("The coach"),
        paragraph(
            f"On the validation folds the coach makes {over(PRIOR)}, its fixed starting "
            f"weights, and {over(AVERAGE)}. {trust} {stage} Scores are sharpened by "
            f"{found.sharpening:g}."
        ),
        table(
            ("Decided by", "Macro F1 of the most probable class", "Cost of the cheapest class"),
            [(n, f"{f.macro_f1:.3f}", f"{f.cost:.3f}") for n, f in (ways | found.members).items()],
        ),
    ]
    size_in = (8.5, 1.2 + 0.35 * len(found.weights))
    with plot(page, "The members' mean weights, by true class.", size_in) as figure:
        axes, weights = figure.subplots(), np.array(list(found.weights.values()))
        for name, own, end in zip(found.members, weights.T, weights.cumsum(axis=1).T, strict=True):
            axes.barh(list(found.weights), own, left=end - own, label=name)
        axes.set(xlim=(0, 1), xlabel="Weight")
        axes.invert_yaxis()
        figure.legend(loc="outside right upper")
    if found.rewards:
        with plot(page, "The coach's reward while it explored.", (8.5, 2.2)) as figure:
            figure.subplots(subplot_kw={"xlabel": "Batch", "ylabel": "Minus the cost"}).plot(
                *_smoothed(found.rewards)
            )


def _members(page: list[Markup], results: Results) -> None:
    page.append(heading("The members"))
    with plot(page, "Training loss on augmented batches of all the data.") as figure:
        axes = figure.subplots(subplot_kw={"xlabel": "Batch", "ylabel": "Cross-entropy"})
        for name, losses in results.losses.items():
            axes.plot(*_smoothed(losses), label=name)
        figure.legend(loc="outside right upper")
    if results.search:
        rows = [
            (t.member, ", ".join(map(str, t.sizes)), f"{t.error:.3f}", "yes" if t.chosen else "")
            for t in results.search
        ]
        page += [
            paragraph("Sizes tried on the first fold. One must beat the first listed clearly."),
            table(("Member", "Layers", "Validation error", "Chosen"), rows),
        ]


def _spectra(page: list[Markup], spec: PumpSpec, classes: Classes, survey: Survey) -> None:
    page.append(heading("Spectra"))
    titles = _channel_titles(spec)[:_MOST_PANELS]
    band_hz = spec.front_end().band_hz
    density_db = 10 * (survey.spectra / np.log(10) + np.log10(2 / spec.rate_hz))
    columns, rows = min(2, len(titles)), (len(titles) + 1) // 2
    caption = "Each class's median power density, with its 10th to 90th percentile."
    with plot(page, caption, (8.5, 0.6 + 2.3 * rows)) as figure:
        for channel, title in enumerate(titles):
            axes = figure.add_subplot(rows, columns, channel + 1)
            axes.set(title=title, xlabel="Hz", ylabel="dB re 1 unit²/Hz")
            for label in range(len(classes.names)):
                own = density_db[survey.labels == label, channel]
                low, middle, high = np.quantile(own, (0.1, 0.5, 0.9), axis=0)
                axes.plot(band_hz, middle, linewidth=1, zorder=3 if label else 4)
                axes.fill_between(band_hz, low, high, alpha=0.15, linewidth=0)
        figure.legend(axes.lines, classes.names, loc="outside upper center", ncols=5)


def _conditions(page: list[Markup], spec: PumpSpec, results: Results) -> None:
    rows = [
        (
            c.name,
            f"{c.seconds:.0f}",
            f"{c.strongest_hz:.1f}",
            f"{c.velocity_mm_s:.2f} ({zone(c.velocity_mm_s)})" if c.velocity_mm_s else "not known",
            ", ".join(f"{least:.3g}–{most:.3g}" for least, most in c.rms),
        )
        for c in results.conditions[:_MOST_ROWS]
    ]
    page += [
        heading("Healthy running that the model covers"),
        paragraph(
            "At another speed or load a healthy pump will be unfamiliar, so record each one in "
            "use. Velocity needs a unit and a second of signal. "
            f"Shown: {len(rows)} of {len(results.conditions)}."
        ),
        table(("Data", "s", "Peak, Hz", "mm/s (zone)", "RMS by channel"), rows),
    ]


def _channel_titles(spec: PumpSpec) -> list[str]:
    return [
        (channel.name or f"channel {position}") + (f" ({channel.unit})" if channel.unit else "")
        for channel, position in zip(spec.channels, spec.positions, strict=True)
    ]


def _smoothed(values: Sequence[float], span: int = 10) -> tuple[Sequence[int], Sequence[float]]:
    means = np.convolve(values, np.ones(span) / span, "valid")
    return range(span, len(values) + 1), means.tolist()
