"""Manifests: tables that list files with their labels."""

import math
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

import polars as pl

from edge.basics.names import BLANK_WORDS, fold
from edge.domain.observations import FASTEST_RPM
from edge.errors import ValvewatchError
from trainer.progress import say
from trainer.readers.dates import from_serial, parse_times
from trainer.readers.grid import as_text
from trainer.readers.headings import Heading, words
from trainer.readers.log import CUT_SHORT, within
from trainer.readers.numbers import Notation, parse_numbers
from trainer.readers.options import AUTOMATIC, ReadOptions
from trainer.readers.rates import rate_in_line
from trainer.readers.recording import Recording, read_recording
from trainer.readers.table import Table, gather, open_grid
from trainer.spreadsheet import unescape

_FIELDS = {
    "file": r"file ?(?:name|path)?|文件名?",
    "label": r"label|标签",
    "group": r"group|分组",
    "rate": r"(?:sampl(?:e|ing) ?)?rate(?: hz)?|采样率",
    "channels": r"channels?|通道",
    "unit": r"units?|单位",
    "scale": r"scale(?: factor)?|比例",
    "speed_rpm": r"(?:(?:shaft )?speed )?rpm|转速(?: rpm| r min)?",
    "time": r"time(?: ?stamp)?|date ?time|时间",
    "reason": r"reason",
    "diagnosis": r"diagnosis",
}


@dataclass(frozen=True)
class Entry:
    file: Path
    label: str | None = None
    group: str | None = None
    rate_hz: float | None = None
    channels: tuple[str, ...] | None = None
    unit: str | None = None
    scale: float | None = None
    reason: str | None = None  # why a gateway captured it
    diagnosis: str | None = None  # and the state that it gave
    speed_rpm: float | None = None
    time: datetime | None = None  # of its start; in UTC if the manifest gave a zone
    name: str | None = field(default=None, compare=False)  # the file, as a manifest names it

    def open(self, options: ReadOptions = AUTOMATIC) -> Recording:
        return read_recording(
            self.file, self.rate_hz, self.channels, self.unit, options, self.scale
        )


def column_role(heading: str) -> str:
    """`label` for every spelling of that heading, and so on; any other in its plain words."""
    plain = words(heading)
    return next((name for name, form in _FIELDS.items() if re.fullmatch(form, plain)), plain)


def is_manifest(table: Table) -> bool:
    return any(column_role(c.heading.name) == "file" for c in table.columns)


def lists_files(path: Path, options: ReadOptions, inputs: Collection[str]) -> bool:
    """Whether the file is a manifest, by its header. One with any of a model's `inputs` is not."""
    for own in dict.fromkeys((AUTOMATIC, options)):
        with suppress(ValvewatchError):
            headings = open_grid(path, own)[0].headings
            if any(_role(heading) == "file" for heading in headings):
                return not any(heading.is_(*inputs) for heading in headings)
    return False


def _role(heading: Heading) -> str:
    """`Speed (rpm)` is known by its unit."""
    role = column_role(heading.name)
    return role if role in _FIELDS else column_role(f"{heading.name} {heading.unit or ''}")


def read_manifest(
    path: Path | str, options: ReadOptions = AUTOMATIC, group: str | None = None
) -> list[Entry]:
    """Labels and groups that differ only in case or spacing get the first one's spelling.

    An unlabelled file need not exist. `group` names another column to take the groups from.
    """
    # The options are meant for the listed files, unless this one needs them.
    if options != (own := ReadOptions(dates=options.dates)):
        with suppress(ValvewatchError):
            return read_manifest(path, own, group)
    path = Path(path)
    with within(path):
        grid, log = open_grid(path, options)
        columns = list(enumerate(grid.headings))[::-1]  # the first of a name counts
        positions = {role: i for i, h in columns if (role := _role(h)) in _FIELDS}
        if group:
            positions.pop("group", None)
            positions.update(("group", i) for i, heading in columns if heading.is_(group))
        if "file" not in positions:
            raise ValvewatchError(
                "has no column 'file'; a manifest lists one file a row, under the header "
                "file,label and optionally group, rate, channels, unit, scale, speed_rpm and time; "
                "or check --header"
            )
        # Cells stay text: the channels 0,1 and the file 1.10 are not numbers.
        pieces, lines = gather(grid, as_text=True)
        # A manifest has no notes, so a row that may name a file is never just skipped.
        last = {n: "".join(row[positions["file"] :][:1]) for n, row in log.footer.items()}
        named = (line for line, name in last.items() if (path.parent / name.strip()).is_file())
        if line := log.first_lines.get(CUT_SHORT, min(named, default=None)):
            raise ValvewatchError(f"line {line} is incomplete; fill in all its cells, or delete it")
        cells = {name: _cleaned(pieces[i]) for name, i in positions.items()}
        for name in {"label", "group"} & set(cells):
            first = {fold(text): " ".join(text.split()) for text in cells[name][::-1] if text}
            cells[name] = [text and first[fold(text)] for text in cells[name]]
        # Where neither the separator nor the user gives the decimal mark, 1.234 reads both ways.
        is_plain = grid.typed or log.facts.get("separator") == ","
        marks = options.decimal or ("." if is_plain else ".,")
        rate_unit = grid.headings[positions["rate"]].unit if "rate" in positions else None
        rows = pl.DataFrame(cells, dict.fromkeys(cells, pl.String))
        listed = pl.Series([not _is_remark(path.parent, row) for row in rows.to_dicts()])
        rows, lines = rows.filter(listed), lines.filter(listed)
        blank = pl.Series([None] * len(rows), dtype=pl.String)
        notation = Notation(options.decimal, typed=grid.typed)
        speeds = _speeds_rpm(rows.get_column("speed_rpm", default=blank), lines, notation)
        times = _times(rows.get_column("time", default=blank), lines, options, path)
        entries = []
        for line, row, speed_rpm, time in zip(lines, rows.to_dicts(), speeds, times, strict=True):
            with within(f"line {line}"):
                entry = _entry(path.parent, row, rate_unit or "Hz", marks)
            entries.append(replace(entry, speed_rpm=speed_rpm, time=time, name=row["file"]))
        return entries


def _speeds_rpm(cells: pl.Series, lines: pl.Series, notation: Notation) -> list[float | None]:
    """0 is a shaft at rest, which has no speed to go by."""
    speeds, unit = parse_numbers(cells, lines, notation)
    is_rpm = fold(unit or "rpm") in ("rpm", "r/min")
    for line, cell, speed in zip(lines, cells, speeds, strict=True):
        is_other_unit = not is_rpm and fold(cell or "").endswith(fold(unit or ""))
        if cell and (is_other_unit or speed is None or not 0 <= speed <= FASTEST_RPM):
            raise ValvewatchError(
                f"line {line}: the speed {cell!r} is no number of rpm; write one such as 1450, "
                "or leave it blank"
            )
    return [speed or None for speed in speeds]


def _times(
    cells: pl.Series, lines: pl.Series, options: ReadOptions, path: Path
) -> list[datetime | None]:
    """Training needs no times, so those that cannot be read are only remarked on."""
    if not cells.count():
        return [None] * len(cells)
    remarks: list[str] = []
    numbers = cells.cast(pl.Float64, strict=False)
    times = from_serial(numbers) if numbers.count() == cells.count() else None
    try:
        times = parse_times(cells, lines, options.dates, remarks) if times is None else times
    except ValvewatchError as error:
        say(f"{path}: its times are left out: {error}")
        return [None] * len(cells)
    remarks += [
        f"line {lines[row]}: {cells[row]!r} is no time, and is left out; write 2026-03-14 09:30"
        for row in (times.is_null() & cells.is_not_null()).arg_true()[:1]
    ]
    for remark in remarks:
        say(f"{path}: {remark}")
    return times.to_list()


def _cleaned(pieces: list[pl.Series]) -> list[str | None]:
    cells = (unescape(cell or "").strip() for piece in pieces for cell in as_text(piece))
    return [None if fold(cell) in BLANK_WORDS else cell for cell in cells]


def _is_remark(folder: Path, cells: dict[str, str | None]) -> bool:
    if (name := cells["file"]) is None:
        return not cells.get("label")
    return name.startswith("#") and not (folder / name).is_file()


def _entry(folder: Path, cells: dict[str, str | None], rate_unit: str, marks: str) -> Entry:
    if (name := cells["file"]) is None:
        raise ValvewatchError("names no file; fill in its 'file' cell or delete the row")
    file = folder / (
        name if (folder / name).is_file() else name.replace("\\", "/")
    )  # as on Windows
    if cells.get("label") and not file.is_file():
        raise ValvewatchError(f"there is no file {file}; paths start at the manifest's folder")
    rate_hz = scale = None
    if rate := cells.get("rate"):
        digits = re.sub(r"(?<=\d)[\s'](?=\d)", "", rate)
        rate_hz, *other = {rate_in_line(f"rate [{rate_unit}] {digits}", mark) for mark in marks}
        if other or rate_hz is None:
            raise ValvewatchError(f"the rate {rate!r} is not one clear number above 0; write 25600")
    if factor := cells.get("scale"):
        with suppress(ValueError):
            scale = float(factor.replace(",", ".") if marks != "." else factor)
        if not scale or not math.isfinite(scale):
            raise ValvewatchError(f"the scale {factor!r} is no factor; write one such as 9.81")
    listed = cells.get("channels")
    channels = tuple(filter(None, map(str.strip, re.split("[,;，]", listed)))) if listed else None
    label, group, unit = map(cells.get, ("label", "group", "unit"))
    reason, diagnosis = map(cells.get, ("reason", "diagnosis"))
    return Entry(file.resolve(), label, group, rate_hz, channels, unit, scale, reason, diagnosis)
