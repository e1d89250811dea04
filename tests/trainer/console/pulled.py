"""Fills a field folder as `pull` would."""

from datetime import UTC, datetime, timedelta

import numpy as np

from edge.domain.capture import Capture, CaptureInfo
from edge.domain.channels import Channel
from edge.domain.evidence import ChannelEvidence, Evidence
from edge.domain.messages import Alarm, Diagnosis, Event
from edge.domain.summaries import Level, Summaries, Tracked
from trainer.field import history
from trainer.field.hours import add_hours

GATEWAY = "test/gw1"
RATE_HZ = 2000
START = datetime(2026, 1, 1, tzinfo=UTC)
MARKUP = "<img src=x><b>$$x$$</b>"


def stamp(hours):
    return f"{START + timedelta(hours=hours):%Y-%m-%dT%H:%M:%S}.000Z"


def unix_ms(hours):
    return (START + timedelta(hours=hours)).timestamp() * 1000


def add_capture(folder, number, data, reason="schedule", event=None, span=None, name="casing"):
    """`data` is (samples, channels) in m/s2, or a list of rows. It is taken on day `number`."""
    is_rows = isinstance(data, list)
    names = [] if is_rows else [name, "motor"][: data.shape[1]]
    info = CaptureInfo(
        id=f"{number:012x}",
        asset=folder.path.name,
        reason=reason,
        event=f"{number if event is None else event:012x}",
        time=stamp(24 * number),
        span=span or (0, len(data)),
        rate_hz=None if is_rows else RATE_HZ,
        channels=tuple(Channel(name, "m/s2") for name in names),
        diagnosis=None,
    )
    if is_rows:
        capture = Capture(info, rows=[(stamp(at / 3600), row) for at, row in enumerate(data)])
    else:
        capture = Capture(info, samples=data.astype(np.float32))
    pulled = folder.write_files(capture)
    folder.register([pulled])
    folder.complete_manifest()
    return pulled


def diagnosis(hour, evidence, probabilities, state="normal"):
    """A state that is a quality, such as stale, stands for an unknown state of that quality."""
    is_bad = state in ("stale", "unfamiliar", "stopped")
    return Diagnosis(
        **_numbered(hour),
        state="unknown" if is_bad else state,
        predicted=None,
        quality=state if is_bad else "good",
        model=None,
        probabilities=probabilities,
        evidence=evidence,
    )


def add_trend(folder, hours, velocities, states=None, name="casing"):
    messages = []
    for hour, velocity in zip(hours, velocities, strict=True):
        evidence = Evidence(channels=[ChannelEvidence(name=name, velocity_mm_s=velocity, rms=0.5)])
        messages.append(diagnosis(hour, evidence, {}, (states or {}).get(hour, "normal")))
    history.add_messages(lambda _: folder, messages)


def add_column_hours(folder, hours, expected, residuals, count=360):
    """Summaries of the column `sink_c`, which scatters by 1 within an hour and is medium at 4."""
    hours, levels = np.asarray(hours), (Level(value=4, severity="medium"),)
    expected, residuals, _ = np.broadcast_arrays(expected, residuals, hours)
    quantities = {
        Tracked(subject="", measure="severity"): 2 * (residuals >= 4),
        Tracked(subject="", measure="deviation", levels=levels): residuals,
        Tracked(subject="sink_c", measure="value"): expected + residuals,
        Tracked(subject="sink_c", measure="residual", unit="K", levels=levels): residuals,
    }
    scatter = np.outer([0, -1, 1], [0, 1, 1, 1])
    figures = np.column_stack(list(quantities.values()))[:, None] + scatter
    start_s, seconds = START.timestamp() + 3600.0 * hours, np.tile([3600.0, 0], (len(hours), 1))
    counts = np.full(len(hours), count)
    add_hours(folder, [Summaries(tuple(quantities), start_s, counts, seconds, np.float32(figures))])


def add_event(folder, hour, event, **fields):
    """Unchecked, since a stored history may hold any text."""
    kind = Alarm if "alarm" in fields else Event
    message = kind.model_construct(**_numbered(hour), event=event, **fields)
    history.add_messages(lambda _: folder, [message])


def _numbered(hour):
    return {"asset": "a1", "time": stamp(hour), "epoch": "1", "seq": round(3600 * hour)}
