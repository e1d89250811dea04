"""From a recording to its findings."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from edge.domain.channels import Channel
from edge.errors import ValvewatchError
from edge.machinery.baseline import Baseline
from edge.machinery.bearings import CLEAR_DEPTH, Damage, find_damage, find_damage_without_speed
from edge.machinery.findings import channel_name, damage_sign, find_signs, has_unit
from edge.machinery.machine import Machine
from edge.machinery.runs import piece_length, run_spectra, shows_orders
from edge.machinery.spectra import FEWEST_TURNS, Spectra, average, order_spectra
from edge.pump.health import Defect
from trainer.analysis.pieces import Pieces
from trainer.analysis.result import Analysis
from trainer.readers import Recording, read_recording

_USUAL_RPM = 1500.0  # sets the spectra's span and resolution where no speed is given
_MOST_VALUES = 2**23  # in a piece; its spectra take some ten times as much memory


def analyse(
    recording: Recording | Path | str,
    machine: Machine | None = None,
    speed_rpm: float | None = None,
    against: Baseline | None = None,
) -> Analysis:
    """What is clear in a recording at one speed, or what has risen `against` a baseline.

    `speed_rpm` overrides the machine's, and `machine` the baseline's. The recording then has the
    baseline's channels, in its order and units.
    """
    if not isinstance(recording, Recording):
        recording = read_recording(recording)
    machine = machine or (against.machine if against else Machine())
    stated_rpm = machine.speed_rpm if speed_rpm is None else speed_rpm
    rate_hz, channels = recording.require_rate(), recording.channels
    if against:
        _require_comparable(recording, against, stated_rpm)
    rpm = min(_USUAL_RPM, rate_hz) if stated_rpm is None else stated_rpm
    pieces = Pieces(recording, _piece_length(recording, rpm))
    if next(pieces(), None) is None:
        raise ValvewatchError(
            f"{recording.path}: every channel is flat, or has gaps throughout; check the sensors"
        )

    notes = recording.notes()
    if stated_rpm is None:
        spectra = average(order_spectra(piece, rate_hz, rpm, channels) for piece in pieces())
        damage = find_damage_without_speed(spectra, machine)
        signs = [damage_sign(each, spectra, channels) for each in damage if each.finding]
        notes.append("with no speed, no part can be named; give --speed RPM or a --machine file")
    else:
        spectra = run_spectra(pieces, rate_hz, rpm, channels, against.bands if against else None)
        healthy, is_near = against.at(spectra.speed_rpm) if against else (None, True)
        damage = find_damage(spectra, machine, healthy, is_near)
        signs = find_signs(spectra, machine, channels, healthy, is_near)
        if not is_near:
            notes.append("the baseline has no speed near this one, so only what is clear is given")
        if not machine.faults():
            notes.append("with a bearing's orders in a --machine file, more parts can be named")
        if not (against or all(map(has_unit, channels))):
            notes.append("with no unit, the shaft's lines cannot be judged; give --unit, such as g")
    if not any(each.finding for each in damage):
        notes += _unnamed(damage, spectra, channels, stated_rpm is not None)
    for row, defect in sorted(pieces.defects.items()):
        effect = "which adds harmonics" if defect is Defect.CLIPPED else "and was left out there"
        notes.append(f"{channel_name(channels, row)} is {defect} in places, {effect}")
    return Analysis(
        recording.path,
        rate_hz,
        recording.samples / rate_hz,
        channels,
        machine,
        stated_rpm,
        spectra,
        tuple(signs),
        against is not None,
        tuple(notes),
    )


def _require_comparable(recording: Recording, against: Baseline, stated_rpm: float | None) -> None:
    if stated_rpm is None:
        raise ValvewatchError("a baseline is compared at a speed; give --speed RPM")
    if (have := len(recording.channels)) != (wanted := against.velocity_db.shape[1]):
        raise ValvewatchError(
            f"{recording.path}: the baseline has {wanted} channels, not {have}; see --channels"
        )


def _piece_length(recording: Recording, rpm: float) -> int:
    rate_hz, path = recording.require_rate(), recording.path
    if not 1 <= rpm < math.inf:
        raise ValvewatchError(f"a speed of {rpm:g} rpm has no orders; give the running speed")
    length = min(piece_length(rate_hz, rpm), recording.samples)
    most = _MOST_VALUES // len(recording.channels)
    if shows_orders(min(length, most), rate_hz, rpm):
        return min(length, most)
    if shows_orders(length, rate_hz, rpm):
        raise ValvewatchError(
            f"{path}: {FEWEST_TURNS} turns at {rpm:g} rpm are over {_MOST_VALUES:,} values; "
            "choose fewer --channels, or record at a lower rate"
        )
    if 4 * rpm / 60 >= rate_hz:
        raise ValvewatchError(
            f"{path}: {rate_hz:g} Hz is too slow for a shaft at {rpm:g} rpm; "
            "check --rate and --speed, or record faster"
        )
    raise ValvewatchError(
        f"{path}: its {recording.samples / rate_hz:.3g} s are under {FEWEST_TURNS} turns at "
        f"{rpm:g} rpm; record for at least {FEWEST_TURNS * 60 / rpm:.2g} s, and better for ten"
    )


def _unnamed(
    damage: Sequence[Damage], spectra: Spectra, channels: Sequence[Channel], has_speed: bool
) -> Iterator[str]:
    for impacts in (each.impacts for each in damage[:1] if each.impacts.depth >= CLEAR_DEPTH):
        hz = impacts.order * spectra.speed_rpm / 60
        per_turn = f", {impacts.per_turn:.2f} times a turn" if has_speed else ""
        yield (
            f"{channel_name(channels, impacts.row)} has impacts at {hz:.1f} Hz{per_turn}, which "
            "fit no known part; they may be a drive's, another shaft's or another bearing's"
        )
