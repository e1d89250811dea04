"""What a valve bundle says about its inputs, and the names of its members."""

from typing import Self

from pydantic import model_validator

from edge.basics.records import Record
from edge.valve.columns import RowSpec

FAMILIARITY_FILE = "familiarity.npz"
EXPECTATION_FILE = "expectation.npz"
KNOWN_ANSWERS_FILE = "known.json"


class ForestSpec(RowSpec):
    """A row's features are its columns, then a level, a trend and a fill for each of `rolling`."""

    rolling: tuple[int, ...] = ()  # indices into `columns`
    forest_inputs: tuple[int, ...] = ()  # indices into the features; none for a baseline
    decision_costs: tuple[tuple[float, ...], ...] = ()  # the working costs, [true][predicted]

    @model_validator(mode="after")
    def _in_range(self) -> Self:
        if not all(0 <= at < len(self.columns) for at in (*self.rolling, *self.given)):
            raise ValueError("a rolling or given column is not among the columns")
        if not all(0 <= at < len(self.sources) for at in self.forest_inputs):
            raise ValueError("a forest input is not among the features")
        return self

    @property
    def sources(self) -> tuple[int, ...]:
        """The column behind each feature, fills aside."""
        return (*range(len(self.columns)), *self.rolling, *self.rolling)


class KnownAnswer(Record):
    """A raw row and what training made of it. The rows of a bundle are one sequence."""

    values: tuple[float | str | None, ...]
    unfamiliar: bool
    probabilities: tuple[float, ...]
    deviation: float = 0.0  # version 1 has none


class KnownAnswers(Record):
    rows: tuple[KnownAnswer, ...]


def feature_names(columns: list[str], rolling: tuple[int, ...]) -> list[str]:
    return [*columns, *(f"{columns[at]} ({kind})" for kind in ("level", "trend") for at in rolling)]
