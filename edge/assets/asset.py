"""What pumps and valves share between a verdict and its report."""

import json
import logging
import math
import secrets
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from edge.assets.alarms import INSTRUMENT_ALARMS, Cause
from edge.assets.conditions import limit_alarms, limit_conditions, verdict_conditions
from edge.assets.duty import Duty
from edge.assets.recorder import Recorder
from edge.assets.reporter import Outlet, Reporter
from edge.assets.values import SourceValues, newest_values
from edge.clock import utc_text
from edge.config import AssetConfig
from edge.decision import Quality, Verdict
from edge.errors import ValvewatchError
from edge.field.capture import Capture
from edge.field.crashes import named_call
from edge.models import Model
from edge.mqtt.messages import Code, ShadowStatus, ShadowVerdict
from edge.names import fold
from edge.sources.base import MAX_COLUMNS, Delivery, Row, SignalSettings, Source

log = logging.getLogger(__name__)

Role = Literal["live", "shadow"]
_STALE_REPORT_S = 10.0
_RUN_COMMAND_S = 60.0
_SLOW_S = 300.0


@dataclass
class Runner:
    """A model, or none, with its own stream of the asset's input."""

    model: Model | None
    stream: Any
    call: Callable[..., Any]
    verdict: Verdict | None = None
    compared: int = 0
    differing: Counter[str] = field(default_factory=Counter)


class Asset:
    """A subclass turns deliveries into verdicts and hands each to `observe`."""

    recorder: Recorder

    def __init__(
        self, config: AssetConfig, outlet: Outlet, store: Callable[[Capture], None], now: float
    ) -> None:
        self.config, self.name, self.store = config, config.name, store
        self.reporter = Reporter(config, outlet, now)
        self.data_sources = [settings.open() for settings in config.source]
        self.run_source = config.running.source.open() if config.running else None
        self.duty = Duty(config.running) if config.running else None
        self.held = {
            source: SourceValues(settings, self.reporter.restored(f"values/{source.name}"), now)
            for source, settings in zip(self.data_sources, config.source, strict=True)
            if not isinstance(settings, SignalSettings)
        }
        for source, held in self.held.items():
            source.last_at = held.at
        self.seen_columns: dict[str, list[str]] = json.loads(
            self.reporter.restored("columns") or "{}"
        )
        self.runners: dict[Role, Runner] = {}
        self.failures: dict[Role, str] = {}
        self.model_problem: str | None = None
        self.conditions: dict[str, Cause | None] = {}
        self._started_at = self._ticked_at = now
        self._stale_at = self._scheduled_at = -math.inf
        self._unfamiliar_s = 0.0
        self._episode: str | None = None
        known = {"fault", "unfamiliar", *INSTRUMENT_ALARMS, "still"}
        known -= set() if self.duty else {"still", "run_signal"}
        self.reporter.alarms.keep_only(known | {a[0] for a in limit_alarms(config.limits)})
        self._alarm_names = {(a.alarm, a.since) for a in self.reporter.alarms.active.values()}

    @property
    def sources(self) -> list[Source]:
        return self.data_sources + ([self.run_source] if self.run_source else [])

    @property
    def model(self) -> Model | None:
        return self.runners["live"].model

    def check(self, model: Model, strict: bool = True) -> None:
        """Raise if `model` cannot run on this asset's channels or columns."""
        if model.bundle.manifest.kind != self.config.kind:
            have = "vibration" if self.config.kind == "pump" else "rows"
            raise ValvewatchError(
                f"it is a {model.bundle.manifest.kind} model, and {self.name} reads {have}"
            )
        self.check_input(model, strict)

    def check_input(self, model: Any, strict: bool) -> None:
        raise NotImplementedError

    def stream_for(self, model: Any, running: Any) -> Any:
        """A stream for `model`, which takes over from the `running` one."""
        raise NotImplementedError

    def process(self, source: Source, delivery: Delivery, now: float) -> None:
        raise NotImplementedError

    def is_starved(self, now: float) -> bool:
        """Whether no input is left to diagnose."""
        raise NotImplementedError

    def pass_time(self, now: float) -> None:
        """Let the conditions of the last verdict stand until `now`, where input comes in rows."""

    def interrupt(self) -> None:
        """Input has stopped."""
        self.recorder.gap()

    def use(self, role: Role, model: Model | None) -> None:
        running = self.runners.get(role)
        if role == "shadow" and model is None:
            self.runners.pop(role, None)
            return
        id_ = model.bundle.id if model else None
        stream = self.stream_for(model, running.stream if running else None)
        self.runners[role] = Runner(model, stream, named_call(self.name, id_))
        if role == "live":
            self.reporter.model = id_

    def run(self, role: Role, method: str, *arguments: object) -> Any:
        """Call a model's stream. If that fails, note it in `failures` and return None."""
        runner = self.runners[role]
        try:
            return runner.call(getattr(runner.stream, method), *arguments)
        except Exception as error:
            log.exception("%s: the %s model failed", self.name, role)
            self.failures[role] = f"{type(error).__name__}: {error}"
            return None

    def receive(self, source: Source, delivery: Delivery, now: float) -> None:
        if isinstance(delivery, Row) and self.duty and source is self.run_source:
            self.pass_time(now)
            source.last_at = now
            if not self.duty.hear(delivery, now):
                source.problem = "the run command must be 1, 0, true, false, on or off"
            if self.duty.settling(now):
                self.conditions = {}
                self.reporter.alarms.forget_pending()
        elif source is not self.run_source:
            if isinstance(delivery, Row):
                self._hold(source, delivery)
            self.process(source, delivery, now)
            self.recorder.finish_if_due()

    def _hold(self, source: Source, row: Row) -> None:
        held = self.held[source]
        held.take(row)
        source.last_at = held.at
        seen = self.seen_columns.setdefault(source.name, [])
        if len(seen) < MAX_COLUMNS and (new := set(map(fold, row.values)).difference(seen)):
            seen += sorted(new)
            self.reporter.save("columns", json.dumps(self.seen_columns))

    def values(self, now: float) -> dict[str, object]:
        return newest_values(list(self.held.values()), now)

    def observe(
        self,
        verdict: Verdict,
        readings: Mapping[str, Sequence[float]],
        blind: Sequence[str],
        at: float,
        span: tuple[int, int],
    ) -> None:
        """Report a verdict on the input at positions `span`, and note its alarm conditions.

        `readings` are for the limits, and `blind` names those whose sensor is broken.
        """
        active = self.reporter.alarms.active
        classes = self.model.bundle.manifest.classes if self.model else None
        commanded = self.duty.commanded(at) if self.duty else None
        settling = self.duty is not None and self.duty.settling(at)
        resting = commanded is False and "run_signal" not in active
        found = verdict_conditions(verdict, classes)
        if blind and found.get("sensor_fault", True) is None:
            found["sensor_fault"] = Cause("medium", f"no value for the limit on {blind[0]}")
        if settling:
            found = {}
        elif commanded is False:
            found = {"still": None} if resting else {**found, "still": None}
            # A run signal that sticks at "off" would hide every fault.
            runs = (
                classes is not None
                and verdict.quality is Quality.GOOD
                and self.config.kind == "pump"
            )
            found["run_signal"] = Cause("medium", "commanded off, yet running") if runs else None
        elif self.duty:
            found["run_signal"] = None
            if verdict.quality is Quality.STOPPED and commanded:
                found["still"] = Cause("critical", "commanded on, yet still")
            elif verdict.quality in (Quality.GOOD, Quality.UNFAMILIAR):
                found["still"] = None
        if not settling:
            stopped = resting or verdict.quality is Quality.STOPPED
            found |= limit_conditions(self.config.limits, readings, active, stopped)
        if (settling or resting) and verdict.quality is not Quality.STALE:
            evidence = {**verdict.evidence, "command": "settling" if settling else "off"}
            verdict = Verdict(verdict.names, Quality.STOPPED, evidence=evidence)
        self.conditions = found
        self.reporter.diagnosed += 1
        self.reporter.diagnosis(verdict, at, self._compare(verdict))
        if any(cause and name not in INSTRUMENT_ALARMS for name, cause in found.items()):
            self.recorder.mark_abnormal(*span)
        every_s = self.config.captures.every
        due = every_s and at - self._scheduled_at >= every_s and self.recorder.is_full
        if due and verdict.quality in (Quality.GOOD, Quality.UNFAMILIAR):
            self._scheduled_at = at
            self.recorder.trigger("schedule", self._episode, self.reporter.last)

    def advance(self, elapsed_s: float, now: float) -> None:
        """The last verdict's conditions held for `elapsed_s`."""
        self.reporter.alarms.advance(self.conditions, elapsed_s, utc_text(now))
        before_s, delay_s = self._unfamiliar_s, self.config.alarms.on_delay
        if self.conditions.get("unfamiliar"):
            self._unfamiliar_s += elapsed_s
            if before_s <= delay_s < self._unfamiliar_s:
                self._capture_episode("unfamiliar")
        elif "unfamiliar" in self.conditions:
            self._unfamiliar_s = 0.0
        self._announce(now)

    def tick(self, now: float, journal_problem: str | None) -> None:
        """Timers, and the conditions that need no input."""
        self.pass_time(now)
        silent = [source.name for source in self.sources if self._is_silent(source, now)]
        if self.is_starved(now) and (silent or self.reporter.diagnosed):
            self._go_stale(now)
        problems = {
            "stale": silent and f"no input from {', '.join(silent)}",
            "journal": journal_problem,
            "model": self.model_problem,
        }
        health = {name: Cause("high", text) if text else None for name, text in problems.items()}
        if not silent and not all(source.fresh(now) for source in self.data_sources):
            del health["stale"]  # too soon after the start to tell
        self.reporter.alarms.advance(health, now - self._ticked_at, utc_text(now))
        self._ticked_at = now
        self._announce(now)
        self.save_values(now)

    def save_values(self, now: float, force: bool = False) -> None:
        for source, held in self.held.items():
            # A lone, quick source's next row replaces its last, so that is not worth a write.
            lasts = len(self.data_sources) > 1 or held.settings.merges or source.max_age_s > _SLOW_S
            if lasts and (text := held.save(now, force)):
                self.reporter.save(f"values/{source.name}", text)

    def close(self, now: float) -> None:
        self.interrupt()
        self.save_values(now, force=True)
        self.reporter.verdict = Verdict((), Quality.STALE)
        self.reporter.show(Code.OFFLINE, now)

    def shadow_status(self) -> ShadowStatus | None:
        shadow = self.runners.get("shadow")
        if not (shadow and shadow.model):
            return None
        model = shadow.model.bundle.id
        return ShadowStatus(model=model, compared=shadow.compared, differing=shadow.differing)

    def _is_silent(self, source: Source, now: float) -> bool:
        # A run command stands for ever once heard, but until then a still pump would go unnoticed.
        patience_s = source.max_age_s if source is not self.run_source else _RUN_COMMAND_S
        return not source.fresh(now) and now - self._started_at > patience_s

    def _go_stale(self, now: float) -> None:
        was_stale = self._stale_at > -math.inf and self.reporter.verdict.quality is Quality.STALE
        if was_stale and now - self._stale_at < max(_STALE_REPORT_S, self.config.report_interval):
            return
        self._stale_at, self.conditions = now, {}
        self.interrupt()
        self.reporter.diagnosis(Verdict((), Quality.STALE), now, None)

    def _compare(self, verdict: Verdict) -> ShadowVerdict | None:
        shadow = self.runners.get("shadow")
        if not (shadow and shadow.model and shadow.verdict) or verdict.quality is Quality.STOPPED:
            return None
        other = shadow.verdict
        shadow.compared += 1
        if other.state != verdict.state:
            shadow.differing[f"{verdict.state} -> {other.state}"] += 1
        return ShadowVerdict(model=shadow.model.bundle.id, state=other.state, quality=other.quality)

    def _announce(self, now: float) -> None:
        self.reporter.announce(now)
        active = self.reporter.alarms.active.values()
        names = {(alarm.alarm, alarm.since) for alarm in active}
        if {name for name, _ in names - self._alarm_names} - {"journal", "model"}:
            self._capture_episode("alarm")
        self._alarm_names = names
        if not self._unfamiliar_s and not any(alarm.kind == "machine" for alarm in active):
            self._episode = None

    def _capture_episode(self, reason: Literal["alarm", "unfamiliar"]) -> None:
        self._episode = self._episode or secrets.token_hex(6)
        self.recorder.trigger(reason, self._episode, self.reporter.last)
