"""Debounced, shelvable alarms, after ISA-18.2."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from edge.config import AlarmTiming
from edge.mqtt.messages import ActiveAlarm, AlarmKind, Severity
from edge.records import Record

INSTRUMENT_ALARMS = ("sensor_fault", "stale", "journal", "model", "run_signal")
_AT_ONCE = ("journal", "model")
_LASTING = ("unfamiliar", "run_signal")


@dataclass(frozen=True, slots=True)
class Cause:
    """A condition that is present."""

    severity: Severity
    detail: str


# A cause, or None where the condition is known to be absent. An alarm that is not named cannot be
# judged and stays as it is: bad input clears nothing.
Conditions = Mapping[str, Cause | None]


@dataclass(frozen=True, slots=True)
class Change:
    alarm: ActiveAlarm
    active: bool


class SavedAlarms(Record):
    active: tuple[ActiveAlarm, ...] = ()
    announced: tuple[ActiveAlarm, ...] = ()


@dataclass(slots=True)
class _Timer:
    present_s: float = 0.0
    absent_s: float = 0.0
    other_s: dict[str, float] = field(default_factory=dict)  # lead of other faults over the named


class Alarms:
    """`active` is what is true, and `announced` what subscribers were last told."""

    def __init__(self, timing: AlarmTiming, saved: SavedAlarms) -> None:
        self._timing = timing
        self._timers: dict[str, _Timer] = {}
        self.active = {alarm.alarm: alarm for alarm in saved.active}
        self._announced = {alarm.alarm: alarm for alarm in saved.announced}
        self.unsaved = False

    def advance(self, conditions: Conditions, elapsed_s: float, time: str) -> None:
        """`conditions` held for `elapsed_s`, up to the UTC `time`."""
        for name, cause in conditions.items():
            if cause:
                self._present(name, cause, elapsed_s, time)
            elif name in self._timers or name in self.active:
                self._absent(name, elapsed_s)

    def forget_pending(self) -> None:
        self._timers = {name: t for name, t in self._timers.items() if name in self.active}

    def keep_only(self, names: Collection[str]) -> None:
        """Clear the alarms that the config no longer has."""
        for name in self.active.keys() - names:
            self._set(name, None)

    def acknowledge(self, name: str | None) -> list[str]:
        """Acknowledge one active alarm or all, and say which were waiting."""
        waiting = [n for n, a in self.active.items() if name in (None, n) and not a.acknowledged]
        for each in waiting:
            self._set(each, self.active[each].model_copy(update={"acknowledged": True}))
        return waiting

    def changes(self, shelved: bool) -> list[Change]:
        """What to announce. A shelf holds back raising, and whatever outlasts it is raised then."""
        if not (self.active or self._announced):
            return []
        found = [Change(a, False) for n, a in self._announced.items() if n not in self.active]
        for name, alarm in self.active.items():
            told = self._announced.get(name)
            is_new = told is None or (told.since, told.detail) != (alarm.since, alarm.detail)
            if is_new and not shelved:
                found.append(Change(alarm, True))
        for change in found:
            self._announced.pop(change.alarm.alarm, None)
            if change.active:
                self._announced[change.alarm.alarm] = change.alarm
            self.unsaved = True
        return found

    def save(self) -> SavedAlarms:
        self.unsaved = False
        return SavedAlarms(
            active=tuple(self.active.values()), announced=tuple(self._announced.values())
        )

    def _present(self, name: str, cause: Cause, elapsed_s: float, time: str) -> None:
        timer = self._timers.setdefault(name, _Timer())
        timer.absent_s = 0.0
        timer.present_s += elapsed_s
        if name in self.active:
            if name != "fault" or not self._overtakes(timer, cause.detail, elapsed_s):
                return
        elif timer.present_s < self._on_delay_s(name):
            return
        kind: AlarmKind = "instrument" if name in INSTRUMENT_ALARMS else "machine"
        self._set(
            name,
            ActiveAlarm(
                alarm=name, kind=kind, severity=cause.severity, detail=cause.detail, since=time
            ),
        )

    def _overtakes(self, timer: _Timer, fault: str, elapsed_s: float) -> bool:
        """Whether another fault than the alarm's has now been diagnosed for a whole on delay."""
        if fault == self.active["fault"].detail:
            timer.other_s = {other: max(s - elapsed_s, 0.0) for other, s in timer.other_s.items()}
            return False
        timer.other_s[fault] = timer.other_s.get(fault, 0.0) + elapsed_s
        if timer.other_s[fault] < self._timing.on_delay:
            return False
        timer.other_s.clear()
        return True

    def _absent(self, name: str, elapsed_s: float) -> None:
        timer = self._timers.setdefault(name, _Timer())
        if name in self.active:
            timer.absent_s += elapsed_s
            if timer.absent_s >= self._timing.off_delay:
                self._set(name, None)
                del self._timers[name]
            return
        # The on delay runs back at half speed, so a fault that comes and goes still gets through.
        timer.present_s -= elapsed_s / 2
        if timer.present_s <= 0:
            del self._timers[name]

    def _on_delay_s(self, name: str) -> float:
        if name in _LASTING:
            return self._timing.unfamiliar_delay
        return 0.0 if name in _AT_ONCE else self._timing.on_delay

    def _set(self, name: str, alarm: ActiveAlarm | None) -> None:
        self.unsaved = True
        if alarm:
            self.active[name] = alarm
        else:
            del self.active[name]
