"""`replay`: the alarms that a gateway would have raised on a history."""

from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from edge.config.gateway import Config
from edge.domain.messages import Alarm
from edge.models.protocol import Model
from edge.valve.model import RowModel
from trainer.readers.options import AUTOMATIC, ReadOptions
from trainer.replay.assets import AssetSettings
from trainer.replay.folder import FieldWriter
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
    assets, field = AssetSettings(config, asset), FieldWriter(out, model.bundle.id) if out else None
    assert isinstance(model, RowModel)
    tables = TableReplay(model, assets, group, field)
    tables.run(Path(history), reading)
    drivers = [(name, own.driver) for name, own in tables.machines.values()]
    for _, driver in drivers if field else ():
        assert field
        writer = field.assets[driver.engine.config.name]
        for alarm in driver.alarms:
            writer.add_message(alarm)
        writer.close()
    alarms = [a.model_copy(update={"asset": name}) for name, own in drivers for a in own.alarms]
    return sorted(alarms, key=lambda alarm: alarm.time)


def write_alarms(alarms: Sequence[Alarm], out: BinaryIO) -> None:
    write_csv({name: [getattr(alarm, name) for alarm in alarms] for name in _COLUMNS}, out)
