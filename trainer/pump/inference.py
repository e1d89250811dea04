"""A recording through the gateway's own stream."""

from dataclasses import replace
from typing import TYPE_CHECKING

from edge.decision import Verdicts
from edge.errors import ValvewatchError
from edge.pump.model import PumpModel
from edge.pump.stream import VibrationStream

if TYPE_CHECKING:
    from trainer.readers import Recording


def diagnose_recording(model: PumpModel, recording: "Recording") -> Verdicts:
    """One verdict for each whole window."""
    rate_hz = recording.require_rate()
    try:
        stream = VibrationStream(model, rate_hz, recording.channels)
    except ValvewatchError as error:
        raise ValvewatchError(f"{recording.path}: {error}") from error
    verdicts = [
        replace(window.verdict, evidence={})
        for block in recording.blocks()
        for window in stream.feed(block)
    ]
    if not verdicts:
        raise ValvewatchError(
            f"{recording.path}: its {recording.samples / rate_hz:.3g} s are shorter than the "
            f"model's window of {stream.window_s:.3g} s; record for longer"
        )
    return Verdicts.gather(model.names, verdicts)
