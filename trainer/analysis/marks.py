"""The orders at which a machine's spectra are marked."""

from dataclasses import dataclass

from edge.domain.symptoms import Finding
from edge.machinery.machine import Machine

PARTS = {
    Finding.OUTER_RACE: ("outer race", "#ff7f0e"),
    Finding.INNER_RACE: ("inner race", "#2ca02c"),
    Finding.ROLLING_ELEMENT: ("twice ball spin", "#9467bd"),
    Finding.CAGE: ("cage", "#8c564b"),
}


@dataclass(frozen=True)
class Mark:
    name: str
    colour: str
    orders: tuple[float, ...]


def velocity_marks(machine: Machine, shaft_hz: float) -> list[Mark]:
    marks = [Mark("1x and 2x", "#7f7f7f", (1, 2))]
    if machine.vanes:
        marks.append(Mark("vane pass", "#17becf", (machine.vanes,)))
    if machine.line_hz:
        marks.append(Mark("twice line", "#bcbd22", (2 * machine.line_hz / shaft_hz,)))
    return marks


def envelope_marks(machine: Machine) -> list[Mark]:
    """Three harmonics of each bearing part's order."""
    return [
        Mark(name, colour, tuple(k * order for order in orders for k in (1, 2, 3)))
        for part, (name, colour) in PARTS.items()
        if (orders := [fault.order for fault in machine.faults() if fault.finding is part])
    ]
