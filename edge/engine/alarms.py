"""Debounced, shelvable alarms, after ISA-18.2."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import Enum

from edge.basics.clock import Clock
from edge.basics.records import Record
from edge.config.asset import AlarmTiming
from edge.domain.messages import SEVERITIES, ActiveAlarm, AlarmKind, Severity
from edge.domain.symptoms import Finding, names_a_part, steady

INSTRUMENT_ALARMS = ("sensor_fault", "stale", "journal", "model", "run_signal")
_AT_ONCE = ("journal", "model")
_LASTING = ("unfamiliar", "unlearned", "run_signal")
# How fast an on delay runs back. A condition that is there a twentieth of the time gets through,
# and a graver cause that shows in a fifth of an alarm's input raises its severity.
_WHILE_ABSENT, _WHILE_OTHER = 1 / 20, 1 / 4


@dataclass(frozen=True, slots=True)
class Cause:
    """A condition that is present."""

    severity: Severity
    detail: str
    predicted: str | None = None  # a fault's class
    urgent: bool = False  # it waits for no delay
    at_least: bool = False  # from impaired input, so it may worsen an alarm and never ease one
    finding: Finding | None = None
    where: str | None = None
    deviation: float | None = None


class NoCause(Enum):
    ABSENT = "absent"
    UNKNOWN = "unknown"  # it cannot be judged, and its alarm stays as it is


ABSENT, UNKNOWN = NoCause.ABSENT, NoCause.UNKNOWN
Condition = Cause | NoCause
Conditions = Mapping[str, Condition]
_Key = tuple[int, str | None, Finding | None]


@dataclass(frozen=True, slots=True)
class Change:
    alarm: ActiveAlarm
    active: bool


class SavedAlarms(Record):
    active: tuple[ActiveAlarm, ...] = ()
    announced: tuple[ActiveAlarm, ...] = ()


@dataclass(slots=True)
class _Timer:
    """The causes that wait to raise an alarm or to take it over, with the time each has held."""

    waiting: dict[_Key, tuple[Cause, float]] = field(default_factory=dict)
    absent_s: float = 0.0
    displaced_s: float = 0.0  # since the active alarm's own cause, or a graver, last showed

    def run_back(self, seconds: float, but: _Key | None = None) -> None:
        self.waiting = {
            key: (cause, held_s - seconds * (key != but))
            for key, (cause, held_s) in self.waiting.items()
            if key == but or held_s > seconds
        }


class Alarms:
    """`active` is what is true, and `announced` what subscribers were last told."""

    def __init__(self, timing: AlarmTiming, saved: SavedAlarms, clock: Clock) -> None:
        self._timing, self._clock = timing, clock
        self._timers: dict[str, _Timer] = {}
        self.active = {alarm.alarm: _with_class(alarm) for alarm in saved.active}
        self._announced = {alarm.alarm: alarm for alarm in saved.announced}
        self.unsaved = self._repeat = False

    def advance(self, conditions: Conditions, elapsed_s: float, now: float) -> None:
        """`conditions` held for `elapsed_s`, up to `now`."""
        for name, condition in conditions.items():
            if isinstance(condition, Cause):
                self._present(name, condition, elapsed_s, now)
            elif condition is ABSENT and (name in self._timers or name in self.active):
                self._absent(name, elapsed_s)

    @property
    def is_idle(self) -> bool:
        return not (self.active or self._timers)

    def is_waiting(self, conditions: Conditions) -> bool:
        """Whether time alone could raise or clear one, if these `conditions` hold."""
        return any(
            _key(condition) != _key(self.active[name]) if name in self.active else True
            for name, condition in conditions.items()
            if isinstance(condition, Cause)
        ) or any(conditions.get(name, ABSENT) is ABSENT for name in self.active)

    def keep_only(self, names: Collection[str]) -> None:
        """Clear the alarms that the config no longer has."""
        for name in self.active.keys() - names:
            self._set(name, None)

    def recall(self, told: Collection[ActiveAlarm]) -> None:
        """Subscribers were `told` these, and may have missed ours."""
        recalled = {alarm.alarm: _with_class(alarm) for alarm in told}
        self.active, self._announced = recalled | self.active, recalled | self._announced
        self._repeat, self.unsaved = True, True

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
            if not shelved and (self._repeat or told is None or _news(told) != _news(alarm)):
                found.append(Change(alarm, True))
        self._repeat = False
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

    def _present(self, name: str, cause: Cause, elapsed_s: float, now: float) -> None:
        timer, key = self._timers.setdefault(name, _Timer()), _key(cause)
        timer.absent_s = 0.0
        timer.run_back(elapsed_s * _WHILE_OTHER, but=key)
        standing = _key(self.active[name]) if name in self.active else (-1, None, None)
        graver, delay_s = key[0] > standing[0], self._on_delay_s(name)
        if graver or key == standing:
            timer.displaced_s = 0.0
        if key == standing or (cause.at_least and not graver):
            return
        held_s = timer.waiting.get(key, (cause, 0.0))[1] + elapsed_s
        timer.waiting[key] = cause, min(held_s, delay_s)
        if graver:
            rivals = [entry for own, entry in timer.waiting.items() if own[0] > standing[0]]
            if cause.urgent:
                self._raise(name, cause, now)
            elif sum(held_s for _, held_s in rivals) >= delay_s:
                self._raise(name, max(rivals, key=lambda entry: entry[1])[0], now)
            return
        # Easing an alarm takes as long as clearing it.
        timer.displaced_s += elapsed_s
        wait_s = max(delay_s, self._timing.off_delay * (key[0] < standing[0]))
        if held_s >= delay_s and timer.displaced_s >= wait_s:
            self._raise(name, cause, now)

    def _absent(self, name: str, elapsed_s: float) -> None:
        timer = self._timers.setdefault(name, _Timer())
        timer.run_back(elapsed_s * _WHILE_ABSENT)
        timer.absent_s += elapsed_s
        if name in self.active and timer.absent_s >= self._timing.off_delay:
            self._set(name, None)
            timer.waiting.clear()
        if not (name in self.active or timer.waiting):
            del self._timers[name]

    def _raise(self, name: str, cause: Cause, now: float) -> None:
        kind: AlarmKind = "instrument" if name in INSTRUMENT_ALARMS else "machine"
        timer, rank = self._timers[name], _key(cause)[0]
        timer.waiting = {key: entry for key, entry in timer.waiting.items() if key[0] > rank}
        timer.displaced_s, before = 0.0, self.active.get(name)
        self._set(
            name,
            ActiveAlarm(
                alarm=name,
                kind=kind,
                severity=cause.severity,
                detail=cause.detail,
                predicted=cause.predicted,
                finding=cause.finding,
                where=cause.where,
                deviation=cause.deviation,
                since=self._clock.text(now),
                first_raised=(before.first_raised or before.since) if before else None,
            ),
        )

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


def _key(cause: Cause | ActiveAlarm) -> _Key:
    """What makes two causes the same. Only a fault's words hold no changing value."""
    rank = SEVERITIES.index(cause.severity)
    if cause.predicted:  # its class says more than which level has moved
        return rank, cause.detail, cause.finding if names_a_part(cause.finding) else None
    return rank, cause.where, steady(cause.finding)


def _news(alarm: ActiveAlarm) -> tuple[str, str, str]:
    return alarm.since, alarm.severity, alarm.detail


def _with_class(alarm: ActiveAlarm) -> ActiveAlarm:
    """A version 1 journal has a fault's class as its detail."""
    if alarm.alarm == "fault" and alarm.predicted is None:
        return alarm.model_copy(update={"predicted": alarm.detail})
    return alarm
