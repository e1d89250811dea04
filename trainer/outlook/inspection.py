"""What to inspect, and how soon."""

from typing import NamedTuple

from edge.domain.symptoms import Finding
from edge.valve.symptoms import AS_DRIFT, AS_HEAT
from trainer.outlook.history import Event, title
from trainer.outlook.ranking import Standing

_HOW_SOON = ("Watch", "When convenient", "Plan it", "Soon", "Now")  # by severity
_BEARING = "the bearing at {}: its grease, seals and fit. Have a spare ready"
_COLUMN = "{} against a second instrument; if it reads true, the part that it measures"
_BY_FINDING: dict[str | None, str] = {
    **dict.fromkeys((Finding.OUTER_RACE, Finding.INNER_RACE, Finding.ROLLING_ELEMENT), _BEARING),
    **dict.fromkeys((Finding.CAGE, Finding.BEARING), _BEARING),
    **dict.fromkeys((Finding.ABOVE_EXPECTED, Finding.BELOW_EXPECTED), _COLUMN),
    Finding.SHAFT_1X: "balance, alignment and the feet, starting at {}",
    Finding.SHAFT_2X: "alignment and the coupling, starting at {}",
    Finding.LOOSENESS: "the bolts and bearing seats near {}",
    Finding.VANE_PASS: "the flow, the strainer and the impeller",
    Finding.BROADBAND: "suction pressure and lubrication, and the mounting of the sensor at {}",
    Finding.ELECTRICAL: "the motor's phase currents and air gap",
}
_BY_ALARM: dict[str | None, str] = {
    "still": "why the machine stands still while it is commanded on",
    "stopped": "whether the stop was meant",
    "unlearned": "the capture at this load or speed; if it is healthy, label it and retrain",
    "sensor_fault": "the sensor and its cable",
    "run_signal": "the run signal and its wiring",
    "stale": "the instrument's power and its link to the gateway",
    "journal": "the gateway's disk",
    "model": "the gateway's model; deploy it again or roll back",
}


class Inspection(NamedTuple):
    when: str
    what: tuple[str, ...]  # each follows "Check"


def inspection(standing: Standing, until_s: float | None) -> Inspection | None:
    """None for an asset that needs none."""
    what, outlook = [_answer(alarm) for alarm in standing.alarms], standing.outlook
    if not what and outlook:
        what.append(f"what drives {title(outlook.quantity)}, and the sensor behind it")
    if not what and standing.severity:
        what.append("its latest captures, and whether a shelf holds an alarm back")
    is_due = outlook and until_s is not None and outlook.forecast.early_s <= until_s
    when = _HOW_SOON[max(standing.severity, 2 if is_due else 0)]
    return Inspection(when, tuple(dict.fromkeys(what))) if what else None


def _answer(alarm: Event) -> str:
    kind, _, rest = (alarm.alarm or "").partition(":")
    if kind in _BY_ALARM:
        return _BY_ALARM[kind]
    if kind == "limit":
        return _COLUMN.format(rest.rpartition(":")[0])
    if kind == "fault":
        return f"the machine for the fault that was diagnosed: {alarm.detail}"
    if (alarm.detail or "").endswith(AS_HEAT):
        return f"the cooling at {alarm.where}: flow, strainer, fouling and thermal contact"
    if (alarm.detail or "").endswith(AS_DRIFT):
        return f"the sensor of {alarm.where} against a second instrument"
    if alarm.finding in _BY_FINDING:
        return _BY_FINDING[alarm.finding].format(alarm.where or "the sensor")
    return f"what has changed at {alarm.where or 'the machine'}, starting with the alarm's capture"
