"""The columns that a model reads, and how a source's or a table's are matched to them."""

import re
from collections.abc import Iterable, Mapping
from operator import call

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from edge.basics.names import fold
from edge.basics.records import Record
from edge.valve.arrays import some
from edge.valve.encoding import SENTINELS, encoder

MAX_HISTORY_ROWS = 3600
SPEC_VERSION = 2
MOST_GRADES = 8  # a column with more different numbers than this is a measurement
POOLED = -1  # in place of a machine whose offsets are not known
MACHINE_COLUMN = "asset group"  # in a capture, since a gateway's rows need not name their machine
_PACE_TOLERANCE = 2.0
_CHUNK_VALUES = 2**18
_CELSIUS = ("°c", "c", "degc", "deg c", "℃", "k")
_TEMPERATURE = re.compile(r"temp|温")
_AMBIENT = re.compile(r"ambient|(?<![a-z])amb(?![a-z])|outdoor|环境温度")


class InputColumn(Record):
    name: str
    unit: str | None = None
    levels: tuple[str, ...] | None = None  # a category's values; a row holds the index
    gaps: bool = Field(default=False, exclude=True)  # version 1 had this in place of `optional`
    optional: bool = False  # whether it may be missing
    still_rows: int | None = None  # its longest healthy run of one value; None if any is ordinary
    typical: float  # the healthy rows' median, or their commonest level
    seen: tuple[float, float]  # the least and greatest value in training, strays aside
    normal: tuple[float, float]  # where 99% of healthy rows lie
    usual: tuple[str, ...] = ()  # the levels that make up 95% of healthy rows

    @property
    def in_celsius(self) -> bool:
        return fold(self.unit) in _CELSIUS if self.unit else fold(self.name).endswith(("_c", "°c"))

    @property
    def difference_unit(self) -> str | None:
        return "K" if self.in_celsius else self.unit

    @property
    def is_temperature(self) -> bool:
        return self.in_celsius or self.is_ambient or bool(_TEMPERATURE.search(fold(self.name)))

    @property
    def is_ambient(self) -> bool:
        return bool(_AMBIENT.search(fold(self.name)))

    @property
    def headings(self) -> list[str]:
        """Its name, and the ways in which a table's header joins the unit to it."""
        forms = ("{} ({})", "{}({})", "{} [{}]", "{}[{}]", "{} / {}", "{}/{}") if self.unit else ()
        return [self.name, *(form.format(self.name, self.unit) for form in forms)]


class RowSpec(Record):
    """The rows that a model takes."""

    version: int = 1  # of the model directory that it was trained into
    columns: tuple[InputColumn, ...]
    pace_s: float | None = None  # between the training rows, if they had times
    history: int = 0  # rows that a verdict looks back on
    group: str | None = None  # in a table, each value of this column has its own history
    machines: tuple[str, ...] = ()  # those of its values, folded, whose offsets were learned
    given: tuple[int, ...] = ()  # the columns of the operating point
    memory_rows: int = 0  # over which small residuals add up; 0 if the rows were no time series

    def machine_index(self, name: str | None) -> int:
        key = fold(name or "")
        return self.machines.index(key) if key in self.machines else POOLED

    def wrong_pace(self, pace_s: float | None) -> str | None:
        """Why rows `pace_s` apart do not suit the model: its trends are per row, not per second."""
        if not (self.history and self.pace_s and pace_s):
            return None
        if 1 / _PACE_TOLERANCE <= pace_s / self.pace_s <= _PACE_TOLERANCE:
            return None
        return (
            f"rows come every {pace_s:.3g} s, and the model's history needs one every "
            f"{self.pace_s:g} s; send them at that pace, or train at this one"
        )


class Columns:
    def __init__(self, columns: tuple[InputColumn, ...]) -> None:
        self.names = tuple(column.name for column in columns)
        # A column's index by its folded name, with or without its unit.
        self.places = {fold(h): at for at, c in enumerate(columns) for h in c.headings}
        self.places |= {fold(name): at for at, name in enumerate(self.names)}
        self.by_key = {key: columns[at] for key, at in self.places.items()}
        self.required = np.array([not column.optional for column in columns])
        self._encoders = tuple(encoder(column.levels) for column in columns)
        self._last_picked: tuple[tuple[str, ...] | None, list[int]] = None, []
        low, high = np.array([column.seen for column in columns]).T
        every = np.array(SENTINELS, np.float32)[:, None]
        self._sentinels = np.where((every < low) | (every > high), every, np.float32("nan"))

    def pick(self, values: Mapping[str, object]) -> list[object]:
        """A row's values in the order of `names`, with None for those that it lacks."""
        keys, picks = self._last_picked
        if keys != (own := tuple(values)):  # a source sends the same names each time
            found = {self.places.get(fold(name)): at for at, name in enumerate(own)}
            picks = [found.get(at, -1) for at in range(len(self.names))]
            self._last_picked = own, picks
        return list(map([*values.values(), None].__getitem__, picks))

    def lacking(self, names: Iterable[str]) -> list[str]:
        """The columns that it needs and that are not among `names`."""
        given = {self.places.get(fold(name)) for name in names}
        needed = np.flatnonzero(self.required).tolist()
        return [self.names[at] for at in needed if at not in given]

    def encode(self, values: Iterable[object]) -> NDArray[np.float32]:
        """The raw row (columns,) of values in the order of `names`."""
        return np.fromiter(map(call, self._encoders, values), np.float32, len(self.names))

    def blank_sentinels(self, raw: NDArray[np.float32]) -> None:
        """Make gaps of the sentinels in `raw` (..., columns) outside the training range."""
        rows, step = np.atleast_2d(raw), 1 + _CHUNK_VALUES // len(self.names)
        for start in range(0, len(rows), step):
            part = rows[start : start + step].T
            if some(found := part == self._sentinels[..., None]):
                part[found.any(axis=0)] = np.nan
