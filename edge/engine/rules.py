"""The safety rules: from what is known at one moment to the condition of each alarm.

Only sound input shows that a condition is absent. Impaired input can still show it present.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum

from edge.bundles.manifest import Manifest
from edge.config.asset import Limit
from edge.domain.decision import Quality, Verdict, severity_of
from edge.domain.messages import SEVERITIES, ActiveAlarm, Severity
from edge.domain.symptoms import LOW, Symptom, names_a_part, steady
from edge.engine.alarms import ABSENT, UNKNOWN, Cause, Condition
from edge.engine.assessment import Assessment, Motion, Reading
from edge.engine.duty import RunCommand
from edge.engine.weighing import Confidence, WeighedChange

STOP_NOTICE_S = 3600.0
_DEADBAND = 0.05
_GROSS = 3.0  # times a high limit; no ordinary transient gets there
_FOR_A_LONG_TIME = "weak, but lasting"


class Mode(Enum):
    JUDGED = "judged"
    SETTLING = "settling"
    OFF = "off"


@dataclass(frozen=True, slots=True)
class Bound:
    """One level of one side of a limit."""

    quantity: str
    value: float
    is_high: bool
    deadband: float
    severity: Severity

    def excess(self, reading: Reading) -> float:
        """How far the reading is beyond this; NaN if it has no value."""
        return reading.highest - self.value if self.is_high else self.value - reading.lowest

    def is_grossly_passed(self, reading: Reading) -> bool:
        return self.is_high and reading.highest >= _GROSS * self.value > 0


def bounds_of(limits: Mapping[str, Sequence[Limit]]) -> dict[str, list[Bound]]:
    """Each alarm's levels, the mildest first."""
    bounds: dict[str, list[Bound]] = {}
    for quantity, levels in limits.items():
        for level in sorted(levels, key=lambda level: SEVERITIES.index(level.severity)):
            for side, value in (("high", level.high), ("low", level.low)):
                if value is not None:
                    deadband = abs(value) * _DEADBAND if level.deadband is None else level.deadband
                    bound = Bound(quantity, value, side == "high", deadband, level.severity)
                    bounds.setdefault(f"limit:{quantity}:{side}", []).append(bound)
    return bounds


def mode(command: RunCommand, motion: Motion, above_a_limit: bool) -> Mode:
    """Evidence of running overrules an off command. A classifier's verdict is no such evidence."""
    if command is RunCommand.SETTLING:
        return Mode.SETTLING
    if command is RunCommand.OFF and not (motion is Motion.RUNNING or above_a_limit):
        return Mode.OFF
    return Mode.JUDGED


def fault(
    verdict: Verdict,
    confidence: Confidence | None,
    manifest: Manifest,
    change: WeighedChange,
    standing: ActiveAlarm | None,
) -> Condition:
    """As severe as its class, or as the proven change from healthy if that is graver."""
    if confidence not in (Confidence.PROVEN, Confidence.LASTING):
        return ABSENT if confidence is Confidence.NONE else UNKNOWN
    classes, index = manifest.classes, verdict.predicted
    name, sound = classes.names[index], verdict.quality is Quality.GOOD
    doubts = {
        f"a guess: {_IMPAIRED.get(verdict.quality)}": not sound,
        "unvalidated: learned from one event": name in manifest.unvalidated,
        _FOR_A_LONG_TIME: confidence is Confidence.LASTING,
    }
    doubt = "; ".join(text for text, holds in doubts.items() if holds)
    grade = verdict.grade  # what proves a new fault also proves how large it is
    if standing and standing.predicted == name:
        grade = max(change.severity, min(grade, standing.grade))
    severity = severity_of(verdict.quality, index, grade, len(classes.names), classes.ordered)
    cause = Cause(
        SEVERITIES[severity - 1] if confidence is Confidence.PROVEN else "low",
        f"{name} ({doubt})" if doubt else name,
        name,
        at_least=not sound or verdict.coarse,
    )
    return _located(cause, verdict, _symptom_to_name(verdict, standing))


_IMPAIRED = {
    Quality.UNFAMILIAR: "the input is unfamiliar",
    Quality.SENSOR_FAULT: "a sensor is faulty",
    Quality.STALE: "some input is stale",
}


def unfamiliar(
    verdict: Verdict, change: WeighedChange, fault: Confidence | None, standing: ActiveAlarm | None
) -> Condition:
    """A proven fault that looks as it did in training explains the change, and alarms itself."""
    explained = fault is Confidence.PROVEN and verdict.quality is Quality.GOOD
    if explained or change.confidence is Confidence.NONE:
        return ABSENT
    symptom = _symptom_to_name(verdict, standing)
    if not symptom or change.confidence not in (Confidence.PROVEN, Confidence.LASTING):
        return UNKNOWN
    is_weak = change.confidence is Confidence.LASTING and not verdict.evidence.symptoms
    sound = verdict.quality in (Quality.GOOD, Quality.UNFAMILIAR) and not verdict.coarse
    cause = Cause(
        SEVERITIES[max(change.severity, LOW) - 1],
        f"{symptom.text} ({_FOR_A_LONG_TIME})" if is_weak else symptom.text,
        at_least=not sound or verdict.grade > max(change.severity, LOW),
    )
    return _located(cause, verdict, symptom)


def unlearned(verdict: Verdict, confidence: Confidence | None) -> Condition:
    if (point := verdict.evidence.unlearned) and confidence is Confidence.PROVEN:
        return Cause("low", point.text, where=point.where)
    return ABSENT if confidence is Confidence.NONE else UNKNOWN


def _symptom_to_name(verdict: Verdict, standing: ActiveAlarm | None) -> Symptom | None:
    """The leading one. But an alarm keeps its own while no other is graver or says more."""
    first = next(iter(verdict.symptoms), None)
    if not (first and standing):
        return first
    if names_a_part(standing.finding) and not names_a_part(first.finding):
        return first.model_copy(update={"finding": standing.finding, "where": standing.where})
    for own in verdict.symptoms:
        if (steady(own.finding), own.where) == (steady(standing.finding), standing.where):
            says_less = names_a_part(first.finding) and not names_a_part(own.finding)
            is_passed = first.severity > max(own.severity, standing.grade)
            return first if says_less or is_passed or own.severity < first.severity - 1 else own
    return first


def _located(cause: Cause, verdict: Verdict, symptom: Symptom | None) -> Cause:
    finding, where = (symptom.finding, symptom.where) if symptom else (None, None)
    return replace(cause, finding=finding, where=where, deviation=verdict.shown_deviation)


def sensor_fault(assessment: Assessment, mode: Mode) -> Condition:
    """At rest, instruments may be switched off with their machine."""
    if mode is not Mode.JUDGED:
        return UNKNOWN
    if assessment.defect:
        return Cause("medium", assessment.defect)
    return UNKNOWN if assessment.verdict.quality is Quality.STALE else ABSENT


def limit(bound: Bound, reading: Reading, before: Reading, active: bool, mode: Mode) -> Condition:
    """An active alarm holds until the reading is a deadband inside. `before` is the one before.

    Two in a row beyond the limit, one of them by far, wait for no delay and no settling.
    """
    gross = bound.is_grossly_passed(reading) or bound.is_grossly_passed(before)
    urgent = gross and bound.excess(reading) > 0 and bound.excess(before) > 0
    if mode is Mode.SETTLING and not urgent:
        return UNKNOWN
    resting = mode is Mode.OFF and not bound.is_high  # a machine at rest is meant to read low
    if not resting and bound.excess(reading) > -bound.deadband * active:
        worst, side = (reading.highest, "above") if bound.is_high else (reading.lowest, "below")
        detail = f"{bound.quantity} is {worst:.4g}, {side} {bound.value:g}"
        return Cause(bound.severity, detail, urgent=urgent)
    return ABSENT if reading.whole else UNKNOWN


def gravest_level(
    levels: Sequence[Bound],
    reading: Reading,
    before: Reading,
    standing: ActiveAlarm | None,
    mode: Mode,
) -> Condition:
    """`levels` come mildest first. Each that the alarm has reached holds by its own deadband."""
    rank = SEVERITIES.index(standing.severity) if standing else -1
    found = [
        limit(bound, reading, before, SEVERITIES.index(bound.severity) <= rank, mode)
        for bound in levels[1:]
    ]
    found.insert(0, limit(levels[0], reading, before, standing is not None, mode))
    causes = [condition for condition in found if isinstance(condition, Cause)]
    if not causes:
        return found[0]
    if not standing and causes[0].urgent:  # a graver level's delay must not hold it back
        causes = [cause for cause in causes if cause.urgent]
    return replace(causes[-1], at_least=UNKNOWN in found)


def watches(bound: Bound, command: RunCommand, quality: Quality) -> bool:
    """A stop that nobody explained may be a standby pump or a trip: low limits cannot tell."""
    return (
        bound.is_high
        or quality is not Quality.STOPPED
        or command in (RunCommand.ON, RunCommand.OFF)
    )


def still(command: RunCommand, motion: Motion, sound: bool) -> Condition:
    if command is RunCommand.ON and motion is Motion.STILL:
        return Cause("critical", "commanded on, yet still")
    if sound and command is not RunCommand.SETTLING:
        return ABSENT if command is RunCommand.OFF or motion is not Motion.STILL else UNKNOWN
    return UNKNOWN


def run_signal(command: RunCommand, mode: Mode, sound: bool) -> Condition:
    if command is RunCommand.CHATTERING:
        return Cause("medium", "the run command keeps changing, so it is ignored")
    if command is RunCommand.GARBLED:
        return Cause("medium", "the run command must be 1, 0, true, false, on or off")
    if command is RunCommand.OFF and mode is Mode.JUDGED:
        return Cause("medium", "commanded off, yet running")
    return ABSENT if command is RunCommand.ON or (command is RunCommand.OFF and sound) else UNKNOWN


def unexplained_stop(command: RunCommand, motion: Motion, stopped_s: float | None) -> Condition:
    """`stopped_s` is the time since it last ran, or None if it has not been seen running."""
    explained = command in (RunCommand.ON, RunCommand.OFF, RunCommand.SETTLING)
    if explained or stopped_s is None or stopped_s >= STOP_NOTICE_S:
        return ABSENT
    if motion is Motion.STILL:
        return Cause("low", "it has stopped, or its sensors have come off")
    return UNKNOWN if motion is Motion.UNKNOWN else ABSENT
