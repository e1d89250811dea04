"""From order spectra to what an analyst would say of them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge.domain.channels import Channel, unit_factor
from edge.domain.symptoms import MEDIUM, Finding, Symptom
from edge.machinery.baseline import Baseline
from edge.machinery.bearings import CLEAR_DEPTH, Damage, find_damage, find_damage_without_speed
from edge.machinery.impacts import RISE_DB
from edge.machinery.lines import TINY
from edge.machinery.machine import Machine
from edge.machinery.spectra import ORDERS, Spectra
from edge.machinery.strengths import Tone, band_velocity_mm_s, tones, velocity_mm_s

CLEAR_MM_S = 4.0  # ISO 10816-7 does not let a small pump run for long above this, in all
_USUAL_MM_S = 0.4  # a harmonic of a sound machine, where there is no baseline to say
_SHARE_OF_WHOLE = 0.1  # of the velocity's power; a smaller line may double and mean nothing
# The lines needed, and the order from which the whole is taken. Integration blows up a sensor's
# drift below the shaft's speed, and makes every higher harmonic small beside the first two.
_SINGLE, _LOOSE = (1, 0.75), (3, 2.5)
_LOOSE_FROM = 4.5  # lines that begin higher may be an inner race near 5x, with its sidebands

# What was measured, and its usual causes.
_TEXTS = {
    Finding.OUTER_RACE: ("outer race of {}", "fatigue, dirt, poor lubrication or shaft current"),
    Finding.INNER_RACE: ("inner race of {}", "fatigue, a wrong fit, dirt or poor lubrication"),
    Finding.ROLLING_ELEMENT: ("a ball or roller of {}", "fatigue, dirt or poor lubrication"),
    Finding.CAGE: ("cage of {}", "a worn or cracked cage, a damaged ball, or poor lubrication"),
    Finding.BEARING: ("impacts as from {}, part unknown", "a damaged race or ball, or dirt"),
    Finding.SHAFT_1X: ("shaft speed", "imbalance, misalignment, a bent shaft or a soft foot"),
    Finding.SHAFT_2X: ("twice shaft speed", "misalignment, a worn coupling or a cracked shaft"),
    Finding.LOOSENESS: ("many shaft harmonics", "loose bolts, a worn bearing seat or a rub"),
    Finding.VANE_PASS: ("vane pass", "flow far from the best point, or a worn or fouled impeller"),
    Finding.ELECTRICAL: (
        "twice the line frequency",
        "an uneven air gap, unequal phases or a loose stator",
    ),
}
_MORE = ("", " and one harmonic", *(f" and {n} harmonics" for n in ("two", "three", "four")))


@dataclass(frozen=True)
class Sign:
    """A symptom, and where the spectra show it."""

    symptom: Symptom
    row: int
    band: int | None  # of the envelope; None for the velocity spectrum
    orders: tuple[float, ...]
    margin: float  # times the least that is clear
    rise_db: float | None  # over the baseline
    bearings: tuple[str, ...] = ()


class Examination(NamedTuple):
    signs: tuple[Sign, ...]  # the strongest first; each once, on the channel that shows it most
    damage: list[Damage]  # with the impacts that fit no part
    is_near: bool  # if the baseline is not near this speed, it only masks its own lines


def channel_name(channels: Sequence[Channel], row: int) -> str:
    return channels[row].name or f"channel {row}"


def has_unit(channel: Channel) -> bool:
    """Whether its velocities are in mm/s."""
    return any(unit_factor(channel.unit, unit) for unit in ("m/s2", "mm/s"))


def usual_causes(finding: Finding) -> str:
    """The end of a symptom's text."""
    return f"; usual causes: {_TEXTS[finding][1]}"


def possible_findings(machine: Machine, has_speed: bool) -> list[Finding]:
    if not has_speed:
        return [Finding.BEARING]
    parts = {fault.finding for fault in machine.faults()}
    absent = {Finding.ROLLING_ELEMENT, Finding.CAGE} - parts  # sidebands may settle a race
    absent |= set() if machine.vanes else {Finding.VANE_PASS}
    absent |= set() if machine.line_hz else {Finding.ELECTRICAL}
    return [finding for finding in _TEXTS if finding not in absent]


def examine(
    spectra: Spectra,
    machine: Machine,
    channels: Sequence[Channel],
    baseline: Baseline | None = None,
    has_speed: bool = True,
) -> Examination:
    """What has risen over the `baseline`, or with none what is clear.

    Unless it `has_speed`, the orders are of an arbitrary one, and only `bearing` is found.
    """
    is_near = True
    if has_speed:
        healthy, is_near = baseline.at(spectra.speed_rpm) if baseline else (None, True)
        damage = find_damage(spectra, machine, healthy, is_near)
    else:
        healthy = baseline.anywhere if baseline else None
        damage = find_damage_without_speed(spectra, machine, healthy)
    signs = [_damage_sign(each, spectra, channels) for each in damage if each.finding]
    if has_speed:
        # A damaged bearing raises the shaft's harmonics by itself, so they must then be clear too.
        shaken = _of_tones(
            spectra, machine, channels, healthy, bool(healthy) and is_near and not signs
        )
        signs += [s for s in shaken if not (signs and s.symptom.finding is Finding.LOOSENESS)]
    once: dict[tuple[Finding | None, tuple[str, ...]], Sign] = {}
    for sign in sorted(signs, key=lambda sign: -sign.margin):
        finding = sign.symptom.finding
        once.setdefault((finding, () if finding is Finding.BEARING else sign.bearings), sign)
    return Examination(tuple(once.values()), damage, is_near)


def _symptom(finding: Finding, where: str, measured: str, bearings: Sequence[str] = ()) -> Symptom:
    subject = _TEXTS[finding][0].format(" or ".join(bearings) or "a bearing")
    text = f"{subject}, on {where}: {measured}{usual_causes(finding)}"
    return Symptom(severity=MEDIUM, finding=finding, where=where, text=text)


def _damage_sign(damage: Damage, spectra: Spectra, channels: Sequence[Channel]) -> Sign:
    impacts, finding = damage.impacts, damage.finding or Finding.BEARING
    size = f"modulating by {min(impacts.depth, 1):.0%}"
    if impacts.rise_db is not None:
        size = f"up {impacts.rise_db:.0f} dB"
    measured = f"{_hz(impacts.order, spectra)}{_MORE[len(impacts.multiples) - 1]}, {size}"
    symptom = _symptom(finding, channel_name(channels, impacts.row), measured, damage.bearings)
    orders = tuple(k * impacts.order for k in impacts.multiples)
    margin = impacts.depth / CLEAR_DEPTH
    return Sign(
        symptom, impacts.row, impacts.band, orders, margin, impacts.rise_db, damage.bearings
    )


def _of_tones(
    spectra: Spectra,
    machine: Machine,
    channels: Sequence[Channel],
    healthy: Spectra | None,
    rise_suffices: bool,
) -> Iterator[Sign]:
    found = tones(spectra, machine)
    vanes = machine.vanes or 0
    shaft = {k: tone for k, tone in enumerate(found.shaft, 1) if not (vanes > 1 and k % vanes == 0)}
    groups: dict[Finding, list[Tone | None]] = {
        Finding.SHAFT_1X: [shaft[1]],
        Finding.SHAFT_2X: [shaft.get(2)],
        Finding.LOOSENESS: [tone for k, tone in shaft.items() if k > 2],
        Finding.VANE_PASS: [found.vane_pass if vanes > 1 else None],
        Finding.ELECTRICAL: [found.twice_line],
    }
    for row, channel in enumerate(channels):
        if not (rise_suffices or has_unit(channel)):
            continue
        lift = _common_rise(spectra, healthy, row) if healthy else 1.0
        for finding, group in groups.items():
            orders, power, before = [], 0.0, 0.0
            for tone in filter(None, group):
                order, size = float(tone.order[row]), float(tone.velocity_mm_s[row])
                was = velocity_mm_s(healthy, row, order) if healthy else _USUAL_MM_S
                is_hum = finding is not Finding.ELECTRICAL and _is_hum(order, spectra, machine)
                if size**2 > was**2 * lift * 10 ** (RISE_DB / 10) and not is_hum:
                    orders.append(order)
                    power, before = power + size**2, before + (was**2 if healthy else 0)
            least = max(before * 10 ** (RISE_DB / 10), TINY if rise_suffices else CLEAR_MM_S**2)
            fewest, lowest = _LOOSE if finding is Finding.LOOSENESS else _SINGLE
            whole = band_velocity_mm_s(spectra, row, lowest, ORDERS[-1]) ** 2
            if len(orders) < fewest or power < max(least, _SHARE_OF_WHOLE * whole):
                continue
            if finding is Finding.LOOSENESS and orders[0] > _LOOSE_FROM:
                continue
            ends = sorted({orders[0], orders[-1]})
            parts = [" to ".join(_hz(order, spectra) for order in ends)]
            if has_unit(channel):
                parts.append(f"{math.sqrt(power):.1f} mm/s")
            rise_db = 10 * math.log10(power / max(before, TINY)) if healthy else None
            if rise_db is not None:
                parts.append(f"up {rise_db:.0f} dB")
            symptom = _symptom(finding, channel_name(channels, row), ", ".join(parts))
            yield Sign(symptom, row, None, tuple(orders), math.sqrt(power / least), rise_db)


def _common_rise(spectra: Spectra, healthy: Spectra, row: int) -> float:
    """In power. A line that has only risen with all around it tells nothing of its own."""
    shown = spectra.velocity[row] > 0
    if not shown.any():
        return 1.0
    rises = np.sort(spectra.velocity[row, shown] / healthy.velocity[row, shown])
    return max(float(rises[len(rises) // 2]), 1.0)  # np.median would load 1.4 MB of numpy.ma


def _is_hum(order: float, spectra: Spectra, machine: Machine) -> bool:
    """With the speed in doubt, the mains' line may lie where the shaft's is looked for."""
    return not spectra.speed_is_measured and machine.is_of_mains(order * spectra.speed_rpm / 60)


def _hz(order: float, spectra: Spectra) -> str:
    hz = order * spectra.speed_rpm / 60
    return f"{hz:.0f} Hz" if hz >= 10 else f"{hz:.1f} Hz"
