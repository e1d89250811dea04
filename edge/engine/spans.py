"""Which part of a capture a label is about."""

from collections.abc import Collection, Sequence
from itertools import groupby
from statistics import median

from edge.domain.capture import ROUTINE, RUNNING, Judged, Judgement, Reason
from edge.domain.decision import Quality, Verdict
from edge.engine.alarms import INSTRUMENT_ALARMS
from edge.engine.assessment import Motion
from edge.pump.speed import SAME_SPEED


def judged_as(verdict: Verdict, motion: Motion, present: Collection[str]) -> Judged:
    """`present` are the alarms whose conditions are. An unlearned point is no sign of a fault."""
    if verdict.quality in (Quality.SENSOR_FAULT, Quality.STALE):
        return "impaired"
    if verdict.quality is Quality.STOPPED or motion is Motion.STILL:
        return "stopped"
    if set(present).difference(INSTRUMENT_ALARMS, ["unlearned"]) or verdict.predicted > 0:
        return "abnormal"
    if verdict.quality is Quality.UNFAMILIAR:
        return "unjudged" if verdict.evidence.unlearned and not verdict.symptoms else "abnormal"
    return "normal" if verdict.predicted == 0 else "unjudged"


def choose_span(verdicts: Sequence[Judgement], trigger: int, reason: Reason) -> range:
    """The longest stretch that was judged alike, of the kind that `reason` is about.

    `trigger` indexes the verdict at which the capture was asked for. A stretch that had ended by
    then may belong to another event.
    """

    def rank(stretch: range) -> tuple[int, ...]:
        judged, quality = verdicts[stretch.start].judged, verdicts[stretch.start].quality
        if reason in ROUTINE:
            return judged in RUNNING, True, len(stretch)
        is_unlearned = judged == "unjudged" and quality is Quality.UNFAMILIAR
        prompted = judged == "abnormal" or (is_unlearned and trigger in stretch)
        return prompted, is_unlearned or judged not in RUNNING, len(stretch)

    keys = [(v.judged, v.motion, v.state if reason in ROUTINE else None) for v in verdicts]
    runs = (list(run) for _, run in groupby(range(len(keys)), keys.__getitem__))
    span = max((range(run[0], run[-1] + 1) for run in runs if run[-1] >= trigger), key=rank)
    at_trigger, last = verdicts[trigger], verdicts[span[-1]]
    if reason not in ROUTINE and trigger in span and at_trigger.quality is Quality.GOOD:
        # A model wavers between faults that are alike, so only the ends can be another fault.
        same = [index for index in span if verdicts[index].state == at_trigger.state]
        return range(same[0], same[-1] + 1)
    if reason in ROUTINE and last.stop - last.start > 1:
        # The window beside a change may hold its beginning, or its end.
        return range(span.start + (span.start > 0), span.stop - (span.stop < len(keys))) or span
    return span


def at_one_speed(verdicts: Sequence[Judgement], span: range) -> tuple[range, float | None]:
    """The longest part of `span` that one speed describes, and that speed if it is known."""
    runs: list[tuple[int, list[float]]] = []
    for index in span:
        speed_rpm = verdicts[index].speed_rpm or 0.0
        first_rpm = runs[-1][1][0] if runs else -1.0
        if first_rpm / SAME_SPEED <= speed_rpm <= first_rpm * SAME_SPEED:
            runs[-1][1].append(speed_rpm)
        else:
            runs.append((index, [speed_rpm]))
    start, speeds = max(runs, key=lambda run: len(run[1]))
    return range(start, start + len(speeds)), round(median(speeds), 1) or None
