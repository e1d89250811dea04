"""Synthetic histories for the forecasts: of one quantity, and of a field of assets."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from edge.basics.clock import DAY_S, Clock
from edge.domain.messages import SEVERITIES, Alarm
from edge.domain.summaries import DEVIATION, RESIDUAL, SEVERITY, VALUE, Level, Summaries, Tracked
from edge.domain.symptoms import grades
from trainer.field.folder import FieldFolder
from trainer.field.history import add_messages
from trainer.field.hours import add_hours

START_S = 1.7e9
WEARING = ("linear", "quadratic", "exponential", "uneven", "repaired", "in a season")
HEALTHY = ("flat", "seasonal", "stepped", "twice stepped", "settling")


class Simulated(NamedTuple):
    time_s: np.ndarray
    values: np.ndarray
    true_s: float  # when it reaches the limit without its noise


def simulate(kind: str, rng: np.random.Generator, days: float | None = None) -> Simulated:
    """Healthy is 0 and the limit 1.

    Two months to two years of hours or days. Half have gaps, half a daily cycle, a third spikes.
    Noise is 2% to 15% of the limit, and up to 70% of its variance wanders over 2 hours to 4 days.
    Wear begins in the first 70% of the history, and has come 35% to 85% of the way.
    """
    days = days or np.exp(rng.uniform(np.log(60), np.log(730)))
    step = rng.choice([1 / 24, 1.0], p=[0.7, 0.3])
    day = np.arange(0, 8 * days, step)
    count, now = int(days / step), day[int(days / step) - 1]
    onset, reached = (
        rng.choice([0, rng.uniform(0, 0.7)], p=[0.25, 0.75]) * now,
        rng.uniform(0.35, 0.85),
    )
    worn = np.maximum(day - onset, 0) / (now - onset)
    season = np.sin(2 * np.pi * (day / 365.25 + rng.random()))
    first, second = rng.uniform(0.1, 0.98, 2) * now
    match kind:
        case "linear":
            clean = reached * worn
        case "quadratic":
            clean = reached * worn**2
        case "exponential":
            rate = rng.uniform(1, 5)
            clean = reached * np.expm1(np.minimum(rate * worn, 50)) / np.expm1(rate)
        case "uneven":  # a gamma process, whose rise so far varies by a fifth
            clean = rng.gamma(25 * np.diff(worn, prepend=0) + 1e-12).cumsum()
            clean *= reached / clean[count - 1]
        case "repaired":
            repair = rng.uniform(0.3, 0.7) * now
            clean = np.where(day < repair, day / repair, reached * (day - repair) / (now - repair))
        case "in a season":
            clean = reached * worn + rng.uniform(0.03, 0.12) * season
        case "flat":
            clean = 0 * day
        case "seasonal":
            clean = rng.uniform(0.1, 0.7) * season
        case "stepped":
            clean = reached * (day > first)
        case "twice stepped":
            clean = reached / 2 * (1.0 * (day > first) + (day > second))
        case "settling":
            clean = -reached * np.expm1(-np.maximum(day - first, 0) / rng.uniform(0.2, 3))
    cycle = rng.choice([0, rng.uniform(0.05, 0.15)]) * (step < 1)
    clean = clean + cycle * (np.sin(2 * np.pi * (day + rng.random())) - 1)
    true_day = day[np.argmax((clean >= 1) & (day > now))] if kind in WEARING else np.inf

    size, share = np.exp(rng.uniform(np.log(0.02), np.log(0.15))), rng.uniform(0, 0.7)
    kept = np.exp(-step / np.exp(rng.uniform(np.log(1 / 12), np.log(4))))
    wander = lfilter([np.sqrt(1 - kept**2)], [1, -kept], rng.normal(size=count))
    noise = np.sqrt(share) * wander + np.sqrt(1 - share) * rng.normal(size=count)
    noise += 15 * (rng.random(count) < 0.005) * (rng.random() < 1 / 3)
    values = clean[:count] + size * noise
    for start in rng.integers(0, 0.9 * count, rng.choice([0, 3])):
        values[start : start + rng.integers(count // 15)] = np.nan
    return Simulated(START_S + day[:count] * DAY_S, values, START_S + true_day * DAY_S)


def fill_field(path: Path, assets: int, worn: float, columns: int = 16, days: int = 365) -> None:
    """Hours of each column's value and residual, beside three given columns.

    The share `worn` of the assets have one column that wears, to as much as 20 deviations.
    """
    field, rng, steps = FieldFolder(path), np.random.default_rng(0), (4.5, 9.0, 18.0)
    day = np.arange(days * 24) / 24
    time_s = START_S + day * DAY_S
    high = tuple(Level(value=v, severity=s) for v, s in zip(steps, SEVERITIES[1:], strict=True))
    low = tuple(Level(value=-own.value, severity=own.severity, is_high=False) for own in high)
    names = [f"temp_{number}" for number in range(columns)]
    quantities = (
        Tracked(subject="", measure=SEVERITY),
        Tracked(subject="", measure=DEVIATION, levels=high),
        *(Tracked(subject=name, measure=VALUE) for name in ("load", "ambient", "inlet")),
        *(Tracked(subject=name, measure=VALUE, unit="°C") for name in names),
        *(Tracked(subject=name, measure=RESIDUAL, unit="K", levels=high + low) for name in names),
    )
    for number in range(assets):
        given = np.sin(2 * np.pi * day / [[1], [365], [365]]) + rng.normal(0, 0.2, (3, len(day)))
        white, kicks = rng.normal(size=(2, columns, len(day)))
        residuals = 0.8 * white + 0.4 * lfilter([0.2], [1, -0.98], kicks)
        if number < worn * assets:
            onset = rng.uniform(0, 0.8)
            wear = (np.maximum(day / days - onset, 0) / (1 - onset)) ** rng.choice([1, 2])
            residuals[0] += rng.uniform(2, 20) * wear
        deviation = np.abs(residuals).max(axis=0)
        values = 50 + 5 * given.sum(axis=0) + residuals
        means = np.vstack([grades(deviation, steps), deviation, given, values, residuals]).T
        figures = (means[:, None] + np.array([[0], [-0.1], [0.1]])).astype(np.float32)
        figures[:, :, 0] = means[:, :1]
        seconds = np.tile([3600.0, 0.0], (len(day), 1))
        folder = field.asset("station/gateway", name := f"valve-{number + 1:03}")
        add_hours(folder, [Summaries(quantities, time_s, np.full(len(day), 60), seconds, figures)])
        alarms = []
        for seq, level in enumerate(own for own in high if residuals[0, -24:].mean() > own.value):
            at = Clock(lambda: 0).text(time_s[np.argmax(residuals[0] > level.value)])
            alarms.append(
                Alarm(
                    seq=seq, time=at, since=at, asset=name, event="raised", active=True,
                    alarm="unfamiliar", kind="machine", severity=level.severity,
                    finding="above_expected", where=names[0],
                    detail=f"{names[0]} is {level.value} K above the value expected at this load",
                )
            )  # fmt: skip
        add_messages(lambda _, folder=folder: folder, alarms)
