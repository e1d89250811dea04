"""What one asset tells the world: diagnoses, alarms, events and state."""

import math
from typing import Any

from edge.basics.clock import Clock
from edge.config.asset import AssetConfig
from edge.domain.decision import Quality, Verdict
from edge.domain.messages import (
    Alarm,
    Code,
    Diagnosis,
    Event,
    ShadowVerdict,
    State,
)
from edge.domain.outgoing import ALARMS_KEY, JournalEntry, Tier
from edge.engine.alarms import Alarms, SavedAlarms
from edge.engine.hmi import state_code
from edge.engine.saved import Output, SavedState
from edge.engine.shelf import SavedShelf, Shelf

_TREND_S = 3600.0


class Reporter:
    def __init__(self, config: AssetConfig, output: Output, clock: Clock, now: float) -> None:
        self._clock = clock
        self._name, self._interval_s, self._output = config.name, config.report_interval, output
        self.saved_state = saved_state = SavedState(config.name, output)
        alarms = saved_state.load(ALARMS_KEY, SavedAlarms.model_validate_json, SavedAlarms())
        self.alarms = Alarms(config.alarms, alarms, clock)
        shelf = saved_state.load("shelf", SavedShelf.model_validate_json, SavedShelf())
        self.shelf = Shelf(shelf, clock, now)
        self.verdict = Verdict((), Quality.STALE)
        self.model: str | None = None
        self.diagnosed = 0
        self.last: Diagnosis | None = None
        self._reported: object = None
        self._reported_at = self._notable_at = self._shown_at = -math.inf
        self._shown: tuple[Any, ...] = (None, None)
        self._since, self._heartbeat = self._clock.text(now), 0

    def is_news(self, verdict: Verdict) -> bool:
        return _gist(verdict) != _gist(self.verdict)

    def diagnosis(self, verdict: Verdict, at: float, shadow: ShadowVerdict | None) -> Diagnosis:
        """Journal a verdict if it is news, or if the last report is `report_interval` old."""
        self.last = Diagnosis(
            time=self._clock.text(at),
            asset=self._name,
            model=self.model,
            state=verdict.state,
            predicted=verdict.predicted_name,
            quality=verdict.quality,
            severity=verdict.severity,
            deviation=verdict.shown_deviation,
            finding=verdict.finding,
            where=verdict.where,
            probabilities=dict(zip(verdict.names, verdict.probabilities, strict=False)),
            evidence=verdict.evidence,
            shadow=shadow,
        )
        news = (*_gist(verdict), self.model, shadow)
        if news == self._reported and at - self._reported_at < self._interval_s:
            return self.last
        tier = Tier.ROUTINE
        if news != self._reported or at - self._notable_at >= _TREND_S:
            tier, self._notable_at = Tier.NOTABLE, at
        self._reported, self._reported_at = news, at
        self._output.journal(JournalEntry(f"{self._name}/diagnosis", self.last, tier), None)
        return self.last

    def event(self, key: str, value: str, now: float, **fields: Any) -> None:
        """Journal an event, and in the same transaction the state that it changed."""
        message = Event(time=self._clock.text(now), asset=self._name, **fields)
        self.saved_state.save(key, value, JournalEntry(f"{self._name}/event", message, Tier.ALARM))

    def shelve(self, duration_s: float, reason: str, by: str | None, now: float) -> None:
        self.shelf.set(duration_s, reason, now)
        self.event(
            "shelf",
            self.shelf.save(now).model_dump_json(),
            now,
            event="shelved" if duration_s else "unshelved",
            detail=f"until {self.shelf.until}. {reason}".strip() if duration_s else reason,
            by=by,
        )

    def acknowledge(self, alarm: str | None, by: str, now: float) -> list[str]:
        if names := self.alarms.acknowledge(alarm):
            saved = self.alarms.save().model_dump_json()
            self.event(ALARMS_KEY, saved, now, event="acknowledged", detail=", ".join(names), by=by)
        return names

    def announce(self, now: float) -> None:
        """Publish what has changed, and a heartbeat when due."""
        if self.shelf.has_expired(now):
            self.shelve(0, "the shelf expired", None, now)
        elif self.shelf.needs_saving(now):
            self.saved_state.save("shelf", self.shelf.save(now).model_dump_json())
        for change in self.alarms.changes(shelved=self.shelf.until is not None):
            message = Alarm(
                **vars(change.alarm),
                time=self._clock.text(now),
                asset=self._name,
                event="raised" if change.active else "cleared",
                active=change.active,
            )
            # The state is saved after the message: a crash between them repeats, and never loses.
            self._output.journal(JournalEntry(f"{self._name}/alarm", message, Tier.ALARM), None)
        if self.alarms.unsaved:
            self.saved_state.save(ALARMS_KEY, self.alarms.save().model_dump_json())
        self.show(state_code(self.verdict, self.alarms.active), now)

    @property
    def state(self) -> str:
        """The newest verdict's, but never normal while a fault alarm stands."""
        fault, state = self.alarms.active.get("fault"), self.verdict.state
        return (
            fault.predicted
            if fault and fault.predicted and state in self.verdict.names[:1]
            else state
        )

    def is_heartbeat_due(self, now: float) -> bool:
        return now - self._shown_at >= self._output.heartbeat_s * 0.9

    def show(self, code: Code, now: float) -> None:
        if self._output.show is None:
            return
        active = list(self.alarms.active.values())
        shown = (code, self.state, self.verdict.quality, active, self.shelf.until, self.model)
        if shown == self._shown and not self.is_heartbeat_due(now):
            return
        if shown[:2] != self._shown[:2]:
            self._since = self._clock.text(now)
        self._shown, self._shown_at = shown, now
        self._heartbeat += 1
        loud = [] if self.shelf.until else active
        self._output.show(
            State(
                asset=self._name,
                code=code,
                severity=max((a.grade for a in loud), default=0),
                state=self.state,
                quality=self.verdict.quality,
                since=self._since,
                time=self._clock.text(now),
                heartbeat=self._heartbeat,
                heartbeat_s=self._output.heartbeat_s,
                machine_alarm=any(alarm.kind == "machine" for alarm in loud),
                instrument_alarm=any(alarm.kind == "instrument" for alarm in loud),
                alarms=",".join(alarm.alarm for alarm in active),
                acknowledged=all(alarm.acknowledged for alarm in active),
                shelved=self.shelf.until is not None,
                shelved_until=self.shelf.until,
                model=self.model,
            )
        )


def _gist(verdict: Verdict) -> tuple[int, Quality, int]:
    return verdict.predicted, verdict.quality, verdict.severity
