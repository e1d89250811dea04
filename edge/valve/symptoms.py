"""Puts a row's residuals into an engineer's words."""

import math

import numpy as np
from numpy.typing import NDArray

from edge.basics.arrays import Doubles
from edge.domain.symptoms import LOW, Finding, Symptom, Unlearned, grades
from edge.valve.arrays import clipped, some
from edge.valve.columns import InputColumn, RowSpec
from edge.valve.encoding import LARGEST
from edge.valve.expectation import STEPS, Expectation
from edge.valve.residuals import LIMIT, Scores

MOST_COLUMNS = 3
AS_HEAT, AS_DRIFT = ", as real heat does", ", as with a drifting sensor"  # a text may end in one
_REMEMBERED_ROWS, _FEWEST_ROWS = 96, 8
_SURE = 3.0  # standard errors
# Heat is all in proportion to what the load adds to a column, and a sensor's offset not at all.
_HALFWAY = 0.5


class SymptomWriter:
    """Remembers one machine's last rows, to say whether an excess grows with load."""

    def __init__(self, spec: RowSpec, expectation: Expectation) -> None:
        self._model, terms, load = expectation, expectation.terms, int(expectation.load)
        self._columns = [spec.columns[at] for at in expectation.judged]
        self._by_load = expectation.coefficients * (terms.pairs == load).any(axis=0)[:, None]
        self._loaded = np.flatnonzero(self._by_load.any(axis=(0, 1)) * (load >= 0)).tolist()
        self._by_load = self._by_load[..., self._loaded].reshape(-1, len(self._loaded) or 1)
        idle = np.where(np.arange(len(terms.columns)) == load, -terms.middle / terms.half_range, 0)
        self._idle = terms.steady(idle[None])
        self._recent = np.empty((0, 2, len(self._loaded)), np.float32)
        self._paces, self._noted = 0.0, np.zeros(1, np.intp)  # up to each row of the last block
        self._shares: dict[int, tuple[int, float, float]] = {}

    def note(self, scores: Scores, steps: Doubles) -> None:
        """Keep two rows a pace at most, so that quick ones do not crowd out the changes of load."""
        if not self._loaded:
            return
        paces = np.concatenate([[self._paces], np.minimum(steps, 1)]).cumsum()
        halves = np.floor(paces * 2)
        new = halves[1:] > halves[:-1]
        self._paces, self._noted = paces[-1], self._noted[-1] + new.cumsum()
        if count := some(new):
            rows = np.empty((count, 2, len(self._loaded)))
            rows[:, 0] = scores.residuals[:, 0].compress(new, axis=0).take(self._loaded, axis=1)
            loaded = (scores.terms - self._idle).reshape(len(new), -1)
            rows[:, 1] = loaded.compress(new, axis=0) @ self._by_load
            kept = self._recent[-_REMEMBERED_ROWS - _FEWEST_ROWS :]
            rows = clipped(rows, -LARGEST, LARGEST)
            self._recent = np.concatenate([kept, rows], dtype=np.float32)

    def symptoms(self, raw: NDArray[np.float32], scores: Scores, row: int) -> list[Symptom]:
        """Of one `row` of the block last noted, the most urgent first."""
        if not (grade := int(scores.changes.grade[row])):
            return []
        urgency, found = scores.urgency[row].copy(), list[Symptom]()
        while urgency.any() and len(found) < MOST_COLUMNS:
            view, at = divmod(int(urgency.argmax()), urgency.shape[1])
            # The first has the row's grade, although that may show in a related column.
            severity = self._grade(scores.now[row, :, at], at) if found else grade
            found.append(self._symptom(raw, scores, (row, view, at), severity))
            urgency[:, at] = 0
            if self._model.precision.size and view == 0:
                urgency[0] *= self._left_unexplained(scores.residuals[row, 0], at)
        return found

    def _grade(self, now: Doubles, at: int) -> int:
        """Of a column that has changed, by its deviation in each view."""
        return max(int(grades((np.abs(now) * self._model.weights[:, at]).max(), STEPS)), LOW)

    def _left_unexplained(self, residuals: Doubles, at: int) -> NDArray[np.bool_]:
        """One column that is off moves what is expected of the others, which are then not named."""
        precision = self._model.precision
        rest = residuals - residuals[at] * precision[at] / precision.diagonal()
        return np.asarray(np.abs(rest) >= LIMIT * self._model.scale[0])

    def _symptom(
        self, raw: NDArray[np.float32], scores: Scores, cell: tuple[int, int, int], severity: int
    ) -> Symptom:
        model, (row, view, at) = self._model, cell
        column, excess = self._columns[at], float(scores.residuals[cell])
        shown = _decimals(model.scale[view, at])
        expected = f"{float(raw[model.judged[at]]) - excess:{shown}}"
        if is_lasting := abs(scores.now[cell]) < LIMIT:
            spread = scores.lasting_spread
            excess = float(scores.lasting[cell] * spread[row % len(spread), view, at])
        size = f"{abs(excess):{shown}} {column.difference_unit or ''}".strip()
        if model.terms.columns.size:
            why = f"expected at this {'load' if model.load >= 0 else 'operating point'}"
        else:
            why = "expected from the other columns" if view < len(model.scale) - 1 else "usual"
        verb, side = "has been" if is_lasting else "is", "above" if excess > 0 else "below"
        growth = self._growth(row, self._loaded.index(at), excess) if at in self._loaded else ""
        return Symptom(
            severity=severity,
            finding=Finding.ABOVE_EXPECTED if excess > 0 else Finding.BELOW_EXPECTED,
            where=column.name,
            text=f"{column.name} {verb} {size} {side} the {expected} {why}{growth}",
        )

    def _growth(self, row: int, at: int, excess: float) -> str:
        until = int(self._noted[row]) // _FEWEST_ROWS * _FEWEST_ROWS  # it changes slowly
        if self._shares.get(at, (None,))[0] != until:
            end = len(self._recent) - (self._noted[-1] - until)
            rows = self._recent[max(end - _REMEMBERED_ROWS, 0) : end, :, at].astype(float)
            self._shares[at] = until, *_share_by_load(rows)
        _, share, error = self._shares[at]
        what = "the excess" if excess > 0 else "the shortfall"
        if share > max(_HALFWAY, _SURE * error):
            return f"; {what} grows with load" + AS_HEAT * (excess > 0)
        if share < min(_HALFWAY, 1 - _SURE * error):
            return f"; {what} does not grow with load{AS_DRIFT}"
        return f"; it is not yet clear whether {what} grows with load"


def _share_by_load(rows: Doubles) -> tuple[float, float]:
    """The share of a residual that is in proportion to load, and its standard error.

    `rows` (n, 2) are the residual and what load adds to the column. Those since it reached half
    its last level are regressed on that and on time, so that neither a step nor growth misleads.
    """
    rows = rows[np.isfinite(rows).all(axis=1)]
    excess = rows[-_FEWEST_ROWS:, 0].sum() / _FEWEST_ROWS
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
