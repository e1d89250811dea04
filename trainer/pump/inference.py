"""A recording through the gateway's own stream."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from edge.basics.names import fold
from edge.domain.channels import Channel
from edge.domain.decision import Verdicts
from edge.domain.observations import FASTEST_RPM
from edge.errors import ValvewatchError
from edge.machinery.watch import REST_S
from edge.pump.model import VibrationModel
from edge.pump.stream import VibrationStream

if TYPE_CHECKING:
    from trainer.readers import Recording

_MOST_VALUES = 2**24  # of a snapshot, which is held whole


def wired_for(
    model: VibrationModel, recording: "Recording", chosen: bool
) -> tuple[tuple[Channel, ...], list[int]]:
    """The channels for a stream, and where each is in the recording.

    If the user has `chosen` the recording's channels, they stand for the model's in that order,
    unless they have the model's names.
    """
    channels = recording.channels
    order = list(range(len(channels)))
    if chosen and len(channels) == len(model.spec.channels):
        names = [fold(channel.name) for channel in model.spec.channels]
        if not all(names) or {fold(channel.name) for channel in channels} != set(names):
            if len(channels) == model.spec.among:  # the stream will apply the training's choice
                order.sort(key=model.spec.positions.__getitem__)
            channels = tuple(replace(channels[i], name="") for i in order)
    return channels, order


def blocks_of(recording: "Recording") -> tuple[Iterable[NDArray[np.float32]], bool]:
    """Also whether it is a snapshot: no longer than a gateway rests between two looks."""
    most = min(REST_S * recording.require_rate(), _MOST_VALUES / len(recording.channels))
    if recording.samples <= most:
        return [recording.read()], True
    return recording.blocks(), False


def diagnose_recording(
    model: VibrationModel,
    recording: "Recording",
    chosen: bool = False,
    speed_rpm: float | None = None,
    start: datetime | None = None,
) -> Verdicts:
    """One verdict for each whole window, with the time of its beginning if the `start` is known."""
    if speed_rpm is not None and not 0 < speed_rpm <= FASTEST_RPM:
        raise ValvewatchError(f"{speed_rpm:g} is no shaft's speed; give it in rpm, such as 1450")
    rate_hz, (channels, order) = recording.require_rate(), wired_for(model, recording, chosen)
    try:
        stream = VibrationStream(model, rate_hz, channels, speed_rpm)
    except ValvewatchError as error:
        raise ValvewatchError(f"{recording.path}: {error}") from error
    blocks, is_snapshot = blocks_of(recording)
    verdicts = [
        window.verdict.with_evidence(channels=None, members=None)
        for block in blocks
        for window in stream.feed(block[:, order], is_snapshot=is_snapshot)
    ]
    if not verdicts:
        raise ValvewatchError(
            f"{recording.path}: its {recording.samples / rate_hz:.3g} s are shorter than the "
            f"model's window of {stream.window_s:.3g} s; record for longer"
        )
    after = np.rint(np.arange(len(verdicts)) * stream.window_s * 1e3).astype("timedelta64[ms]")
    found = Verdicts.gather(model.bundle.manifest.classes.names, verdicts)
    return replace(found, time=np.datetime64(start, "us") + after)
