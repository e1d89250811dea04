"""Manifests: tables that list files with their labels."""

import re
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from edge.errors import ValvewatchError
from edge.names import MISSING_WORDS, fold
from trainer.readers.account import CUT_SHORT, Account, within
from trainer.readers.grid import as_text
from trainer.readers.headings import Heading
from trainer.readers.options import AUTOMATIC, ReadOptions
from trainer.readers.rates import rate_in_line
from trainer.readers.recording import Recording, read_recording
from trainer.readers.table import Table, gather, open_grid
from trainer.spreadsheet import unguard

_FIELDS = {
    "file": r"file ?(?:name|path)?|文件名?",
    "label": r"label|标签",
    "group": r"group|分组",
    "rate": r"(?:sampl(?:e|ing) ?)?rate(?: hz)?|采样率",
    "channels": r"channels?|通道",
    "unit": r"units?|单位",
}


@dataclass(frozen=True)
class Entry:
    file: Path
    label: str | None = None
    group: str | None = None
    rate_hz: float | None = None
    channels: tuple[str, ...] | None = None
    unit: str | None = None

    def open(self, options: ReadOptions = AUTOMATIC) -> Recording:
        return read_recording(self.file, self.rate_hz, self.channels, self.unit, options)


def is_manifest(table: Table) -> bool:
    return any(re.fullmatch(_FIELDS["file"], Heading(c.name).words) for c in table.columns)


def read_manifest(path: Path | str, options: ReadOptions = AUTOMATIC) -> list[Entry]:
    """Labels and groups that differ only in case or spacing get the first one's spelling."""
    path = Path(path)
    with within(path):
        grid, account = open_grid(path, options)
        positions: dict[str, int] = {}
        for i, heading in enumerate(grid.headings):
            for name in (
                n for n, pattern in _FIELDS.items() if re.fullmatch(pattern, heading.words)
            ):
                positions.setdefault(name, i)
        if "file" not in positions:
            raise ValvewatchError(
                "has no column 'file'; a manifest lists one file a row, under the header "
                "file,label and optionally group, rate, channels and unit; check it, or --header"
            )
        # Cells stay text: the channels 0,1 and the file 1.10 are not numbers.
        pieces, lines = gather(grid, as_text=True)
        _require_all_rows(account, positions["file"])
        cells = {name: _cleaned(pieces[i]) for name, i in positions.items()}
        for name in {"label", "group"} & set(cells):
            spellings: dict[str, str] = {}
            cells[name] = [
                t and spellings.setdefault(fold(t), " ".join(t.split())) for t in cells[name]
            ]
        rate_unit = grid.headings[positions["rate"]].unit if "rate" in positions else None
        entries = []
        for row, line in enumerate(lines):
            with within(f"line {line}"):
                entries.append(
                    _entry(path.parent, {k: v[row] for k, v in cells.items()}, rate_unit)
                )
        return entries


def _require_all_rows(account: Account, file_column: int) -> None:
    """A manifest has no notes, so a row that may name a file is never just skipped."""
    lines = [
        line
        for line, row in account.footer.items()
        if (account.path.parent / "".join(row[file_column : file_column + 1]).strip()).is_file()
    ]
    if line := account.first_lines.get(CUT_SHORT, min(lines, default=None)):
        raise ValvewatchError(f"line {line} is incomplete; fill in all its cells, or delete it")


def _cleaned(pieces: list[pl.Series]) -> list[str | None]:
    cells = (unguard(cell or "").strip() for piece in pieces for cell in as_text(piece))
    return [None if fold(cell) in MISSING_WORDS else cell for cell in cells]


def _entry(folder: Path, cells: dict[str, str | None], rate_unit: str | None) -> Entry:
    if (name := cells["file"]) is None:
        raise ValvewatchError("names no file; fill in its 'file' cell or delete the row")
    file = folder / name
    if not file.is_file():
        file = folder / name.replace("\\", "/")  # written on Windows
    if not file.is_file():
        raise ValvewatchError(f"there is no file {file}; paths start at the manifest's folder")
    rate_hz = None
    if rate := cells.get("rate"):
        digits = re.sub(r"(?<=\d)[\s'](?=\d)", "", rate)
        rate_hz = rate_in_line(f"rate [{rate_unit or 'Hz'}] {digits}")
        if rate_hz is None:
            raise ValvewatchError(f"the rate {rate!r} is not a number above 0; give it in Hz")
    listed = cells.get("channels")
    channels = tuple(filter(None, map(str.strip, re.split("[,;，]", listed)))) if listed else None
    return Entry(
        file.resolve(), cells.get("label"), cells.get("group"), rate_hz, channels, cells.get("unit")
    )
