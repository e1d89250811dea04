"""What rows and vibration share as the input of an engine."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from edge.basics.clock import Clock
from edge.basics.names import fold
from edge.config.asset import AssetConfig
from edge.domain.capture import Capture
from edge.domain.decision import Verdict
from edge.domain.evidence import Quantity
from edge.domain.observations import Delivery
from edge.domain.summaries import Tracked
from edge.engine.assessment import Assessment, Reading
from edge.engine.duty import RunCommand
from edge.engine.feeds import Feed, Value
from edge.engine.recorder import Recorder
from edge.engine.runners import Role, Runners
from edge.engine.saved import SavedState
from edge.models.protocol import Model
from edge.valve.encoding import SENTINELS, encode_number

M = TypeVar("M", bound=Model)
S = TypeVar("S")
_NO_RANGE = (math.nan, math.nan)


@dataclass
class Input(Generic[M, S]):
    """Checks deliveries, and has the models judge them. `S` is the stream of a model `M`."""

    config: AssetConfig
    feeds: Sequence[Feed]
    saved_state: SavedState
    store: Callable[[Capture], None]
    clock: Clock
    recorder: Recorder = field(init=False)

    def __post_init__(self) -> None:
        self.runners: Runners[M, S] = Runners(self.config.name)
        self._tracked: tuple[tuple[Quantity, ...], M | None, tuple[Tracked, ...]] = (), None, ()

    def check(self, model: Model, strict: bool = True) -> None:
        """Raise if `model` cannot run on this input; if `strict`, also going by what has come."""
        raise NotImplementedError

    def use(self, role: Role, model: Model | None) -> None:
        raise NotImplementedError

    def take(self, feed: Feed, delivery: Delivery, command: RunCommand) -> Iterator[Assessment]:
        """`feed` has already taken a row's values."""
        raise NotImplementedError

    def review(self, now: float) -> Assessment | None:
        """What the held values say with no new input. None if new input alone can tell."""
        raise NotImplementedError

    def figures(self, verdict: Verdict) -> tuple[tuple[Tracked, ...], Sequence[float]]:
        """What the history keeps of the input last taken, and of its `verdict`."""
        names, values = self._measured_values(verdict)
        quantities = self.tracked_with(names)
        blank = [math.nan] * (len(quantities) - len(values))
        return quantities, [*values, *(verdict.figures or blank)]

    def tracked_with(self, measured: tuple[Quantity, ...]) -> tuple[Tracked, ...]:
        """These, and then the live model's own."""
        model = self.runners.model("live")
        if self._tracked[:2] != (measured, model):
            own = (*map(self._describe, measured), *(model.tracked if model else ()))
            self._tracked = measured, model, own
        return self._tracked[2]

    def _measured_values(self, verdict: Verdict) -> tuple[tuple[Quantity, ...], Sequence[float]]:
        raise NotImplementedError

    def _describe(self, quantity: Quantity) -> Tracked:
        raise NotImplementedError

    def is_starved(self, now: float) -> bool:
        """Whether nothing is left to diagnose."""
        raise NotImplementedError

    def interrupt(self) -> None:
        """Input was lost here."""
        raise NotImplementedError


def number(value: object, seen: tuple[float, float] = _NO_RANGE) -> float:
    """NaN for what is no number, and for a sentinel outside the range `seen` in training."""
    found = encode_number(value)
    return math.nan if found in SENTINELS and not seen[0] <= found <= seen[1] else found


def column_reading(
    name: str,
    values: Mapping[str, Value],
    feeds: Sequence[Feed],
    seen: tuple[float, float] = _NO_RANGE,
    frozen: bool = False,
) -> Reading:
    held = values.get(key := fold(name))
    value = number(held.value, seen) if held else math.nan
    lags = any(feed.lags and key in feed.values for feed in feeds)
    return Reading(value, value, whole=not (math.isnan(value) or frozen or lags))


def blind_limit(readings: Mapping[str, Reading]) -> str | None:
    blind = (name for name, reading in readings.items() if math.isnan(reading.highest))
    return next((f"no value for the limit on {name}" for name in blind), None)
