"""An asset that is diagnosed from rows of values."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

from edge.assets.asset import Asset
from edge.assets.recorder import Recorder
from edge.assets.reporter import Outlet
from edge.assets.values import number
from edge.clock import utc_text
from edge.config import AssetConfig
from edge.decision import NO_CLASS, Quality, Verdict
from edge.errors import ValvewatchError
from edge.field.capture import Capture
from edge.sources.base import Delivery, Gap, Row, Source

if TYPE_CHECKING:
    from edge.valve.model import ValveModel

_SHOWN_COLUMNS = 12


class _Unmodelled:
    """Stands in for a model's stream: it shows values, and judges none."""

    def diagnose(self, values: Mapping[str, object]) -> Verdict:
        shown = [
            {"name": name, "value": value}
            for name, value in values.items()
            if isinstance(value, int | float) and math.isfinite(value)
        ]
        return Verdict((), Quality.GOOD, evidence={"columns": shown[:_SHOWN_COLUMNS]})

    def reset(self) -> None:
        pass


class ValveAsset(Asset):
    def __init__(
        self, config: AssetConfig, outlet: Outlet, store: Callable[[Capture], None], now: float
    ) -> None:
        super().__init__(config, outlet, store, now)
        before, after = config.captures.rows_before, config.captures.rows_after
        self.recorder = Recorder(before, after, lambda: {"asset": self.name}, store)
        self._passed_at = now
        self.use("live", None)

    def check_input(self, model: "ValveModel", strict: bool) -> None:
        """Compare with the columns that the config names or, if `strict`, that have been seen."""
        known: set[str] = set()
        complete = True
        for source, held in self.held.items():
            seen = self.seen_columns.get(source.name, []) if strict else []
            known |= {*seen, *held.settings.column_names}
            complete &= bool(seen or held.settings.column_names)
        if not complete:
            if not (strict and (live := self.model)):
                return
            known |= set(cast("ValveModel", live).places)
        if missing := model.lacking(known):
            raise ValvewatchError(
                f"it needs columns that {self.name} has not delivered: {', '.join(missing[:8])}. "
                "If a source does send them, list them under its `columns`"
            )

    def stream_for(self, model: "ValveModel | None", running: Any) -> Any:
        if model is None:
            return _Unmodelled()
        from edge.valve.stream import RowStream

        return RowStream(model)

    def is_starved(self, now: float) -> bool:
        fresh = [source.fresh(now) for source in self.held]
        if self.reporter.verdict.quality is Quality.STALE:
            return not any(fresh)
        return not all(fresh)

    def interrupt(self) -> None:
        super().interrupt()
        self._forget_history()

    def _forget_history(self) -> None:
        for runner in self.runners.values():
            runner.stream.reset()

    def pass_time(self, now: float) -> None:
        if now > self._passed_at:
            elapsed_s, self._passed_at = now - self._passed_at, now
            self.advance(elapsed_s, now)

    def process(self, source: Source, delivery: Delivery, now: float) -> None:
        if isinstance(delivery, Gap):
            self._forget_history()
        elif isinstance(delivery, Row) and not delivery.live:
            source.drop("retained")
        elif isinstance(delivery, Row) and delivery.at is not None:
            self.pass_time(delivery.at)
            self._diagnose(self.values(delivery.at), delivery.at)

    def _diagnose(self, values: dict[str, object], at: float) -> None:
        self.recorder.add([(utc_text(at), values)], at)
        if shadow := self.runners.get("shadow"):
            shadow.verdict = self.run("shadow", "diagnose", values)
        verdict: Verdict = self.run("live", "diagnose", values) or Verdict((), Quality.SENSOR_FAULT)
        if not all(source.fresh(at) for source in self.held):
            verdict = replace(verdict, quality=Quality.STALE)
            if verdict.predicted <= 0:  # a fault that shows without the stale values still counts
                verdict = replace(verdict, predicted=NO_CLASS, probabilities=())
        readings = {name: [number(values, name)] for name in self.config.limits}
        blind = [name for name, (value,) in readings.items() if math.isnan(value)]
        position = self.recorder.position
        self.observe(verdict, readings, blind, at, (position - 1, position))
        self.advance(0.0, at)
