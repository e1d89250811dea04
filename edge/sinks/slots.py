"""Gives each asset a slot for good, so that no address ever moves."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field

from edge.basics.files import make_folder, write_atomically
from edge.basics.names import fold
from edge.basics.records import Record, Versioned, require_format
from edge.errors import ValvewatchError
from edge.sinks import points as p

SLOTS_FORMAT = 1
SLOTS_FILE = "slots.json"

SlotNumber = Annotated[int, Field(ge=1, le=p.MAX_SLOT)]


class DamagedSlotsError(ValvewatchError):
    pass


class Slot(Record):
    number: SlotNumber
    columns: tuple[str, ...] = ()  # all that ever had a point, in the order of their places


class Slots(Record):
    format: int = SLOTS_FORMAT
    assets: dict[str, Slot] = {}  # also those that have left the config
    given_up: tuple[SlotNumber, ...] = ()  # by assets that were moved to another


@dataclass(frozen=True)
class Need:
    """What the config says of one asset."""

    asset: str
    slot: int | None
    vibrates: bool
    columns: tuple[str, ...]


def read_slots(state_dir: Path) -> Slots:
    path = state_dir / SLOTS_FILE
    try:
        with contextlib.suppress(FileNotFoundError):
            data = path.read_bytes()
            require_format(Versioned.model_validate_json(data).format, SLOTS_FORMAT, path)
            return Slots.model_validate_json(data)
    except (ValueError, OSError) as error:
        raise DamagedSlotsError(
            f"{path} cannot be read; restore it, or delete it and give each asset "
            "the `slot` that it has in the control room's point list"
        ) from error
    return Slots()


def write_slots(state_dir: Path, slots: Slots) -> None:
    make_folder(state_dir, 0o750)
    write_atomically(state_dir / SLOTS_FILE, slots.model_dump_json(indent=2).encode())


def assign(before: Slots, needs: Sequence[Need]) -> Slots:
    """Each asset keeps its slot unless the config names one. A new one takes one never used."""
    kept = {fold(name): slot for name, slot in before.assets.items()}
    used = {*before.given_up, *(slot.number for slot in kept.values())}
    free = (n for n in range(1, p.MAX_SLOT + 1) if n not in used | {need.slot for need in needs})
    # An asset that is given another's slot, as when it is renamed, takes over its columns too.
    columns_at = {slot.number: slot.columns for slot in kept.values()}
    holders: dict[int, str] = {}
    slots: dict[str, Slot] = {}
    for need in needs:
        own = kept.get(fold(need.asset))
        number = need.slot or (own.number if own else next(free, 0))
        if not 0 < number <= p.MAX_SLOT:
            raise ValvewatchError(
                f"asset {need.asset}: slots go from 1 to {p.MAX_SLOT}; "
                "give it a `slot` that no asset in the config has"
            )
        if holders.setdefault(number, need.asset) != need.asset:
            raise ValvewatchError(
                f"assets {holders[number]} and {need.asset} both have slot {number}; "
                "give one of them another `slot`"
            )
        columns = own.columns if own else columns_at.get(number, ())
        slots[need.asset] = Slot(number=number, columns=_extended(columns, need.columns))
    present = {fold(name) for name in slots}
    slots |= {name: slot for name, slot in before.assets.items() if fold(name) not in present}
    given_up = used - {slot.number for slot in slots.values()}
    return Slots(assets=slots, given_up=tuple(sorted(given_up)))


def blocks_of(slots: Mapping[str, Slot], needs: Sequence[Need]) -> list[p.Block]:
    """The gateway's and then the assets', by address."""
    blocks = [p.GATEWAY]
    for need in needs:
        slot, named = slots[need.asset], {fold(column): column for column in need.columns}
        points = [*p.ALARM_POINTS, p.QUALITY, p.DEVIATION]
        points += p.measure_points() if need.vibrates else ()
        points += [
            p.column_point(named[fold(column)], place)
            for column, place in zip(slot.columns, p.COLUMN_PLACES, strict=False)
            if fold(column) in named
        ]
        blocks.append(p.Block(need.asset, slot.number, tuple(points)))
    return sorted(blocks, key=lambda block: block.slot)


def _extended(columns: tuple[str, ...], wanted: Sequence[str]) -> tuple[str, ...]:
    by_key = {fold(column): column for column in (*columns, *wanted)}
    return tuple(by_key.values())[: len(p.COLUMN_PLACES)]
