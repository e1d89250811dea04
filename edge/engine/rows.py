"""Rows of values as an engine's input."""

import json
import math
import statistics
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import filterfalse, pairwise, repeat

import numpy as np

from edge.basics.names import fold
from edge.basics.records import Record
from edge.domain.decision import NO_CLASS, Quality, Verdict
from edge.domain.evidence import ColumnEvidence, Evidence, Quantity
from edge.domain.observations import MAX_COLUMNS, TIME_KEYS, Delivery, Gap, Observation, Row
from edge.domain.summaries import VALUE, Tracked
from edge.engine.assessment import Assessment, Motion
from edge.engine.duty import RunCommand
from edge.engine.feeds import Feed, Value, newest_values
from edge.engine.frozen import FrozenValues, StillLimit
from edge.engine.inputs import Input, blind_limit, column_reading, number
from edge.engine.recorder import Recorder
from edge.engine.runners import Role
from edge.engine.summaries import levels_of
from edge.errors import ValvewatchError
from edge.models.protocol import Model
from edge.valve.columns import MACHINE_COLUMN
from edge.valve.encoding import SENTINELS
from edge.valve.model import LastingStream, RowModel, RowObservation, RowStream

_SHOWN_COLUMNS = 12
PACE_ROWS = 9
_REMEMBER_EVERY_S = 120.0  # to spare the flash; what adds up quicker is soon there again
_SENTINELS = frozenset(SENTINELS)


class SavedMemory(Record):
    """What a `LastingStream` had added up."""

    model: str
    machine: str
    time: str
    shape: tuple[int, ...]
    values: tuple[float, ...]


class _Unmodelled:
    """Stands in for a model's stream: it shows values, and judges none."""

    def diagnose(self, row: RowObservation) -> Verdict:
        shown = [
            ColumnEvidence(name=name, value=float(value))
            for name, value in row.input.items()
            if isinstance(value, int | float) and not math.isnan(number(value))
        ]
        return Verdict((), Quality.GOOD, evidence=Evidence(columns=tuple(shown[:_SHOWN_COLUMNS])))

    def reset(self) -> None:
        pass


class RowInput(Input[RowModel, RowStream]):
    def __post_init__(self) -> None:
        super().__post_init__()
        config, feeds, saved_state = self.config, self.feeds, self.saved_state
        before, after = config.captures.rows_before, config.captures.rows_after
        self.recorder = Recorder(
            before, after, lambda: {"asset": config.name}, self.store, self.clock
        )
        self._columns: dict[str, list[str]] = saved_state.load("columns", json.loads, {})
        self._frozen = {
            feed: FrozenValues(saved_state.load(f"frozen/{feed.name}", json.loads, {}))
            for feed in feeds
            if not feed.settings.merges  # a change-only feed is meant to leave values standing
        }
        self._times: deque[float] = deque(maxlen=PACE_ROWS)
        self._last_at = self._remembered_at = -math.inf
        self._held: dict[str, Value] = {}
        self._numbers: dict[str, Quantity] = {}  # the columns that have held one, by folded name
        self.use("live", None)

    @property
    def _model(self) -> RowModel | None:
        return self.runners.model("live")

    def check(self, model: Model, strict: bool = True) -> None:
        if not isinstance(model, RowModel):
            kind = model.bundle.manifest.kind
            raise ValvewatchError(f"it is a {kind} model, and {self.config.name} reads rows")
        polled_s = [interval for feed in self.feeds if (interval := feed.settings.interval_s)]
        pace_s = self._pace_s() or (polled_s[0] if len(polled_s) == len(self.feeds) == 1 else None)
        if problem := model.spec.wrong_pace(pace_s):
            raise ValvewatchError(problem)
        known: set[str] = set()
        complete = True
        for feed in self.feeds:
            seen = self._columns.get(feed.name, []) if strict else []
            known |= {*seen, *feed.settings.column_names}
            complete &= bool(seen or feed.settings.column_names)
        if not complete:
            if not (strict and (live := self._model)):
                return
            known |= set(live.columns.places)
        if missing := model.columns.lacking(known):
            raise ValvewatchError(
                f"it needs columns that {self.config.name} has not delivered: "
                f"{', '.join(missing[:8])}. "
                "If a source does send them, list them under its `columns`"
            )

    def use(self, role: Role, model: Model | None) -> None:
        assert model is None or isinstance(model, RowModel)
        self.runners.use(
            role, model, lambda _: model.stream(self.config.machine) if model else _Unmodelled()
        )
        live = self._model
        pace_s = live.spec.pace_s if live else None
        columns = live.columns.by_key if live else {}
        self._seen = {key: column.seen for key, column in columns.items()}
        self.patience = {
            key: StillLimit.of(column.still_rows, pace_s)
            for key, column in columns.items()
            if column.still_rows
        }
        for feed in self.feeds:
            feed.expect_pace(pace_s)
            feed.seen = self._seen
        if role == "live" and live:
            self._recall(live)

    def take(self, feed: Feed, delivery: Delivery, command: RunCommand) -> Iterator[Assessment]:
        if isinstance(delivery, Gap):
            self._forget_history()
        if not isinstance(delivery, Row):
            return
        self._note_columns(feed)
        if not delivery.live or (at := delivery.at) is None:
            feed.dropped["retained"] += 1
            return
        self._watch_for_frozen(feed, at, resting=command in (RunCommand.OFF, RunCommand.SETTLING))
        self._times.append(at if feed.stamp_at is None or len(self.feeds) > 1 else feed.stamp_at)
        interval_s, self._last_at = min(max(at - self._last_at, 0.0), feed.max_age_s), at
        assessment = self._assess(at, interval_s, is_new=True)
        if self.saved_state.is_kept and at - self._remembered_at >= _REMEMBER_EVERY_S:
            self._remember(at)
        yield assessment

    def review(self, now: float) -> Assessment:
        if self.is_starved(now):
            return Assessment(Verdict((), Quality.STALE), now)
        self._forget_history()
        found = self._assess(now, min(feed.max_age_s for feed in self.feeds), is_new=False)
        self._forget_history()
        return found

    def is_starved(self, now: float) -> bool:
        return not any(feed.delivers(now) for feed in self.feeds)

    def interrupt(self) -> None:
        self.recorder.gap()
        self._forget_history()

    def skip_to(self, at: float) -> None:
        self._last_at = at
        self._times.clear()
        for watch in self._frozen.values():
            watch.forget()

    def _measured_values(self, verdict: Verdict) -> tuple[tuple[Quantity, ...], Sequence[float]]:
        seen, held = self._seen, self._held
        found = {key: own.number for key, own in held.items()}
        if not _SENTINELS.isdisjoint(found.values()):
            found = {key: number(own, seen.get(key, (0, 0))) for key, own in found.items()}
        for key in filterfalse(self._numbers.__contains__, found):
            if not (
                math.isnan(found[key]) or key in TIME_KEYS or len(self._numbers) >= MAX_COLUMNS
            ):
                self._numbers[key] = Quantity(held[key].name, VALUE)
        return tuple(self._numbers.values()), [*map(found.get, self._numbers, repeat(math.nan))]

    def _describe(self, quantity: Quantity) -> Tracked:
        """By the model's name for it, which its residual has too."""
        key = fold(quantity.subject)
        column = self._model.columns.by_key.get(key) if self._model else None
        limits = [own for name, own in self.config.limits.items() if fold(name) == key]
        name, unit = (column.name, column.unit) if column else (quantity.subject, None)
        return Tracked(subject=name, measure=VALUE, unit=unit, levels=levels_of(limits))

    def _assess(self, at: float, interval_s: float, is_new: bool) -> Assessment:
        held, span, shadow = newest_values(self.feeds, at), None, None
        self._held, values = held, {value.name: value.value for value in held.values()}
        row: RowObservation = Observation(values, at=at)
        model = self._model
        if is_new:
            named = {MACHINE_COLUMN: self.config.machine} if model and model.spec.group else {}
            self.recorder.add([(self.clock.text(at), values | named)], at)
            span = (self.recorder.position - 1, self.recorder.position)
            shadow = self.runners.run("shadow", lambda stream: stream.diagnose(row))
        wrong_pace = model.spec.wrong_pace(self._pace_s()) if model else None
        if wrong_pace:
            self.runners.by_role["live"].stream.reset()
        verdict = self.runners.run("live", lambda stream: stream.diagnose(row))
        verdict = verdict or Verdict((), Quality.SENSOR_FAULT)
        frozen = [key for watch in self._frozen.values() for key in watch.frozen if key in held]
        readings = {
            name: column_reading(
                name, held, self.feeds, self._seen.get(fold(name), (0, 0)), fold(name) in frozen
            )
            for name in self.config.limits
        }
        defect = _lacking(verdict) or wrong_pace
        if frozen and not defect:
            defect = f"frozen at one value: {', '.join(held[key].name for key in frozen[:3])}"
        if not all(feed.delivers(at) for feed in self.feeds):
            defect = None  # what a silent source would have sent is stale, not broken
        else:
            verdict = replace(verdict, quality=Quality.SENSOR_FAULT) if defect else verdict
            defect = defect or blind_limit(readings)
        if not all(feed.is_current(at) for feed in self.feeds):
            verdict = replace(verdict, quality=Quality.STALE)
            if verdict.predicted <= 0:  # a fault that shows in what there is still counts
                verdict = replace(verdict, predicted=NO_CLASS, probabilities=())
        content = [value.value for key, value in held.items() if key in self._seen]
        return Assessment(
            verdict,
            at,
            readings,
            defect,
            Motion.UNKNOWN,
            shadow,
            interval_s,
            span=span,
            content=content,
        )

    def _watch_for_frozen(self, feed: Feed, at: float, resting: bool) -> None:
        if (watch := self._frozen.get(feed)) is None:
            return
        before, model = watch.frozen, self._model
        if resting or model is None:
            watch.forget()
        else:
            numbers = {
                key: found
                for key, held in feed.values.items()
                if key in self.patience
                and (found := held.number) == found
                and found not in _SENTINELS
            }
            # Version 1 does not know its columns' still runs, so one steady value proves nothing.
            watch.take(numbers, self.patience, model.spec.version == 1, at)
        if watch.frozen != before:
            self.saved_state.save(f"frozen/{feed.name}", json.dumps(watch.frozen))

    def _remember(self, at: float) -> None:
        """Or a restart would clear the alarm of a small, lasting residual."""
        self._remembered_at, live = at, self.runners.by_role["live"]
        memory = live.stream.memory() if isinstance(live.stream, LastingStream) else None
        if live.model and memory is not None and np.isfinite(memory).all():
            saved = SavedMemory(
                model=live.model.bundle.id,
                machine=self.config.machine,
                time=self.clock.text(at),
                shape=memory.shape,
                values=tuple(memory.round(2).ravel().tolist()),
            )
            self.saved_state.save("memory", saved.model_dump_json())

    def _recall(self, model: RowModel) -> None:
        stream = self.runners.by_role["live"].stream
        saved = self.saved_state.load("memory", SavedMemory.model_validate_json, None)
        is_own = saved and (saved.model, saved.machine) == (model.bundle.id, self.config.machine)
        if (
            saved
            and is_own
            and isinstance(stream, LastingStream)
            and (at := self.clock.instant(saved.time))
        ):
            stream.recall(np.reshape(saved.values, saved.shape), at)

    def _note_columns(self, feed: Feed) -> None:
        seen = self._columns.setdefault(feed.name, [])
        if len(seen) < MAX_COLUMNS and (new := set(feed.values).difference(seen)):
            seen += sorted(new)
            self.saved_state.save("columns", json.dumps(self._columns))

    def _pace_s(self) -> float | None:
        times = self._times
        if len(times) < PACE_ROWS:
            return None
        return statistics.median([later - earlier for earlier, later in pairwise(times)]) or None

    def _forget_history(self) -> None:
        for runner in self.runners.by_role.values():
            runner.stream.reset()


def _lacking(verdict: Verdict) -> str | None:
    if verdict.quality is not Quality.SENSOR_FAULT:
        return None
    columns = verdict.evidence.columns or ()
    names = [column.name for column in columns if column.reason == "no_value"]
    return f"no value for {', '.join(names)}" if names else "the model cannot read the input"
