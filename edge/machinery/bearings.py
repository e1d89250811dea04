"""Which impacts are a bearing's, and of which part. In doubt, no part is named."""

from dataclasses import dataclass

import numpy as np

from edge.domain.symptoms import Finding
from edge.machinery.impacts import Impacts, find_impacts
from edge.machinery.machine import Fault, Machine
from edge.machinery.spectra import STEPS, Spectra
from edge.machinery.strengths import SLIP

CLEAR_DEPTH = 0.16  # sound bearings have reached 0.1 at their outer race's order
_UNMATCHED_DEPTH = 0.2  # any order may then do, so more is asked
_RISEN_DEPTH = 0.04  # however quiet the baseline
_BEARING_ORDERS = (2.4, 16.0)  # from the outer race of 7 balls to the inner race of 28 rollers
_INNER_ORDERS = (4.3, 6.7)  # of the usual 7 to 11 balls, whose outer race is slower than this
_NO_SIDEBANDS, _STRONG_SIDEBANDS = 0.1, 0.3  # of the lines that they stand beside
_COMB = 0.6  # with cage sidebands above this, a line is one of the cage's own harmonics
_KNOCK_DEPTH = 0.25  # a sound cage has rattled up to 0.2
_FASTEST_SHAFT_HZ = 62.0  # of a motor on the mains
_RACES = (Finding.OUTER_RACE, Finding.INNER_RACE)


@dataclass(frozen=True)
class Damage:
    impacts: Impacts
    finding: Finding | None  # None: not a bearing's, or not clearly
    bearings: tuple[str, ...] = ()  # those whose order it has


def find_damage(
    spectra: Spectra, machine: Machine, healthy: Spectra | None = None, is_near: bool = True
) -> list[Damage]:
    """The strongest first. `healthy` is the baseline, which `is_near` this speed or is not."""
    is_learned = healthy is not None and is_near
    found: list[Damage] = []
    for impacts in find_impacts(spectra, _RISEN_DEPTH if is_learned else CLEAR_DEPTH, healthy):
        if not any(_follows_from(impacts, stronger, spectra) for stronger in found):
            damage = _name(impacts, spectra, machine, is_learned)
            if damage.finding or not _is_near_multiple(impacts.per_turn, 1, spectra, 0):
                found.append(damage)
    # Damage to a race or a ball also shakes the cage, and strikes in more rhythms than its own.
    for vague in ({Finding.BEARING, Finding.CAGE}, {Finding.BEARING}):
        if any(damage.finding not in (None, *vague) for damage in found):
            return [damage for damage in found if damage.finding not in vague]
    return found


def find_damage_without_speed(
    spectra: Spectra, machine: Machine, healthy: Spectra | None = None
) -> list[Damage]:
    """The strongest impacts, which are a bearing's if no shaft turns that fast."""
    found = []
    for impacts in find_impacts(spectra, CLEAR_DEPTH, healthy)[:1]:
        hz = impacts.order * spectra.speed_rpm / 60
        is_bearing = hz > _FASTEST_SHAFT_HZ and _is_own(impacts) and not machine.is_of_mains(hz)
        found.append(Damage(impacts, Finding.BEARING if is_bearing else None))
    return found


def _name(impacts: Impacts, spectra: Spectra, machine: Machine, has_risen: bool) -> Damage:
    order, faults, is_clear = impacts.per_turn, machine.faults(), impacts.depth >= CLEAR_DEPTH
    if (
        max(impacts.neighbours, impacts.slower) > 1  # it is itself a sideband or a harmonic
        or machine.is_of_mains(impacts.order * spectra.speed_rpm / 60)
        or (machine.vanes and _is_near_multiple(order, machine.vanes, spectra, spectra.doubt))
    ):
        return Damage(impacts, None)
    matches = [
        fault
        for fault in faults
        if abs(order / fault.order - 1) <= max(SLIP, spectra.doubt)
        and _fits(impacts, fault, spectra.speed_is_measured)
    ]
    if _is_near_multiple(order, 1, spectra, 0):
        # A race whose order is nearly whole may lock to the shaft. It then stands far above the
        # shaft's other harmonics, which a loose part does not.
        is_locked = is_clear and impacts.neighbours <= 0.5
        matches = [fault for fault in matches if is_locked and fault.finding in _RACES]
    if matches:
        parts = {fault.finding for fault in matches}
        bearings = tuple(dict.fromkeys(fault.bearing for fault in matches))
        finding = parts.pop() if len(parts) == 1 else Finding.BEARING
        # Sound cages rattle, and a damaged ball comes round with the cage. Only a hard knock
        # is the cage's own.
        if finding is Finding.CAGE and (len(impacts.multiples) < 5 or impacts.depth < _KNOCK_DEPTH):
            return Damage(impacts, Finding.BEARING if has_risen and is_clear else None, bearings)
        return Damage(impacts, finding, bearings)
    if (
        not _is_own(impacts)
        or (faults and not has_risen)  # it fits none of the bearings, and may always have been
        or not _BEARING_ORDERS[0] <= order <= _BEARING_ORDERS[1]
        or _is_near_multiple(order, 1, spectra, spectra.doubt)
        or _is_near_multiple(order, 0.5, spectra, 0)  # rubs and loose fits
    ):
        return Damage(impacts, None)
    return Damage(impacts, Finding.BEARING if faults else _race_by_sidebands(impacts))


def _is_own(impacts: Impacts) -> bool:
    """Whether, with no order to match, they are surely impacts and no slower rhythm's harmonic."""
    is_sharp = len(impacts.multiples) >= 3 and impacts.depth >= _UNMATCHED_DEPTH
    return is_sharp and impacts.slower <= _STRONG_SIDEBANDS


def _fits(impacts: Impacts, fault: Fault, speed_is_measured: bool) -> bool:
    """A ball passes through the load with the cage, and an inner race with the shaft."""
    if fault.finding is Finding.ROLLING_ELEMENT:
        if not speed_is_measured and impacts.cage_sidebands < _STRONG_SIDEBANDS:
            return False  # its order alone then says too little
        return impacts.sidebands <= max(impacts.cage_sidebands, _NO_SIDEBANDS)
    if fault.finding is Finding.INNER_RACE:
        return impacts.cage_sidebands <= min(max(2 * impacts.sidebands, _NO_SIDEBANDS), _COMB)
    return fault.finding is Finding.CAGE or impacts.cage_sidebands <= _COMB


def _race_by_sidebands(impacts: Impacts) -> Finding:
    """Only an outer race stays in the load. A loose one has sidebands too, but at a low order."""
    if max(impacts.sidebands, impacts.cage_sidebands) < _NO_SIDEBANDS:
        return Finding.OUTER_RACE if impacts.order < _INNER_ORDERS[0] else Finding.BEARING
    is_modulated = impacts.sidebands > max(_STRONG_SIDEBANDS, impacts.cage_sidebands)
    if is_modulated and _INNER_ORDERS[0] <= impacts.order <= _INNER_ORDERS[1]:
        return Finding.INNER_RACE
    return Finding.BEARING


def _is_near_multiple(order: float, step: float, spectra: Spectra, doubt: float) -> bool:
    """Within what the spectrum resolves, and a share `doubt` or what a measured speed has."""
    reach = 0.15 / spectra.turns + max(doubt, 0.003) * order
    return abs(order - step * max(round(order / step), 1)) <= reach


def _follows_from(impacts: Impacts, stronger: Damage, spectra: Spectra) -> bool:
    """Whether it is a harmonic or a sideband of `stronger`, or too faint beside it to be sure.

    The two races' orders add up to the number of balls, so each lies on a sideband of the other.
    """
    if stronger.finding and impacts.depth < stronger.impacts.depth / 2:
        return True
    if not stronger.finding:  # interference in another band hides nothing in this one
        own, other = (
            spectra.envelope[impacts.row, impacts.band, round(order * STEPS)]
            for order in (impacts.order, stronger.impacts.order)
        )
        if other < own:
            return False
    places = impacts.per_turn + stronger.impacts.per_turn * np.array([-4, -3, -2, -1, 1, 2])
    return bool((np.abs(places - np.rint(places)) <= 1 / spectra.turns).any())
