"""From a recording to its findings."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from edge.basics.arrays import Floats
from edge.domain.channels import Channel
from edge.errors import ValvewatchError
from edge.machinery.baseline import Baseline
from edge.machinery.bearings import CLEAR_DEPTH, Damage
from edge.machinery.findings import channel_name, examine, has_unit
from edge.machinery.machine import Machine
from edge.machinery.runs import grid_rpm, piece_length, run_spectra, shows_orders
from edge.machinery.spectra import FEWEST_TURNS, Spectra
from edge.models.protocol import Model
from edge.pump.health import Defect
from edge.pump.model import VibrationModel
from edge.pump.wiring import match_channels, require_rate, unit_gains
from trainer.analysis.pieces import Pieces
from trainer.analysis.result import Analysis
from trainer.pump.inference import wired_for
from trainer.readers import Recording, read_recording

_MOST_VALUES = 2**23  # in a piece; its spectra take some ten times as much memory


def analyse(
    recording: Recording | Path | str,
    machine: Machine | None = None,
    speed_rpm: float | None = None,
    against: Model | Baseline | None = None,
    chosen: bool = False,
) -> Analysis:
    """What is clear in a recording at one speed, or what has risen `against` healthy running.

    `speed_rpm` overrides the machine's, and `machine` the model's. Channels are matched to a
    model's as in `predict`, also if the user has `chosen` them. A baseline's are in its order.
    """
    if not isinstance(recording, Recording):
        recording = read_recording(recording)
    rate_hz = recording.require_rate()
    baseline, rows, gains, channels = _wiring(recording, against, chosen)
    machine = machine or (baseline.machine if baseline else Machine())
    stated_rpm = machine.speed_rpm if speed_rpm is None else speed_rpm
    notes = recording.notes()
    if baseline and not baseline.has_speed:
        stated_rpm = None
        notes.append("the model learned no speed, so no part can be named; train it with one")
    elif stated_rpm is None:
        notes.append("with no speed, no part can be named; give --speed RPM or a --machine file")
    rpm = baseline.grid_rpm if baseline and stated_rpm is None else grid_rpm(rate_hz, stated_rpm)
    length = _piece_length(recording, rpm)
    kept = baseline.band_length(length, rate_hz) if baseline else length
    pieces, has_speed = Pieces(recording, length, rows, gains, kept), stated_rpm is not None
    if next(iter(pieces), None) is None:
        raise ValvewatchError(
            f"{recording.path}: every channel is flat, or has gaps throughout; check the sensors"
        )
    bands, kept_hz = baseline.bands if baseline else None, rate_hz * kept / length
    spectra = run_spectra(pieces, kept_hz, rpm, channels, bands, has_speed)
    signs, damage, is_near = examine(spectra, machine, channels, baseline, has_speed)
    if has_speed:
        if not is_near:
            notes.append("the baseline has no speed near this one, so only what is clear is given")
        if not machine.faults():
            notes.append("with a bearing's orders in a --machine file, more parts can be named")
        if not (baseline or all(map(has_unit, channels))):
            notes.append("with no unit, the shaft's lines cannot be judged; give --unit, such as g")
    if not any(each.finding for each in damage):
        notes += _unnamed(damage, spectra, channels, has_speed)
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
        signs,
        against is not None,
        tuple(notes),
    )


def _wiring(
    recording: Recording, against: Model | Baseline | None, chosen: bool
) -> tuple[Baseline | None, list[int], Floats, tuple[Channel, ...]]:
    """The baseline, and for each of its channels the recording's row, the gain and the name."""
    count = len(recording.channels)
    if against is None or isinstance(against, Baseline):
        if against and count != (wanted := against.velocity_db.shape[1]):
            raise ValvewatchError(
                f"{recording.path}: the baseline has {wanted} channels, not {count}"
            )
        return against, list(range(count)), np.ones((count, 1), np.float32), recording.channels
    if not (isinstance(against, VibrationModel) and against.orders):
        raise ValvewatchError(
            "that model has no healthy spectra to compare with. Give a pump model that was trained "
            f"or retrained by this version, on recordings of {FEWEST_TURNS} turns or more"
        )
    spec = against.spec
    source, order = wired_for(against, recording, chosen)
    try:
        require_rate(recording.require_rate(), spec.rate_hz)
        rows = match_channels(source, spec.channels, spec.positions, spec.among)
        gains = np.array(unit_gains([source[row] for row in rows], spec.channels), np.float32)
    except ValvewatchError as error:
        raise ValvewatchError(f"{recording.path}: {error}") from error
    return against.orders, [order[row] for row in rows], gains[:, None], spec.named_channels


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
