"""What training a valve model found: the content of `metrics.json` and of the report."""

from dataclasses import dataclass, field

from edge.domain.calibration import Calibration
from trainer.metrics import Rate, Scores
from trainer.result import TrainingResult
from trainer.valve.hyperparameters import Hyperparameters
from trainer.valve.search import Search


@dataclass(frozen=True, kw_only=True)
class ValveResult(TrainingResult):
    class_rows: dict[str, int]  # labelled, without repeats
    left_out: dict[str, str]  # column -> why the model does not read it
    unfamiliar: Rate  # among the held-out rows, whatever the forest said of them
    scores: Scores | None = None  # of the forest alone; None without one, or without held-out rows
    calibration: Calibration = field(default_factory=Calibration)
    trade_off: list[tuple[float, float]] = field(default_factory=list)  # (false alarms, missed)
    settings: Hyperparameters | None = None
    search: Search | None = None
    dropped: dict[str, str] = field(default_factory=dict)  # feature -> why the forest skips it
    importances: dict[str, float] = field(default_factory=dict)  # falling
