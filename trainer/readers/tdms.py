"""National Instruments TDMS files."""

import logging
import weakref
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from nptdms import TdmsChannel, TdmsFile
from nptdms.log import log_manager
from numpy.typing import NDArray

from edge.channels import Channel
from edge.errors import ValvewatchError
from edge.names import fold
from trainer.readers.account import Account, parsing
from trainer.readers.rates import SECONDS, rate_of_step
from trainer.readers.tracks import SpectrumError, Track

log_manager.set_level(logging.ERROR)  # what it would warn of is checked and reported here


def read_tracks(path: Path, account: Account) -> list[Track]:
    with parsing("TDMS"):
        file = TdmsFile.open(path)
        weakref.finalize(account, file.close)  # the recording keeps its account
        channels = [
            channel
            for group in file.groups()
            for channel in group.channels()
            if len(channel) and channel.dtype.kind in "fiubM"
        ]
        if file.file_status.incomplete_final_segment:
            account.remark("its last segment was cut short; the samples before the cut are read")
        signals = [channel for channel in channels if _axis_unit(channel) != "hz"]
        if channels and not signals:
            raise SpectrumError(f"{channels[0].name!r} runs over frequency")
        uses = Counter(channel.name for channel in signals)
        tracks = [_track(channel, uses[channel.name] > 1) for channel in signals]
    if file.file_status.incomplete_final_segment and tracks:
        return _evened(tracks)
    return tracks


def _axis_unit(channel: TdmsChannel) -> str:
    return fold(str(channel.properties.get("wf_xunit_string", "s")))


def _track(channel: TdmsChannel, with_group: bool) -> Track:
    properties = channel.properties
    name = f"{channel.group_name}/{channel.name}" if with_group else channel.name
    if properties.get("NI_Scaling_Status") == "unscaled" and channel.dtype.kind in "iu":
        raise ValvewatchError(
            f"channel {name!r} holds raw counts with a scale that cannot be applied; "
            "export it as scaled values"
        )
    unit = "s" if channel.dtype.kind == "M" else properties.get("unit_string")
    step_s = float(properties.get("wf_increment", 0)) * SECONDS.get(_axis_unit(channel), 1.0)
    # LabVIEW writes an increment of 1 when it was given none.
    rate_hz = None if step_s == 1 else rate_of_step(step_s)
    return Track(
        (Channel("time" if channel.dtype.kind == "M" else name, unit),),
        len(channel),
        partial(_read, channel),
        rate_hz,
    )


def _read(channel: TdmsChannel, start: int, stop: int) -> NDArray[Any]:
    with parsing("TDMS"):
        values: NDArray[Any] = channel.read_data(start, stop - start)
        if values.dtype.kind == "M":
            values = (values - channel[0]) / np.timedelta64(1, "s")
    return values[:, None]


def _evened(tracks: list[Track]) -> list[Track]:
    """A cut leaves the channels of one rate unequal; they end where the shortest does."""
    return [
        replace(track, samples=min(t.samples for t in tracks if t.rate_hz == track.rate_hz))
        for track in tracks
    ]
