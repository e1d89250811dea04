"""Takes one machine's deliveries through checks, model, rules and alarms to its reports."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from edge.basics.clock import Clock
from edge.config.asset import AssetConfig
from edge.domain.capture import Capture
from edge.domain.decision import Quality, Verdict
from edge.domain.messages import ActiveAlarm, Code
from edge.domain.observations import Delivery, InputType, Row
from edge.engine.alarms import ABSENT, UNKNOWN, Cause, Condition, Conditions
from edge.engine.assessment import Assessment, Reading
from edge.engine.conditions import ConditionTracker
from edge.engine.duty import Duty, RunCommand
from edge.engine.episodes import Episodes
from edge.engine.feeds import Feed
from edge.engine.recorder import RecordedVerdict
from edge.engine.reporter import Reporter
from edge.engine.rows import RowInput
from edge.engine.rules import Mode
from edge.engine.runners import Role
from edge.engine.saved import Output
from edge.engine.spans import judged_as
from edge.engine.summaries import Summariser
from edge.engine.vibration import VibrationInput
from edge.models.protocol import Model

STALL_S = 3.0  # a gateway's loop ticks at least five times in this
_IDLE_TICK_S = 0.5
_STALE_REPORT_S = 10.0
_RUN_COMMAND_S = 60.0
_SLOW_S = 300.0
_INPUTS: dict[InputType, type[RowInput | VibrationInput]] = {
    InputType.ROWS: RowInput,
    InputType.VIBRATION: VibrationInput,
}


class Engine:
    """Its driver hands over each delivery, and calls `tick` often.

    A pause of over `stall_s` between calls is a gap: it counts for no alarm and against none.
    With no `store`, it takes no captures.
    """

    def __init__(
        self,
        config: AssetConfig,
        output: Output,
        store: Callable[[Capture], None] | None,
        clock: Clock,
        now: float,
        stall_s: float = STALL_S,
    ) -> None:
        self.config, self._stall_s = config, stall_s
        self.reporter = reporter = Reporter(config, output, clock, now)
        self.saved_state = saved_state = reporter.saved_state
        self._data_feeds = [
            Feed(settings, saved_state.load(f"values/{settings.name}", json.loads, []), clock, now)
            for settings in config.source
        ]
        running = config.running
        self._duty = Duty(running, saved_state.text("running")) if running else None
        self._run_feed = Feed(running.source, [], clock, now) if running else None
        self.feeds = self._data_feeds + ([self._run_feed] if self._run_feed else [])
        input_ = _INPUTS[config.input_type]
        self.input: RowInput | VibrationInput = input_(
            config, self._data_feeds, saved_state, store or (lambda _: None), clock
        )
        self._alarms = reporter.alarms
        self._tracker = ConditionTracker(config, self._alarms.active, now)
        self._alarms.keep_only(self._tracker.alarm_names)
        self._episodes = Episodes(config, self.input.recorder, self._alarms.active.values())
        self._captures = store is not None
        self._summariser = Summariser(partial(output.keep, config.name)) if output.keep else None
        self._clock = clock
        self.model_problem: str | None = None
        self.readings: Mapping[str, Reading] = {}  # the newest, of what has a limit
        self._standing: Assessment | None = None
        self._newest: Assessment | None = None
        self._conditions: Conditions = {}
        self._command = RunCommand.NONE  # under which those conditions were judged
        self._current: list[bool] | None = None  # each feed then; None asks for a review
        self._called_at = self._passed_at = self._ticked_at = now
        self._stale_at = -math.inf

    @property
    def model(self) -> Model | None:
        return self.input.runners.model("live")

    @property
    def is_waiting(self) -> bool:
        """Whether an alarm may be raised or cleared with no more input."""
        return self._alarms.is_waiting(self._conditions)

    @property
    def is_at_rest(self) -> bool:
        """Whether a normal row within its limits would leave all as it is."""
        verdict = self.reporter.verdict
        is_normal = verdict.predicted == 0 and verdict.quality is Quality.GOOD
        is_calm = self._alarms.is_idle and not _present(self._conditions)
        return is_normal and is_calm and self._tracker.has_no_doubts

    def skip_to(self, at: float) -> None:
        """While it `is_at_rest`: such rows have come until `at`, with no gap and none frozen."""
        assert isinstance(self.input, RowInput)
        self._called_at = self._passed_at = self._ticked_at = self._data_feeds[0].at = at
        self.input.skip_to(at)

    def hold(self, now: float) -> None:
        """The last window stands until the next, as a row does."""
        self._standing, self._passed_at = self._newest, now

    def keep_summary(self) -> None:
        """Of the hour so far."""
        if self._summariser:
            self._summariser.flush()

    def use(self, role: Role, model: Model | None) -> None:
        self.input.use(role, model)
        if role == "live":
            self.reporter.model = model.bundle.id if model else None
            self._tracker.use(model.bundle.manifest if model else None)
            self._current = None
            ran_before = model and self.saved_state.text("model/live") in (None, model.bundle.id)
            alarm = self._alarms.active.get("unfamiliar")
            if ran_before and alarm and not self.reporter.diagnosed:
                since = self._clock.instant(alarm.since) or 0.0
                self._tracker.resume(alarm, max(self._called_at - since, 0.0))

    def receive(self, feed: Feed, delivery: Delivery, now: float) -> None:
        self._wake(now)
        if feed is self._run_feed:
            self._hear(feed, delivery, now)
            return
        if isinstance(delivery, Row):
            self._pass_time(min(delivery.at or now, now))
            if feed.take(delivery) and not delivery.live:
                self._current = None
        for assessment in self.input.take(feed, delivery, self._command_at(now)):
            self._observe(assessment, now)
        self.input.recorder.finish_if_due()

    def tick(self, now: float, journal_problem: str | None = None) -> None:
        """Timers, and the conditions that need no input."""
        self._wake(now)
        self._pass_time(now)
        stale = self._staleness(now)
        self._review(now, isinstance(stale, Cause))
        health = {
            "stale": stale,
            "journal": Cause("high", journal_problem) if journal_problem else ABSENT,
            "model": Cause("high", self.model_problem) if self.model_problem else ABSENT,
        }
        self._alarms.advance(health, now - self._ticked_at, now)
        self._ticked_at = now
        self._announce(now)
        self._save_values(now)
        if self._summariser:
            self._summariser.tick(now + self._clock.offset_s())

    def needs_tick(self, now: float) -> bool:
        """With no alarm to time, a tick in a while will do. A fleet's ticks outweigh its rows."""
        is_due = now - self._ticked_at >= _IDLE_TICK_S or self.reporter.is_heartbeat_due(now)
        return is_due or self._current is None or not self._alarms.is_idle

    def recall(self, told: Sequence[ActiveAlarm]) -> None:
        """Take back alarms that only subscribers remember. All active ones are announced again."""
        self._alarms.recall(told)
        self._alarms.keep_only(self._tracker.alarm_names)

    def request_capture(self) -> str | None:
        """Its id, or None if there has been no input."""
        return self._episodes.requested()

    def close(self, now: float) -> None:
        self.input.interrupt()
        self._save_values(now, force=True)
        self.keep_summary()
        self.reporter.verdict = Verdict((), Quality.STALE)
        self.reporter.show(Code.OFFLINE, now)

    def _wake(self, now: float) -> None:
        if now - self._called_at > self._stall_s:
            self._passed_at = self._ticked_at = now
            self.input.interrupt()
        self._called_at = now

    def _hear(self, feed: Feed, delivery: Delivery, now: float) -> None:
        if self._duty and isinstance(delivery, Row):
            self._pass_time(now)
            feed.at, was_on = now, self._duty.is_on
            self._duty.hear(delivery, now)
            if self._duty.is_on != was_on:  # so that a restart is not taken for a change
                self.saved_state.save("running", "on" if self._duty.is_on else "off")

    def _command_at(self, now: float) -> RunCommand:
        return self._duty.command(now) if self._duty else RunCommand.NONE

    def _staleness(self, now: float) -> Condition:
        # A run command stands for ever once heard, but until then a still pump would go unnoticed.
        problems = [
            problem
            for feed in self.feeds
            if (problem := feed.problem(now, _RUN_COMMAND_S if feed is self._run_feed else None))
        ]
        if problems:
            return Cause("high", "; ".join(problems))
        return ABSENT if all(feed.delivers(now) for feed in self.feeds) else UNKNOWN

    def _review(self, now: float, is_stale: bool) -> None:
        """Judge the held values again if what they rest on has changed, since rows may be rare."""
        current = [feed.is_current(now) for feed in self._data_feeds]
        starved = self.input.is_starved(now) and (is_stale or self.reporter.diagnosed > 0)
        period_s = max(_STALE_REPORT_S, self.config.report_interval)
        if current != self._current or (starved and now - self._stale_at >= period_s):
            self._current = current
            if starved:
                self.input.interrupt()
            if found := self.input.review(now):
                news = found.verdict.quality is Quality.STALE and (starved or is_stale)
                self._stale_at = now if news else -math.inf
                self._observe(found, now, report=news)
        elif self._standing and self._command_at(now) is not self._command:
            self._observe(replace(self._standing, at=now, span=None, shadow=None), now)

    def _observe(self, assessment: Assessment, now: float, report: bool = False) -> None:
        """New input is always reported."""
        verdict, at, span = assessment.verdict, assessment.at, assessment.span
        self._command = self._command_at(now)
        mode, found = self._tracker.judge(assessment, self._command, self._alarms.active)
        if mode is not Mode.JUDGED and verdict.quality is not Quality.STALE:
            evidence = verdict.with_evidence(command=mode.value).evidence
            verdict = Verdict(verdict.names, Quality.STOPPED, evidence=evidence)
        stands, self._newest = assessment.stands, assessment
        changed = self.reporter.is_news(verdict) or _present(found) != _present(self._conditions)
        self._standing, self._conditions = assessment if stands else None, found
        self.reporter.verdict, self.readings = verdict, assessment.readings
        if span:
            self._current = [feed.is_current(at) for feed in self._data_feeds]
            self._save_values(now, force=changed)  # before anyone hears of them
            self._record(verdict, assessment, span)
        elif report:
            self.reporter.diagnosis(verdict, at, None)
        self._advance(0.0 if stands else assessment.interval_s, at)
        self._announce(at)

    def _record(self, verdict: Verdict, assessment: Assessment, span: tuple[int, int]) -> None:
        stopped = verdict.quality is Quality.STOPPED
        shadow = None if stopped else self.input.runners.compare(verdict, assessment.shadow)
        self.reporter.diagnosed += 1
        diagnosis = self.reporter.diagnosis(verdict, assessment.at, shadow)
        if self._summariser:
            quantities, values = self.input.figures(verdict)
            unix_s, interval_s = (
                assessment.at + self._clock.offset_s(),
                assessment.interval_s * assessment.sparseness,
            )
            self._summariser.add(
                quantities, unix_s, interval_s, verdict.quality, verdict.severity, values
            )
        if not self._captures:
            return
        present, motion = _present(self._conditions), assessment.motion
        judged = judged_as(verdict, motion, present)
        outcome = RecordedVerdict(*span, judged, diagnosis, verdict.deviation, motion, present)
        self.input.recorder.note(outcome)
        self._episodes.diagnosed(judged, assessment.at)

    def _pass_time(self, now: float) -> None:
        """A row's conditions stand until the next."""
        if now > self._passed_at:
            elapsed_s, self._passed_at = now - self._passed_at, now
            if self._standing:
                self._advance(elapsed_s, now)
                if self._alarms.unsaved:
                    self._announce(now)

    def _advance(self, elapsed_s: float, now: float) -> None:
        self._alarms.advance(self._conditions, elapsed_s, now)
        if self._captures:
            self._episodes.passed(elapsed_s, self.reporter.verdict.quality)

    def _announce(self, now: float) -> None:
        self.reporter.announce(now)
        if self._captures:
            self._episodes.alarmed(self._alarms.active.values())

    def _save_values(self, now: float, force: bool = False) -> None:
        for feed in self._data_feeds if self.saved_state.is_kept else ():
            # A quick source's next row replaces its last, so that is not worth a write.
            lasts = feed.settings.merges or feed.max_age_s > _SLOW_S
            if (lasts or len(self._data_feeds) > 1) and (text := feed.save(now, force and lasts)):
                self.saved_state.save(f"values/{feed.name}", text)


def _present(conditions: Conditions) -> set[str]:
    return {name for name, condition in conditions.items() if isinstance(condition, Cause)}
