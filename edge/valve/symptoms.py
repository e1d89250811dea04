"""Puts a row's residuals into an engineer's words."""

import math
from collections import deque

import numpy as np
from numpy.typing import NDArray

from edge.domain.symptoms import LOW, Finding, Symptom, Unlearned
from edge.valve.columns import InputColumn, RowSpec
from edge.valve.expectation import Expectation
from edge.valve.lag import Doubles
from edge.valve.residuals import LIMIT, Scores

MOST_COLUMNS = 3
_REMEMBERED_ROWS, _FEWEST_ROWS = 96, 8
_SURE = 3.0  # standard errors
# Heat is all in proportion to what the load adds to a column, and a sensor's offset not at all.
_HALFWAY = 0.5


class SymptomWriter:
    """Remembers one machine's last rows, to say whether an excess grows with load."""

    def __init__(self, spec: RowSpec, expectation: Expectation) -> None:
        self._spec, self._model = spec, expectation
        terms, load = expectation.terms, int(expectation.load)
        self._recent: deque[NDArray[np.float32]] = deque(maxlen=_REMEMBERED_ROWS * (load >= 0))
        self._waited = 0.0
        if load >= 0:
            self._by_load = expectation.coefficients * (terms.pairs == load).any(axis=0)[:, None]
            idle = np.zeros((1, len(terms.columns)))
            idle[0, load] = -terms.middle[load] / terms.half_range[load]
            self._idle = terms.steady(idle)

    def note(self, scores: Scores, step: float) -> None:
        self._waited += step
        if self._recent.maxlen and self._waited >= 1 / 2:
            added = np.tensordot(scores.terms[0] - self._idle, self._by_load)
            self._recent.append(np.array([scores.residuals[0, 0], added]).astype(np.float32))
            self._waited = 0.0

    def symptoms(self, raw: NDArray[np.float32], scores: Scores) -> list[Symptom]:
        """Of one row, the most urgent first."""
        if not scores.changes.grade[0]:
            return []
        urgency, found = scores.urgency[0].copy(), list[Symptom]()
        while urgency.any() and len(found) < MOST_COLUMNS:
            view, at = map(int, np.unravel_index(urgency.argmax(), urgency.shape))
            found.append(self._symptom(raw, scores, view, at))
            urgency[:, at] = 0
            if self._model.precision.size and view == 0:
                urgency[0] *= self._left_unexplained(scores, at)
        gravest = {"severity": int(scores.changes.grade[0])}  # which may show in a related column
        return [found[0].model_copy(update=gravest), *found[1:]]

    def _left_unexplained(self, scores: Scores, at: int) -> NDArray[np.bool_]:
        """One column that is off moves what is expected of the others, which are then not named."""
        precision, residuals = self._model.precision, scores.residuals[0, 0]
        rest = residuals - residuals[at] * precision[at] / precision.diagonal()
        return np.asarray(np.abs(rest) >= LIMIT * self._model.scale[0])

    def _symptom(self, raw: NDArray[np.float32], scores: Scores, view: int, at: int) -> Symptom:
        model = self._model
        column, excess = self._spec.columns[model.judged[at]], scores.residuals[0, view, at]
        shown = _decimals(model.scale[view, at])
        expected = f"{raw[model.judged[at]] - excess:{shown}}"
        if is_lasting := abs(scores.now[0, view, at]) < LIMIT:
            excess = scores.lasting[0, view, at] * scores.lasting_spread[0, view, at]
        unit = "K" if column.in_celsius else column.unit
        size = f"{abs(excess):{shown}} {unit or ''}".strip()
        side = "above" if excess > 0 else "below"
        if model.terms.columns.size:
            why = f"expected at this {'load' if model.load >= 0 else 'operating point'}"
        else:
            why = "expected from the other columns" if view < len(model.scale) - 1 else "usual"
        text = f"{column.name} {'has been' if is_lasting else 'is'} {size} {side} the {expected} "
        return Symptom(
            severity=int(scores.grades[0, :, at].max(initial=LOW)),
            finding=Finding.ABOVE_EXPECTED if excess > 0 else Finding.BELOW_EXPECTED,
            where=column.name,
            text=text + why + self._growth(at, excess),
        )

    def _growth(self, at: int, excess: float) -> str:
        if not (self._recent and self._by_load[..., at].any()):
            return ""
        share, error = _share_by_load(np.array([own[:, at] for own in self._recent], float), excess)
        what = "the excess" if excess > 0 else "the shortfall"
        if share > max(_HALFWAY, _SURE * error):
            return f"; {what} grows with load" + ", as real heat does" * bool(excess > 0)
        if share < min(_HALFWAY, 1 - _SURE * error):
            return f"; {what} does not grow with load, as with a drifting sensor"
        return f"; it is not yet clear whether {what} grows with load"


def _share_by_load(rows: Doubles, excess: float) -> tuple[float, float]:
    """The share of a residual that is in proportion to load, and its standard error.

    `rows` (n, 2) are the residual and what load adds to the column. Those since it reached half
    its `excess` are regressed on that and on time, so that neither a step nor growth misleads.
    """
    rows = rows[np.isfinite(rows).all(axis=1)]
    residuals, added = rows[np.maximum.accumulate(rows[:, 0] * excess >= excess**2 / 2)].T
    if len(added) < _FEWEST_ROWS or not residuals.mean() * excess > 0:
        return math.nan, math.nan
    time = np.linspace(-1, 1, len(added))
    x, y = (own - own.mean() - time * (own @ time) / (time @ time) for own in (added, residuals))
    if not (squares := float(x @ x)):
        return math.nan, math.nan
    slope, to_share = float(x @ y) / squares, float(added.mean() / residuals.mean())
    error = math.sqrt(((y - slope * x) ** 2).sum() / (len(x) - 3) / squares)
    return slope * to_share, error * abs(to_share)


def unlearned(column: InputColumn, value: float | str | None) -> Unlearned:
    if column.levels is None:
        low, high = column.seen
        text = f"{column.name} is {value:g}, far from all values learned ({low:g} to {high:g})"
    else:
        text = f"{column.name} is {value}, which was not learned"
    return Unlearned(where=column.name, text=text)


def _decimals(scale: float) -> str:
    """A format that shows about a tenth of the limit."""
    return f".{min(max(-math.floor(math.log10(scale * LIMIT / 10)), 0), 12)}f"
