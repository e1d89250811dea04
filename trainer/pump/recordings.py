"""From users' recordings to unbroken, running stretches, at one rate and one set of channels."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress, pairwise

import numpy as np
from scipy.fft import prev_fast_len

from codegen.ensemble.store import Origin, RunningStretch
from edge.basics.arrays import Floats, resample
from edge.basics.names import fold
from edge.domain.channels import Channel, choose_channels
from edge.errors import ValvewatchError
from edge.machinery.spectra import FEWEST_TURNS
from edge.pump.health import Defect, find_defects
from edge.pump.model import SHORTEST_WINDOW, Signal, quieter_at
from edge.pump.stream import LOWEST_RATE_HZ, PAPER_WINDOW_S
from edge.pump.wiring import match_channels, require_rate, unit_gains
from trainer.pump.options import PumpOptions
from trainer.readers import Entry, Recording

WINDOWS_A_CLASS = 30  # the default window is shortened until the scarcest class has this many
_FEWEST_WINDOWS = 12  # of that class, for the sake of more turns in each
MOST_VALUES = 2**26  # kept of all recordings together: 256 MB
_PIECE_WINDOWS = 32
_STOPPED_SHARE = 0.1
_REMEDIES = {
    Defect.NON_FINITE: "has missing or non-finite samples",
    Defect.FLAT: "is flat, as from a dead sensor",
    Defect.CLIPPED: "is clipped, so the converter's range was too small",
}


@dataclass(frozen=True)
class LabelledRecording:
    recording: Recording
    origin: Origin
    chosen: bool  # whether its channels were picked when it was opened

    @property
    def seconds(self) -> float:
        return self.recording.samples / self.recording.require_rate()


@dataclass(frozen=True)
class _Piece:
    """An unbroken part of a recording, as the model takes it."""

    origin: Origin
    samples: Floats  # (channels, n)
    rms: Floats  # (windows, channels)
    dropped_power: float  # the share that lay above the model's Nyquist frequency


def choose_signal(
    sources: Sequence[LabelledRecording], first: Entry, options: PumpOptions
) -> Signal:
    """The model's rate, window and channels. `first` is the first source's entry."""
    slowest = min(sources, key=lambda source: source.recording.require_rate()).recording
    rate_hz = options.rate_hz or slowest.require_rate()
    if rate_hz < LOWEST_RATE_HZ:
        raise ValvewatchError(
            f"{slowest.path}: {rate_hz:g} Hz is too slow for vibration; correct the rate, or give "
            "logged values to `train valve`"
        )
    channels = _common_channels([source.recording for source in sources])
    positions, among = list(range(len(channels))), len(channels)
    if first.channels:
        every = replace(first, channels=None, unit=None).open(options.reading).channels
        chosen = [channel.name for channel in sources[0].recording.channels]
        if set(chosen) <= {channel.name for channel in every}:
            positions, among = (
                choose_channels(every, chosen if all(chosen) else first.channels),
                len(every),
            )
    window = options.window or _default_window(sources, rate_hz)
    return Signal(
        rate_hz=rate_hz,
        window=window,
        channels=channels,
        positions=tuple(positions),
        among=among,
        machine=options.machine,
    )


def read_stretches(
    sources: Sequence[LabelledRecording],
    signal: Signal,
    normal: str,
    stopped_rms: Callable[[float | None], Sequence[float]] | None = None,
) -> tuple[list[RunningStretch], list[str]]:
    """The running stretches, and what the user should know about the rest.

    `stopped_rms` is an earlier model's idea of stopped, at a speed.
    """
    # A capture's span can be as short as one window of another model.
    brief = [s for s in sources if s.origin.event and _is_shorter_than_a_window(s, signal)]
    notes = [f"Left out {s.origin.file}: it is shorter than one window." for s in brief]
    sources = [source for source in sources if not any(source is other for other in brief)]
    if not sources:
        return [], notes
    values = [source.seconds * signal.rate_hz * len(signal.channels) for source in sources]
    allowance = _fair_share(values, MOST_VALUES)
    recordings = [
        list(_pieces(source, signal, math.ceil(size / allowance)))
        for source, size in zip(sources, values, strict=True)
    ]
    stretches: list[RunningStretch] = []
    stopped = 0
    for pieces, floor in zip(recordings, _stopped_floors(recordings, normal), strict=True):
        for piece in pieces:
            earlier = stopped_rms(piece.origin.speed_rpm) if stopped_rms else 0
            still = (piece.rms <= np.maximum(floor, earlier)).all(axis=1)
            stopped += int(still.sum())
            stretches += _running(piece, still, signal.window)
    for label in {source.origin.label for source in sources} - {t.origin.label for t in stretches}:
        raise ValvewatchError(
            f"the pump stands still in all recordings labelled {label!r}; record it running"
        )
    if stopped:
        notes.append(f"Left out {stopped:,} windows in which the pump stood still.")
    if any(c.unit for c in signal.channels) and (
        bare := [s.origin.file for s in sources if not any(c.unit for c in s.recording.channels)]
    ):
        notes.append(f"{len(bare)} recordings have no unit, {bare[0]} first; taken as the model's.")
    if allowance < max(values):
        notes.append("Long recordings were thinned to evenly spaced stretches.")
    dropped = [float(np.mean([piece.dropped_power for piece in pieces])) for pieces in recordings]
    if any(source.recording.require_rate() > 1.001 * signal.rate_hz for source in sources):
        notes.append(
            f"Resampling to {signal.rate_hz:g} Hz dropped {np.mean(dropped):.1%} of the energy on "
            f"average, and {max(dropped):.1%} in {sources[int(np.argmax(dropped))].origin.file}."
        )
    return stretches, notes


def _is_shorter_than_a_window(source: LabelledRecording, signal: Signal) -> bool:
    recording = source.recording
    return recording.samples < round(signal.window * recording.require_rate() / signal.rate_hz)


def _common_channels(recordings: Sequence[Recording]) -> tuple[Channel, ...]:
    """The model's channels. They keep their names only if no recording has others."""
    first = recordings[0]
    for other in recordings:
        if len(other.channels) != len(first.channels):
            raise ValvewatchError(
                f"{other.path} has {len(other.channels)} channels and {first.path} has "
                f"{len(first.channels)}; choose the same ones of each with --channels or the "
                "manifest's channels column"
            )
    namings = {frozenset(fold(c.name) for c in recording.channels) for recording in recordings}
    named = len(namings - {frozenset({""})}) == 1
    units = zip(*([c.unit for c in recording.channels] for recording in recordings), strict=True)
    return tuple(
        Channel(channel.name if named else "", next(filter(None, stated), None))
        for channel, stated in zip(first.channels, units, strict=True)
    )


def _default_window(sources: Sequence[LabelledRecording], rate_hz: float) -> int:
    seconds: dict[str, float] = defaultdict(float)
    for source in sources:
        seconds[source.origin.label] += source.seconds
    paper = round(PAPER_WINDOW_S * rate_hz)
    typical = round(float(np.median([source.seconds for source in sources])) * rate_hz)
    # Below this, more windows do not make up for their coarser spectra.
    least = min(2048, round(0.5 * rate_hz))
    enough = max(least, int(min(seconds.values()) * rate_hz / WINDOWS_A_CLASS))
    # Members that see orders need some turns of the shaft more than they need many windows.
    if len(seconds) > 1 and all(speeds := [source.origin.speed_rpm for source in sources]):
        turning_s = FEWEST_TURNS * 60 / min(filter(None, speeds))
        enough = max(enough, int(min(turning_s, min(seconds.values()) / _FEWEST_WINDOWS) * rate_hz))
    if paper <= min(typical, enough):
        return max(paper, SHORTEST_WINDOW)
    return max(int(prev_fast_len(min(typical, enough), real=True)), SHORTEST_WINDOW)


def _fair_share(sizes: Sequence[float], total: float) -> float:
    """The largest cap on each of `sizes` that keeps their sum within `total`."""
    for done, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - done) > total:
            return total / (len(sizes) - done)
        total -= size
    return max(max(sizes), 1)


def _pieces(source: LabelledRecording, signal: Signal, keep_one_in: int) -> Iterator[_Piece]:
    recording, rate_hz = source.recording, source.recording.require_rate()
    length = round(signal.window * rate_hz / signal.rate_hz)
    try:
        require_rate(rate_hz, signal.rate_hz)
        count = len(signal.channels)
        places = (range(count), count) if source.chosen else (signal.positions, signal.among)
        rows = match_channels(recording.channels, signal.channels, *places)
        channels = [recording.channels[row] for row in rows]
        gains = np.array(unit_gains(channels, signal.channels), np.float32)[:, None]
        spans = _spans(recording, length)[::keep_one_in]
        if not spans:
            raise ValvewatchError(
                f"it has no unbroken stretch of one window ({signal.window} samples, "
                f"{length / rate_hz:.3g} s); leave it out or give a shorter --window"
            )
    except ValvewatchError as error:
        raise ValvewatchError(f"{recording.path}: {error}") from error
    silent = []
    for (start, _), raw in zip(spans, _read_spans(recording, spans), strict=True):
        raw = raw[rows]
        count = raw.shape[1] // length
        if not np.isfinite(raw[:, count * length :]).all():
            raw = raw[:, : count * length]
        windows = raw[:, : count * length].reshape(len(rows), count, length).swapaxes(0, 1)
        quiet = [
            _check(recording, channels, window, (start + i * length) / rate_hz)
            for i, window in enumerate(windows)
        ]
        silent += quiet
        raw = raw * gains
        samples = resample(raw, round(raw.shape[1] * signal.window / length))
        rms = np.where(np.array(quiet)[:, None], 0, windows.std(axis=-1) * gains.T)
        kept = samples.var(axis=1).sum() / max(raw.var(axis=1).sum(), 1e-30)
        yield _Piece(source.origin, samples, rms, max(1 - float(kept), 0.0))
    if all(silent):
        raise ValvewatchError(f"{recording.path}: every channel is flat; leave it out")


def _spans(recording: Recording, length: int) -> list[tuple[int, int]]:
    """(start, stop) of pieces between time jumps, each at least `length` long."""
    jumps = [-1, *(gap + i for i, gap in enumerate(recording.gaps)), recording.samples]
    spans: list[tuple[int, int]] = []
    for jump, stop in pairwise(jumps):
        starts = range(jump + 1, stop - length + 1, _PIECE_WINDOWS * length)
        spans += pairwise([*starts, stop])
    return spans


def _read_spans(recording: Recording, spans: Sequence[tuple[int, int]]) -> Iterator[Floats]:
    """Each span as (channels, n), without holding the whole recording."""
    blocks, block, end = recording.blocks(), np.empty((0, len(recording.channels)), np.float32), 0
    for start, stop in spans:
        parts = []
        while True:
            first = end - len(block)
            parts.append(block[max(start - first, 0) : stop - first].copy())
            if end >= stop:
                break
            block = next(blocks)
            end += len(block)
        yield np.concatenate(parts).T


def _check(recording: Recording, channels: Sequence[Channel], window: Floats, at_s: float) -> bool:
    """Refuse a broken window. True if all its channels are flat, as loggers write a stop."""
    defects = find_defects(window, [channel.full_scale for channel in channels])
    if all(defect is Defect.FLAT for defect in defects):
        return True
    for index, (channel, defect) in enumerate(zip(channels, defects, strict=True)):
        if defect:
            raise ValvewatchError(
                f"{recording.path}: at {at_s:.1f} s channel {channel.name or index} "
                f"{_REMEDIES[defect]}; leave out that stretch or file, or choose other --channels"
            )
    return False


def _stopped_floors(recordings: Sequence[Sequence[_Piece]], normal: str) -> Floats:
    """(recordings, channels): the RMS at or below which the pump counts as standing still.

    That is far below the recording's own loud stretches. A healthy recording may also be still
    throughout: far below the usual healthy level and below every fault, since gains differ between
    machines and a fault's level says nothing about another's. A slower one may be quieter.
    """
    rms = [np.concatenate([piece.rms for piece in pieces]) for pieces in recordings]
    loud = np.stack([np.quantile(windows, 0.9, axis=0) for windows in rms])
    healthy = np.array([pieces[0].origin.label == normal for pieces in recordings])
    if healthy.any():
        usual = np.quantile(loud[healthy], 0.75, axis=0)
        speeds = [own[0].origin.speed_rpm for own in compress(recordings, healthy)]
        fastest_rpm = max(filter(None, speeds), default=None)
        slower = np.array([[quieter_at(own, fastest_rpm)] for own in speeds])
        usual = slower * np.vstack([usual, loud[~healthy]]).min(axis=0)
        loud[healthy] = np.maximum(loud[healthy], usual)
    floors: Floats = _STOPPED_SHARE * loud
    return floors


def _running(piece: _Piece, still: Floats, window: int) -> Iterator[RunningStretch]:
    """The runs of moving windows. One beside a stop is part run-up or coasting, and goes too."""
    near = np.convolve(still, np.ones(3), "full")[1:-1] > 0
    edges = np.flatnonzero(np.diff(np.concatenate([[True], near, [True]]).astype(int)))
    for first, last in edges.reshape(-1, 2):
        stop = None if last == len(still) else last * window
        yield RunningStretch(piece.origin, piece.samples[:, first * window : stop])
