"""One asset's engine on a simulated clock, whose instants are Unix seconds."""

from collections.abc import Callable
from dataclasses import dataclass

from edge.basics.clock import Clock
from edge.config.asset import AssetConfig
from edge.domain.capture import Capture
from edge.domain.messages import Alarm, Diagnosis
from edge.domain.observations import Delivery, Row
from edge.domain.outgoing import JournalEntry
from edge.engine.engine import Engine
from edge.engine.saved import Output
from edge.engine.summaries import Keep
from edge.errors import ValvewatchError
from edge.models.protocol import Model

_MOMENT_S = 1e-3  # after a timer is due, so that rounding cannot hold it back
_NEVER_S = 1e18


@dataclass(frozen=True)
class Listeners:
    """What is kept for a field folder."""

    alarm: Callable[[Alarm], None] | None = None
    diagnosis: Callable[[Diagnosis], None] | None = None
    capture: Callable[[Capture], None] | None = None
    summaries: Keep | None = None


class Driver:
    """A gateway's loop comes round all the time. This one does only when a timer can end."""

    def __init__(self, config: AssetConfig, model: Model, at: float, listeners: Listeners) -> None:
        self.alarms: list[Alarm] = []
        self._listeners, timing = listeners, config.alarms
        self._delays_s = sorted({0.0, timing.on_delay, timing.off_delay, timing.unfamiliar_delay})
        keep = listeners.summaries
        output = Output(self._journal, None, None, _NEVER_S, keep and (lambda _, part: keep(part)))
        try:
            self.engine = Engine(config, output, listeners.capture, Clock(float), at, _NEVER_S)
            self.engine.input.check(model, strict=False)
        except ValvewatchError as error:
            raise ValvewatchError(f"asset {config.name}: {error}") from error
        self.engine.use("live", model)
        self._feed, self._at = self.engine.feeds[0], at
        self._settle_s, self._settled_at = config.running.settle if config.running else 0.0, at

    @property
    def max_age_s(self) -> float:
        return self._feed.max_age_s

    def deliver(self, delivery: Delivery, at: float, command: Row | None = None) -> None:
        """`command` is a value of the run signal that came with it."""
        self._run_until(at)
        if command:
            self.engine.receive(self.engine.feeds[-1], command, at)
            self._settled_at = at + self._settle_s + _MOMENT_S
        self.engine.receive(self._feed, delivery, at)
        self._at = at

    def skip_to(self, at: float) -> None:
        self.engine.skip_to(at)
        self._at = at

    def finish(self) -> None:
        """The last input still raises and clears what it would. Its end is no stale source."""
        self._run_until(self._at + min(self._delays_s[-1] + 2 * _MOMENT_S, self.max_age_s))
        self.engine.input.interrupt()
        self.engine.keep_summary()

    def _run_until(self, until: float) -> None:
        start, stale_at = self._at, self._at + self.max_age_s
        if start < self._settled_at < min(until, stale_at):  # the row that stands is judged anew
            self._run_delays(start, self._settled_at)
            self.engine.tick(start := self._settled_at)
        self._run_delays(start, min(until, stale_at))
        if until > stale_at:
            self.engine.tick(stale_at)
            self._run_delays(stale_at, until, always=True)
        if until > stale_at or self.engine.is_waiting:
            self.engine.tick(until)

    def _run_delays(self, start: float, until: float, always: bool = False) -> None:
        for delay_s in self._delays_s:
            if (due := start + delay_s + _MOMENT_S) >= until or not (
                always or self.engine.is_waiting
            ):
                return
            self.engine.tick(due)

    def _journal(self, entry: JournalEntry | None, _: object) -> None:
        message, listeners = entry.message if entry else None, self._listeners
        if isinstance(message, Alarm):
            self.alarms.append(message)
            if listeners.alarm:
                listeners.alarm(message)
        elif isinstance(message, Diagnosis) and listeners.diagnosis:
            listeners.diagnosis(message)
