"""What training a pump model found, as `metrics.json` holds it."""

from dataclasses import dataclass, field

from edge.domain.calibration import Calibration
from trainer.metrics import Scores
from trainer.result import TrainingResult

AVERAGE, LEARNED, COACH = "plain average", "learned policy", "coach"
FINE = "coach after fine training"


@dataclass(frozen=True)
class Figure:
    """One way of deciding, on held-out windows."""

    macro_f1: float  # of the most probable class
    cost: float  # of the cheapest class


@dataclass(frozen=True)
class Trial:
    """One candidate of the grid search."""

    member: str
    sizes: tuple[int, ...]
    error: float
    chosen: bool


@dataclass(frozen=True)
class EnsembleScores:
    """Of the classifier alone."""

    held_out: Scores  # of the cheapest class, which is what `predicted` is
    most_probable: Scores
    members: dict[str, Figure]  # this and the rest are of the validation folds
    combinations: dict[str, Figure]
    weights: dict[str, list[float]]  # for each true class, the members' mean weights
    trust: float
    from_held_out: bool  # what the coach learned from; or else the members' own training data
    sharpening: float
    stage: str  # "rough" or "fine"
    rewards: tuple[float, ...]
    calibration: Calibration


@dataclass(frozen=True)
class Condition:
    """How the pump ran in one group's healthy recordings."""

    name: str
    seconds: float
    rms: list[tuple[float, float]]  # each channel's least and most
    speed_rpm: tuple[float, float] | None  # likewise, refined from the signal
    line_hz: float | None  # as `strongest_line_hz` finds it, where there is no speed
    velocity_mm_s: float | None  # the median of the roughest channel


@dataclass(frozen=True)
class Speeds:
    learned_rpm: list[float]
    judged_rpm: list[tuple[float, float]]  # elsewhere a speed is unlearned
    everywhere: bool  # unless other recordings had no speed, and stand for any


@dataclass(frozen=True, kw_only=True)
class PumpResult(TrainingResult):
    windows: dict[str, int]  # of each class
    conditions: list[Condition]
    line_hz: float | None  # the shaft's in all the healthy data, by `shaft_line_hz`
    notes: list[str]
    speeds: Speeds | None = None  # None if no healthy recording had one
    evaluation: EnsembleScores | None = None
    views: tuple[str, ...] = ()  # that the members and the coach see
    search: list[Trial] = field(default_factory=list)
    losses: dict[str, list[float]] = field(default_factory=dict)
