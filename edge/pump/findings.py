"""Joins what a `Watch` has found to a model's verdict."""

import math
from collections.abc import Sequence
from dataclasses import replace

from edge.domain.decision import NO_CLASS, Quality, Verdict
from edge.domain.evidence import Distance
from edge.domain.summaries import Tracked, graded_levels
from edge.domain.symptoms import MEDIUM, Symptom, grades, names_a_part
from edge.machinery.baseline import Baseline
from edge.machinery.findings import Sign, possible_findings
from edge.machinery.impacts import RISE_DB
from edge.pump.expected import STEPS_DB, SURE_DB

FINDING_DISTANCE = STEPS_DB[0] / SURE_DB  # as of the least rise that is medium


def tracked_findings(baseline: Baseline, channel_names: Sequence[str]) -> tuple[Tracked, ...]:
    """Each finding's rise on each channel. It has a value only while the finding stands."""
    return tuple(
        Tracked(subject=name, measure=finding.value, unit="dB", levels=graded_levels([RISE_DB]))
        for name in dict.fromkeys(channel_names)
        for finding in possible_findings(baseline.machine, baseline.has_speed)
    )


def risen_db(deviation_db: float) -> float:
    """What a `Watch` is told of a verdict's deviation, which may be a fall or NaN."""
    return deviation_db if deviation_db > 0 else 0.0


def with_signs(verdict: Verdict, signs: Sequence[Sign], tracked: Sequence[Tracked]) -> Verdict:
    """Of a verdict on a running machine, by a model that has `tracked` these."""
    if not signs:
        return verdict
    rises_db = {
        (sign.symptom.where, str(sign.symptom.finding)): sign.rise_db
        for sign in reversed(signs)
        if sign.rise_db is not None
    }
    figures = [
        rises_db.get((own.subject, own.measure), value)
        for own, value in zip(tracked, verdict.figures or [math.nan] * len(tracked), strict=True)
    ]
    distance = verdict.distance if verdict.distance > FINDING_DISTANCE else FINDING_DISTANCE
    verdict = replace(verdict, distance=distance, figures=tuple(figures)).with_evidence(
        symptoms=joined_symptoms(verdict.evidence.symptoms or (), signs)
    )
    if verdict.predicted > 0 or verdict.quality is Quality.SENSOR_FAULT:
        return verdict
    predicted = verdict.predicted if len(verdict.probabilities) else NO_CLASS
    return replace(verdict, quality=Quality.UNFAMILIAR, predicted=predicted).with_evidence(
        familiarity=Distance(distance=round(distance, 3))
    )


def joined_symptoms(of_levels: Sequence[Symptom], signs: Sequence[Sign]) -> tuple[Symptom, ...]:
    """The gravest first. A finding is as grave as the rise of the bands that it can explain.

    A damaged bearing can raise any band on any channel, but a line lifts its band by no more than
    its own rise. A shaft line that the levels have graded, window by window, is left to them.
    """
    of_bands = max([MEDIUM, *(own.severity for own in of_levels if not names_a_part(own.finding))])
    graded, found = {own.finding for own in of_levels}, []
    for sign in (sign for sign in signs if sign.symptom.finding not in graded):
        most = max(int(grades(sign.rise_db or 0, STEPS_DB)), MEDIUM)
        severity = min(of_bands, most) if sign.band is None else of_bands
        found.append(sign.symptom.model_copy(update={"severity": severity}))
    return tuple(sorted([*found, *of_levels], key=lambda own: -own.severity))
