"""`replay`: the alarms that a gateway would have raised on a history."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

from edge.config.gateway import Config
from edge.domain.messages import Alarm
from edge.errors import ValvewatchError
from edge.models.protocol import Model
from edge.pump.model import VibrationModel
from edge.valve.model import RowModel
from trainer.inference import existing
from trainer.readers import Entry, lists_files, read_manifest
from trainer.readers.options import AUTOMATIC, ReadOptions
from trainer.replay.assets import AssetSettings
from trainer.replay.driver import Driver
from trainer.replay.folder import FieldWriter, field_writer
from trainer.replay.recordings import replay_route
from trainer.replay.tables import TableReplay
from trainer.spreadsheet import write_csv

_COLUMNS = ("time", "asset", "alarm", "event", "severity", "detail")


def replay(
    model: Model,
    history: Path | str,
    group: str | None = None,
    config: Config | None = None,
    asset: str | None = None,
    out: Path | None = None,
    reading: ReadOptions = AUTOMATIC,
) -> list[Alarm]:
    """The alarm events on a table or a manifest, oldest first. `out` is a field folder to write.

    Each value of the column `group` is an asset. It gets the limits and delays of `asset` in the
    `config`, or else of the one with its name.
    """
    assets, alarms = AssetSettings(config, asset), []
    with field_writer(out, model.bundle.id) as field:
        if isinstance(model, VibrationModel):
            drivers = _routes(model, Path(history), group, assets, reading, field)
        else:
            assert isinstance(model, RowModel)
            drivers = _tables(model, Path(history), group, assets, reading, field)
        for name, driver in drivers:
            alarms += [alarm.model_copy(update={"asset": name}) for alarm in driver.alarms]
    return sorted(alarms, key=lambda alarm: alarm.time)


def write_alarms(alarms: Sequence[Alarm], out: BinaryIO) -> None:
    write_csv({name: [getattr(alarm, name) for alarm in alarms] for name in _COLUMNS}, out)


def _routes(
    model: VibrationModel,
    path: Path,
    group: str | None,
    assets: AssetSettings,
    reading: ReadOptions,
    field: FieldWriter | None,
) -> Iterator[tuple[str, Driver]]:
    routes = defaultdict[str | None, list[Entry]](list)
    for entry in _entries(path, group, reading, model.spec.channel_names):
        if group and entry.group is None:
            raise ValvewatchError(
                f"{path}: {entry.name or 'it'} has no {group!r}; name its machine"
            )
        routes[entry.group if group else None].append(entry)
    for name, entries in routes.items():
        config = assets.of(name, path.stem)
        out = field.asset(config.name) if field else None
        yield name or config.name, replay_route(config, model, entries, reading, out)


def _tables(
    model: RowModel,
    path: Path,
    group: str | None,
    assets: AssetSettings,
    reading: ReadOptions,
    field: FieldWriter | None,
) -> Iterator[tuple[str, Driver]]:
    tables, entries = (
        TableReplay(model, assets, group, path.stem, field),
        _entries(path, group, reading, model.columns.names),
    )
    for entry in sorted(entries, key=lambda entry: entry.time or datetime.min):
        tables.take(entry.file, reading, entry.group if group else None)
    return tables.finish()


def _entries(
    path: Path, group: str | None, reading: ReadOptions, inputs: Sequence[str]
) -> list[Entry]:
    if not lists_files(path, reading, inputs):
        return [Entry(path)]
    if not (entries := list(existing(read_manifest(path, reading, group)))):
        raise ValvewatchError(f"{path} lists no file that exists; paths start at its folder")
    return entries
