"""The machine file: what turns, and at which multiples of the shaft's speed it can be heard."""

import math
from pathlib import Path
from typing import Annotated, NamedTuple, Self

from pydantic import Field, ValidationError, model_validator

from edge.basics.records import Record, parse_toml
from edge.domain.symptoms import Finding
from edge.errors import ValvewatchError, explain

MAX_MACHINE_BYTES = 2**16
_MAINS_HZ = (50.0, 60.0)
_MAINS_DRIFT = 0.003

_Order = Annotated[float, Field(gt=1, le=100)]
_Length = Annotated[float, Field(gt=0, le=1e5)]


class Orders(Record):
    """Multiples of the shaft's speed. `ball` is the spin, not twice it."""

    outer: _Order | None = None
    inner: _Order | None = None
    ball: float | None = Field(default=None, gt=0.5, le=100)
    cage: float | None = Field(default=None, gt=0, lt=1)

    @model_validator(mode="after")
    def _inner_is_faster(self) -> Self:
        if self.outer and self.inner and self.inner <= self.outer:
            raise ValueError("inner must be above outer; are they swapped?")
        return self


class Bearing(Record):
    name: str = Field(default="", max_length=64)
    orders: Orders | None = None
    balls: int | None = Field(default=None, ge=3, le=100)
    ball_mm: _Length | None = None
    pitch_mm: _Length | None = None
    angle_deg: float = Field(default=0, ge=0, lt=90)

    @model_validator(mode="after")
    def _described_once(self) -> Self:
        geometry = {"balls": self.balls, "ball_mm": self.ball_mm, "pitch_mm": self.pitch_mm}
        missing = [key for key, value in geometry.items() if value is None]
        if len(missing) == len(geometry) and not self.angle_deg:
            return self
        if self.orders:
            raise ValueError("give orders or the geometry, not both")
        if not (self.balls and self.ball_mm and self.pitch_mm):
            raise ValueError(f"the geometry lacks {' and '.join(missing)}; complete it")
        if self.balls * self.ball_mm > math.pi * self.pitch_mm or self.ball_mm >= self.pitch_mm:
            raise ValueError("the balls do not fit the pitch circle; give both sizes as diameters")
        return self

    def fault_orders(self) -> Orders:
        """With the outer ring standing still."""
        if not (self.balls and self.ball_mm and self.pitch_mm):
            return self.orders or Orders()
        ratio = self.ball_mm / self.pitch_mm * math.cos(math.radians(self.angle_deg))
        return Orders.model_construct(
            outer=self.balls * (1 - ratio) / 2,
            inner=self.balls * (1 + ratio) / 2,
            ball=self.pitch_mm / self.ball_mm * (1 - ratio**2) / 2,
            cage=(1 - ratio) / 2,
        )


class Fault(NamedTuple):
    """How a damaged part of one bearing strikes."""

    bearing: str  # as a text names it
    finding: Finding
    order: float
    sideband: float  # the order at which the damage passes through the load


class Machine(Record):
    """What is absent is not looked for."""

    speed_rpm: float | None = Field(default=None, gt=0, le=1e6)
    vanes: int | None = Field(default=None, ge=1, le=100)
    line_hz: float | None = Field(default=None, gt=0, le=1000)
    bearing: tuple[Bearing, ...] = Field(default=(), max_length=16)

    def is_of_mains(self, hz: float) -> bool:
        """Motors, drives and rectifiers hum and click at these multiples of the line frequency."""
        lines_hz = (self.line_hz,) if self.line_hz else _MAINS_HZ
        return any(
            abs(hz / (k * line) - 1) <= _MAINS_DRIFT for line in lines_hz for k in (1, 2, 4, 6)
        )

    def faults(self) -> list[Fault]:
        found = []
        for number, bearing in enumerate(self.bearing, 1):
            name = " ".join(bearing.name.split())
            if not name:
                name = f"bearing {number}" if len(self.bearing) > 1 else "the bearing"
            elif "bearing" not in name.lower():
                name = f"the {name.replace(' ', '-')} bearing"
            orders = bearing.fault_orders()
            parts = (
                (Finding.OUTER_RACE, orders.outer, 1.0),
                (Finding.INNER_RACE, orders.inner, 1.0),
                # A damaged ball strikes both races in each of its turns.
                (Finding.ROLLING_ELEMENT, orders.ball and 2 * orders.ball, orders.cage or 0.4),
                (Finding.CAGE, orders.cage, 1.0),
            )
            found += [Fault(name, part, order, side) for part, order, side in parts if order]
        return found


def read_machine(path: Path | str) -> Machine:
    with Path(path).open("rb") as file:
        data = file.read(MAX_MACHINE_BYTES + 1)
    try:
        if len(data) > MAX_MACHINE_BYTES:
            raise ValvewatchError(f"is over {MAX_MACHINE_BYTES >> 10} kB; is it the machine file?")
        fields = parse_toml(data)
        if isinstance(fields.get("bearing"), dict):
            raise ValvewatchError("bearing: head each one with [[bearing]], in double brackets")
        return Machine.model_validate(fields)
    except ValidationError as error:
        raise ValvewatchError(f"{path}: {explain(error)}") from error
    except ValvewatchError as error:
        raise ValvewatchError(f"{path}: {error}") from error
