"""From probabilities and input quality to the state that an operator acts on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import model_validator

from edge.basics.records import Record
from edge.domain.evidence import Evidence
from edge.domain.symptoms import CRITICAL, HIGH, LOW, MEDIUM, NO_CHANGE, Finding, Symptom

UNKNOWN = "unknown"
NO_CLASS = -1
MISS_COST = 10.0
# Expected costs this close count as a tie, so that rounding never decides between platforms.
_TIE = 1e-9
_NO_EVIDENCE = Evidence.model_construct()


class Quality(StrEnum):
    GOOD = "good"
    UNFAMILIAR = "unfamiliar"
    STOPPED = "stopped"
    SENSOR_FAULT = "sensor_fault"
    STALE = "stale"

    @property
    def code(self) -> int:
        """Its index in `QUALITIES`, as arrays hold it."""
        return QUALITIES.index(self)


QUALITIES = tuple(Quality)
_LEAST_SEVERITY = {Quality.UNFAMILIAR: LOW, Quality.SENSOR_FAULT: MEDIUM, Quality.STALE: MEDIUM}
_UNGRADED = (
    Symptom.model_construct(severity=MEDIUM, text="the input is unlike the training data"),
)


class Classes(Record):
    """Class names, normal first and then by rising severity, with the station's costs."""

    names: tuple[str, ...]
    costs: tuple[tuple[float, ...], ...]  # [true][predicted]
    ordered: bool = False  # whether the user ranked the faults

    @model_validator(mode="after")
    def _square(self) -> Self:
        if not self.names or {len(self.costs), *map(len, self.costs)} != {len(self.names)}:
            raise ValueError("costs need one row and one column for each class")
        return self

    @property
    def normal(self) -> str:
        return self.names[0]

    @property
    def cost_matrix(self) -> NDArray[np.float64]:
        return np.array(self.costs)


def default_costs(n_classes: int, ordered: bool = False) -> NDArray[np.float64]:
    """A miss costs 10 and any other mistake 1; if `ordered`, that much for each step."""
    if ordered:
        too_low = np.subtract.outer(np.arange(n_classes), np.arange(n_classes))
        return np.where(too_low > 0, MISS_COST * too_low, -too_low).astype(np.float64)
    costs = 1.0 - np.eye(n_classes)
    costs[1:, 0] = MISS_COST
    return costs


def cheapest(probabilities: ArrayLike, costs: NDArray[np.float64]) -> NDArray[np.intp]:
    """argmin_j sum_i p_i costs[i, j] over (..., classes). A tie goes to the more severe class."""
    expected = np.asarray(probabilities, dtype=np.float64) @ costs
    tied = expected <= expected.min(axis=-1, keepdims=True) * (1 + _TIE)
    return np.asarray(costs.shape[1] - 1 - tied[..., ::-1].argmax(axis=-1))


def state_stands(predicted: Any, quality_code: Any) -> Any:
    """Whether a predicted class index is the state: a fault always, normal only on good input."""
    return (predicted > 0) | ((predicted == 0) & (quality_code == 0))


@cache
def severity_of(quality: Quality, predicted: int, grade: int, n_classes: int, ordered: bool) -> int:
    """0 to 4, of one row or window whose change from healthy has this `grade`.

    Any fault is high. Among ranked faults the worst is critical, and the mildest medium.
    """
    if quality is Quality.STOPPED:
        return NO_CHANGE
    if predicted > 0:
        rank = HIGH + ordered * ((predicted == n_classes - 1) - (predicted == 1))
        # The user has said how much a fault that looks like this matters.
        grade = rank if ordered and quality is Quality.GOOD else max(grade, rank)
    return max(grade, _LEAST_SEVERITY.get(quality, NO_CHANGE))


def severities(
    quality: NDArray[np.int8], predicted: NDArray[np.intp], grade: NDArray[Any], classes: Classes
) -> NDArray[np.int8]:
    """`severity_of` each of many, (n,)."""
    return np.asarray(
        _severity_table(len(classes.names), classes.ordered)[quality, predicted, grade]
    )


@cache
def _severity_table(n: int, ordered: bool) -> NDArray[np.int8]:
    cases = product(QUALITIES, (*range(n), NO_CLASS), range(CRITICAL + 1))
    found = [severity_of(*case, n, ordered) for case in cases]
    return np.array(found, np.int8).reshape(len(QUALITIES), n + 1, -1)


@dataclass(frozen=True, slots=True)
class Verdict:
    """One row's or window's result. `predicted` indexes `names`; NO_CLASS if no model answered."""

    names: tuple[str, ...]
    quality: Quality
    predicted: int = NO_CLASS
    probabilities: Sequence[float] = ()  # empty for a baseline, and where the model did not run
    evidence: Evidence = _NO_EVIDENCE
    distance: float = math.nan  # of the sound input from training; above 1 is unfamiliar
    deviation: float = math.nan  # from expected: in dB for vibration, residual deviations for rows
    ordered: bool = False  # whether the faults in `names` are ranked
    coarse: bool = False  # only a high or critical change could have been seen
    figures: Sequence[float] = ()  # of what its model has `tracked`; empty if that did not run

    def with_evidence(self, **parts: object) -> "Verdict":
        return replace(self, evidence=self.evidence.model_copy(update=parts))

    @property
    def predicted_name(self) -> str | None:
        return None if self.predicted == NO_CLASS else self.names[self.predicted]

    @property
    def state(self) -> str:
        stands = state_stands(self.predicted, self.quality.code)
        return self.names[self.predicted] if stands else UNKNOWN

    @property
    def symptoms(self) -> tuple[Symptom, ...]:
        """A model that does not grade its changes has one symptom, which is medium."""
        return self.evidence.symptoms or (_UNGRADED if self.distance > 1 else ())

    @property
    def grade(self) -> int:
        symptoms = self.symptoms
        return max([symptom.severity for symptom in symptoms]) if symptoms else NO_CHANGE

    @property
    def severity(self) -> int:
        return severity_of(self.quality, self.predicted, self.grade, len(self.names), self.ordered)

    @property
    def shown_deviation(self) -> float | None:
        return round(self.deviation, 2) if math.isfinite(self.deviation) else None

    @property
    def finding(self) -> Finding | None:
        return self.evidence.symptoms[0].finding if self.evidence.symptoms else None

    @property
    def where(self) -> str | None:
        first = self.evidence.symptoms[0] if self.evidence.symptoms else self.evidence.unlearned
        return first.where if first else None


@dataclass(frozen=True)
class Verdicts:
    """Many results, without evidence."""

    names: tuple[str, ...]
    quality: NDArray[np.int8]  # (n,) indices into QUALITIES
    predicted: NDArray[np.intp]  # (n,) indices into names, or NO_CLASS
    probabilities: NDArray[np.float64]  # (n, classes), NaN where there are none
    severity: NDArray[np.int8]  # (n,) as are the rest
    deviation: NDArray[np.float64]
    finding: NDArray[np.object_]  # a name, or None
    where: NDArray[np.object_]
    time: NDArray[np.datetime64] | None = None  # NaT where the file does not tell
    file: NDArray[np.object_] | None = None  # as a manifest names it

    @classmethod
    def gather(cls, names: tuple[str, ...], verdicts: Sequence[Verdict]) -> Self:
        blank = [np.nan] * len(names)
        shares = [v.probabilities if len(v.probabilities) else blank for v in verdicts]
        return cls(
            names,
            np.array([v.quality.code for v in verdicts], dtype=np.int8),
            np.array([v.predicted for v in verdicts], dtype=np.intp),
            np.array(shares, dtype=np.float64).reshape(-1, len(names)),
            np.array([v.severity for v in verdicts], dtype=np.int8),
            np.array([v.deviation for v in verdicts], dtype=np.float64),
            np.array([v.finding and v.finding.value for v in verdicts], dtype=object),
            np.array([v.where for v in verdicts], dtype=object),
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        arrays = {n: np.concatenate([vars(p)[n] for p in parts]) for n in parts[0]._arrays}
        return cls(parts[0].names, **arrays)

    def take(self, rows: slice | NDArray[np.intp]) -> Self:
        return type(self)(self.names, **{n: array[rows] for n, array in self._arrays.items()})

    @property
    def _arrays(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    @property
    def state(self) -> NDArray[np.intp]:
        """(n,) indices into names, or NO_CLASS for `unknown`."""
        return np.where(state_stands(self.predicted, self.quality), self.predicted, NO_CLASS)

    @property
    def state_names(self) -> list[str]:
        return [(*self.names, UNKNOWN)[index] for index in self.state.tolist()]

    @property
    def predicted_names(self) -> list[str | None]:
        return [(*self.names, None)[index] for index in self.predicted.tolist()]

    @property
    def quality_names(self) -> list[Quality]:
        return [QUALITIES[index] for index in self.quality.tolist()]

    def __len__(self) -> int:
        return len(self.predicted)
