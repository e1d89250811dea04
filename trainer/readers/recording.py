"""The one recording reader."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edge.channels import Channel, canonical_unit, choose_channels, unit_factor
from edge.errors import ValvewatchError
from edge.names import fold
from trainer.readers import limits
from trainer.readers.account import ABOVE_HEADER, Account, counted, within
from trainer.readers.axes import BLOCK_VALUES, Clock, Vector, split_axes
from trainer.readers.formats import identify
from trainer.readers.headings import split_unit
from trainer.readers.options import AUTOMATIC, ReadOptions
from trainer.readers.sampled import grid_track
from trainer.readers.tracks import Track

SLOWEST_RATE_HZ = 50
_RATE_TOLERANCE = 0.005


@dataclass(frozen=True, eq=False)
class Recording:
    """Signals at the file's own rate and in its own units.

    A missing sample is NaN. Where the time column jumps, one row of NaN is put in, so that no
    finite window spans the jump; `samples` counts those rows too.
    """

    path: Path
    rate_hz: float | None
    channels: tuple[Channel, ...]
    samples: int
    gaps: tuple[int, ...]  # the stored samples that come after a jump
    account: Account
    _vectors: tuple[Vector, ...] = field(repr=False)

    def blocks(self) -> Iterator[NDArray[np.float32]]:
        """Arrays of shape (n, channels), of a few megabytes each."""
        tracks = list(dict.fromkeys(vector.track for vector in self._vectors))
        step = max(1, BLOCK_VALUES // sum(len(track.channels) for track in tracks))
        stored, gaps = self.samples - len(self.gaps), np.array(self.gaps, np.int64)
        for start in range(0, stored, step):
            stop = min(start + step, stored)
            with within(self.path):
                parts = {track: track.read(start, stop) for track in tracks}
            block = np.empty((stop - start, len(self._vectors)), np.float32)
            with np.errstate(over="ignore", invalid="ignore"):
                for i, vector in enumerate(self._vectors):
                    block[:, i] = parts[vector.track][:, vector.position]
            block[np.isinf(block)] = np.nan
            inside = gaps[(gaps >= start) & (gaps < stop)] - start
            yield np.insert(block, inside, np.nan, axis=0) if len(inside) else block

    def read(self) -> NDArray[np.float32]:
        """All of it, with shape (samples, channels)."""
        whole = np.empty((self.samples, len(self.channels)), np.float32)
        start = 0
        for block in self.blocks():
            whole[start : start + len(block)] = block
            start += len(block)
        return whole

    def require_rate(self) -> float:
        if self.rate_hz is None:
            raise ValvewatchError(
                f"{self.path}: neither the file nor a time column gives the sampling rate; "
                "give it in Hz with --rate, or in the manifest's rate column"
            )
        return self.rate_hz

    def notes(self) -> list[str]:
        """What the user should be told about this reading, a line each."""
        return self.account.notes(without=ABOVE_HEADER)


def read_recording(
    path: Path | str,
    rate_hz: float | None = None,
    channels: Sequence[str] | None = None,
    unit: str | None = None,
    options: ReadOptions = AUTOMATIC,
) -> Recording:
    """`rate_hz` and `unit` fill in what the file leaves out, and must agree with what it says.

    `channels` are names, or positions counted from 0 without the time and index columns.
    """
    path = Path(path)
    with within(path):
        module, account = identify(path)
        if hasattr(module, "read_tracks"):
            tracks = module.read_tracks(path, account)
        else:
            tracks = [grid_track(module.read_grid(path, options, account), options, account)]
        tracks = _one_timing(tracks, channels or (), account)
        vectors, clock = split_axes(tracks)
        if not vectors:
            raise ValvewatchError("has only time or index columns; export the signals with them")
        limits.check_columns(len(vectors))
        if channels:
            chosen = choose_channels([v.channel for v in vectors], _as_named(channels, vectors))
            vectors = [vectors[i] for i in chosen]
        rate_hz = _agreed_rate(rate_hz, next((t.rate_hz for t in tracks if t.rate_hz), None), clock)
        described = tuple(_with_unit(vector.channel, unit) for vector in vectors)
    if clock.gaps:
        account.remark(
            f"{counted(len(clock.gaps), 'jump')} in time, the first after sample "
            f"{clock.gaps[0]:,}; no window spans a jump"
        )
    samples = tracks[0].samples + len(clock.gaps)
    return Recording(path, rate_hz, described, samples, clock.gaps, account, tuple(vectors))


def _one_timing(tracks: list[Track], wanted: Sequence[str], account: Account) -> list[Track]:
    """The tracks with the length and rate of the channels asked for, or else of the longest."""
    tracks = [track for track in tracks if track.samples]
    if not tracks:
        raise ValvewatchError("has no samples; export it again")
    keys = {fold(name) for name in wanted}
    asked = [track for track in tracks if any(fold(c.name) in keys for c in track.channels)]
    lead = max(asked or tracks, key=lambda track: (track.samples, track.rate_hz or 0))
    same = [t for t in tracks if t.samples == lead.samples and t.rate_hz in (lead.rate_hz, None)]
    others = ", ".join(repr(c.name) for t in tracks if t not in same for c in t.channels[:3])
    if any(track not in same for track in asked):
        raise ValvewatchError(
            f"the channels {', '.join(wanted)} differ in length or rate; "
            "choose with --channels some that were sampled together"
        )
    if others and not asked:
        account.remark(f"left out for another length or rate, unless named in --channels: {others}")
    return same


def _as_named(wanted: Sequence[str], vectors: Sequence[Vector]) -> list[str]:
    """A channel may be asked for by its whole header, unit included."""
    names = {fold(vector.channel.name) for vector in vectors}
    return [name if fold(name) in names else split_unit(name).name for name in wanted]


def _with_unit(channel: Channel, given: str | None) -> Channel:
    own, given = canonical_unit(channel.unit), canonical_unit(given)
    if own and given and unit_factor(own, given) != 1:
        raise ValvewatchError(
            f"channel {channel.name!r} is in {own}, but {given} was given for it; "
            "correct the unit in the manifest, or leave it blank"
        )
    return replace(channel, unit=own or given)


def _agreed_rate(given: float | None, stated: float | None, clock: Clock) -> float | None:
    def agree(one: float, other: float) -> bool:
        return math.isclose(one, other, rel_tol=max(_RATE_TOLERANCE, clock.error))

    if given is not None and not 0 < given < math.inf:
        raise ValvewatchError(f"a rate of {given:g} Hz is not possible; give one above 0")
    timed, known = clock.rate_hz, given or stated
    if timed and known and not clock.unit_is_stated:  # the column may count ms or us
        timed = next((timed * k for k in (1e3, 1e6) if agree(timed * k, known)), timed)
    own = {"its header": stated, "its time column": timed}
    sources = {source: rate_hz for source, rate_hz in own.items() if rate_hz}
    said = " and ".join(f"{source} gives {rate_hz:g} Hz" for source, rate_hz in sources.items())
    if given and sources and not any(agree(given, rate_hz) for rate_hz in sources.values()):
        raise ValvewatchError(
            f"the rates disagree: {said}, but {given:g} Hz was given; "
            "correct --rate or the manifest's rate, or leave it out"
        )
    if not given and stated and timed and not agree(stated, timed):
        raise ValvewatchError(f"the rates disagree: {said}; say which is right with --rate")
    if not known and timed and timed < SLOWEST_RATE_HZ and not clock.unit_is_stated:
        return None  # more likely milliseconds than so slow a signal
    # A rate from a rounded step, such as 1 / 0.000391 s, is less exact than the time column's.
    return given or (timed if timed and stated and stated % 1 else stated or timed)
