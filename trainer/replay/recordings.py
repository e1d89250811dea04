"""One machine's recordings through the engine. Each stands until the next, as on a route."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from edge.config.asset import AssetConfig
from edge.domain.channels import Channel
from edge.domain.evidence import MEASURES
from edge.domain.observations import Samples
from edge.errors import ValvewatchError
from edge.pump.model import VibrationModel
from edge.sources.base import SignalSettings
from trainer.progress import say
from trainer.pump.inference import blocks_of, wired_for
from trainer.readers import Entry, ReadOptions, Recording
from trainer.readers.log import within
from trainer.replay.driver import Driver, Listeners
from trainer.replay.folder import AssetWriter

_NO_TIME = datetime(2000, 1, 1)
_FLUSH_EVERY_S = 6 * 3600  # of signal


class RouteSettings(SignalSettings):
    kind: str = "recordings"
    max_age: float = 1e12
    real_time: bool = False
    channels: tuple[Channel, ...]

    @property
    def name(self) -> str:
        return "the recordings"

    @property
    def signal_channels(self) -> tuple[Channel, ...]:
        return self.channels


def replay_route(
    config: AssetConfig,
    model: VibrationModel,
    entries: Sequence[Entry],
    reading: ReadOptions,
    out: AssetWriter | None,
) -> Driver:
    entries = _in_time_order(entries)
    starts_s = [(entry.time or _NO_TIME).replace(tzinfo=UTC).timestamp() for entry in entries]
    apart_s = np.diff(starts_s).tolist() or [0.0]  # the first is taken to be as the second
    driver, at, unflushed_s = None, starts_s[0], 0.0
    for entry, start_s, since_s in zip(entries, starts_s, [apart_s[0], *apart_s], strict=False):
        recording = entry.open(reading)
        for note in recording.notes():
            say(note)
        rate_hz = recording.require_rate()
        channels, order = wired_for(model, recording, bool(entry.channels))
        if driver is None:
            source = RouteSettings(rate=rate_hz, channels=channels)
            listeners = out.listeners() if out else Listeners()
            with within(entry.file):
                driver = Driver(_for_route(config, source, entry), model, at, listeners)
        _require_alike(recording, source)
        window = round(model.spec.window / model.spec.rate_hz * rate_hz)
        if recording.samples < window:
            raise ValvewatchError(
                f"{recording.path}: its {recording.samples / rate_hz:.3g} s are shorter than the "
                f"model's window of {window / rate_hz:.3g} s; leave it out"
            )
        at, length_s = max(at, start_s), recording.samples // window * window / rate_hz
        sparseness = max(since_s / length_s, 1.0)  # its whole windows speak for all that time
        channels = tuple(map(replace, channels))  # as from a device that is opened anew
        blocks, is_snapshot = blocks_of(recording)
        for block in blocks:
            at += len(block) / rate_hz
            with within(entry.file):
                driver.deliver(
                    Samples(
                        block[:, order], at, channels, entry.speed_rpm, sparseness, is_snapshot
                    ),
                    at,
                )
        driver.engine.hold(at)
        if out and (unflushed_s := unflushed_s + length_s) > _FLUSH_EVERY_S:
            out.flush()
            unflushed_s = 0.0
    assert driver
    driver.finish()
    if out:
        out.flush()
    return driver


def _in_time_order(entries: Sequence[Entry]) -> Sequence[Entry]:
    if not any(entry.time for entry in entries):
        say(f"No recording has a time, so they follow each other from {_NO_TIME:%Y-%m-%d}")
        return entries
    by_time: dict[datetime, Entry] = {}
    for entry in entries:
        if entry.time is None:
            raise ValvewatchError(f"{entry.file} has no time in the manifest; give each one")
        if (first := by_time.setdefault(entry.time, entry)) is not entry:
            raise ValvewatchError(
                f"{first.file} and {entry.file} have the same time; give the time of day too, "
                "or name the machine with --group"
            )
    return [by_time[time] for time in sorted(by_time)]


def _for_route(config: AssetConfig, source: RouteSettings, first: Entry) -> AssetConfig:
    limits = {name: limit for name, limit in config.limits.items() if name in MEASURES}
    if others := config.limits.keys() - limits.keys():
        say(f"{config.name}: recordings have no {', '.join(sorted(others))}, so no such limit")
    speed_rpm = config.speed_rpm if isinstance(config.speed_rpm, float) else None
    if not speed_rpm and any("speed" in MEASURES[name].needs for name in limits):
        speed_rpm = first.speed_rpm
    if config.running:
        say(f"{config.name}: recordings have no run signal, so only their level shows a stop")
    changes = {"source": (source,), "limits": limits, "speed_rpm": speed_rpm, "running": None}
    return config.model_copy(update=changes)


def _require_alike(recording: Recording, source: RouteSettings) -> None:
    rate_hz, count = recording.require_rate(), len(recording.channels)
    if abs(rate_hz / source.rate - 1) > 1e-3 or count != len(source.channels):
        raise ValvewatchError(
            f"{recording.path} has {count} channel(s) at {rate_hz:g} Hz, and the recordings before "
            f"it {len(source.channels)} at {source.rate:g} Hz; replay each kind by itself"
        )
