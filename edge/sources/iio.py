"""Vibration from a Linux IIO buffer, as the kernel's `sysfs-bus-iio` ABI lays it out."""

import contextlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator

from edge.basics.records import ConfigPath
from edge.domain.channels import Channel, canonical_unit
from edge.errors import ValvewatchError
from edge.sources.base import SignalSettings
from edge.sources.frames import MAX_CHANNELS, ChannelSettings
from edge.sources.streaming import StreamSource

_TYPE = re.compile(r"(be|le):([su])(\d+)/(8|16|32|64)(?:X(\d+))?(?:>>(\d+))?")
_RATE = "sampling_frequency"
_RATE_TOLERANCE = 0.01
_BUFFER_S = 4.0
_WAKE_S = 0.02
_LOOSE_JUMP_NS = 50e6  # where a hardware FIFO's scans are stamped loosely, only more is a loss
_STEPS_KEPT = 1000


class IioChannel(ChannelSettings):
    """`scale` multiplies the kernel's value, which is in m/s² for accel and mV for voltage."""

    element: Annotated[str, Field(pattern=r"^[a-z][\w&-]*$")]


class IioSettings(SignalSettings):
    device: str  # "iio:device0", or the device's `name`, which survives a reboot
    channels: tuple[IioChannel, ...] = Field(min_length=1, max_length=MAX_CHANNELS)
    trigger: str | None = None
    sysfs: ConfigPath = Path("/sys/bus/iio/devices")
    dev: ConfigPath = Path("/dev")

    @field_validator("channels", mode="before")
    @classmethod
    def _bare_elements(cls, channels: Any) -> Any:
        if isinstance(channels, list):
            return [{"element": entry} if isinstance(entry, str) else entry for entry in channels]
        return channels

    @property
    def name(self) -> str:
        return f"iio {self.device}"

    @property
    def signal_channels(self) -> tuple[Channel, ...]:
        return tuple(
            Channel(
                c.name,
                canonical_unit(c.unit) or ("m/s2" if c.element.startswith("accel") else None),
                c.full_scale,
            )
            for c in self.channels
        )

    def open(self) -> "IioSource":
        return IioSource(self)


@dataclass(frozen=True)
class Element:
    """One field of a scan."""

    index: int
    stored: np.dtype[Any]
    signed: bool
    bits: int
    shift: int
    repeat: int

    def counts(self, stored: NDArray[Any]) -> NDArray[np.int64]:
        top = stored.astype(np.uint64) >> np.uint64(self.shift) << np.uint64(64 - self.bits)
        if self.signed:
            return top.view(np.int64) >> (64 - self.bits)
        return (top >> np.uint64(64 - self.bits)).astype(np.int64)


def parse_element(index: str, type_: str) -> Element:
    """From `_index` and `_type`, which reads `[be|le]:[s|u]bits/storagebits[Xrepeat][>>shift]`."""
    match = _TYPE.fullmatch(type_.strip())
    if not match or not 0 < int(match[3]) <= int(match[4]):
        raise ValvewatchError(f"unknown scan element type {type_!r}")
    order, sign, bits, storage, repeat, shift = match.groups()
    stored = np.dtype(f"{'>' if order == 'be' else '<'}u{int(storage) // 8}")
    return Element(int(index), stored, sign == "s", int(bits), int(shift or 0), int(repeat or 1))


def scan_layout(elements: Sequence[Element]) -> np.dtype[Any]:
    """Fields go by index, each aligned to its own size, and the scan to the largest."""
    offsets, end = {}, 0
    for element in sorted(elements, key=lambda e: e.index):
        size = element.stored.itemsize * element.repeat
        offsets[element.index] = -(-end // size) * size
        end = offsets[element.index] + size
    largest = max(e.stored.itemsize * e.repeat for e in elements)
    fields: Any = {
        "names": [str(e.index) for e in elements],
        "formats": [e.stored for e in elements],
        "offsets": [offsets[e.index] for e in elements],
        "itemsize": -(-end // largest) * largest,
    }
    layout: np.dtype[Any] = np.dtype(fields)
    return layout


class LostScans:
    """Finds losses by the timestamps, at the pace that they really have.

    Jitter makes short steps as well as long ones, and a loss only a long one. So the shortest of
    the recent steps tells how far the stamps can be trusted.
    """

    def __init__(self) -> None:
        self._last_ns: int | None = None
        self._steps_ns: NDArray[np.int64] = np.empty(0, np.int64)

    def before(self, times_ns: NDArray[np.int64]) -> NDArray[np.intp]:
        """The indices of the scans that follow a loss."""
        is_first = self._last_ns is None
        steps_ns = np.diff(times_ns, prepend=self._last_ns or times_ns[0])
        self._last_ns = int(times_ns[-1])
        self._steps_ns = np.concatenate([self._steps_ns[-_STEPS_KEPT:], steps_ns[is_first:]])
        if not len(self._steps_ns):
            return np.empty(0, np.intp)
        period_ns = np.median(self._steps_ns)
        jitter_ns = period_ns - self._steps_ns.min()
        if jitter_ns < period_ns / 2:
            return np.flatnonzero(steps_ns > 1.5 * period_ns + 2 * jitter_ns)
        return np.flatnonzero(abs(steps_ns) > max(_LOOSE_JUMP_NS, 3 * period_ns))


class IioSource(StreamSource):
    def __init__(self, settings: IioSettings) -> None:
        super().__init__(settings)
        self._settings = settings

    def read(self) -> None:
        settings, device = self._settings, self._find()
        # Opened first: the node is exclusive, so a device that is in use is left untouched.
        descriptor = os.open(settings.dev / device.name, os.O_RDONLY | os.O_NONBLOCK)
        try:
            elements = self._configure(device)
            (device / "buffer/enable").write_text("1")
            self._stream(descriptor, device, elements)
        finally:
            os.close(descriptor)
        (device / "buffer/enable").write_text("0")
        if not self.stopping.is_set():
            raise ValvewatchError("the buffer stopped delivering; check the device's trigger")

    def _find(self) -> Path:
        wanted = self._settings.device
        found = [
            device
            for device in sorted(self._settings.sysfs.glob("iio:device*"))
            if wanted in (device.name, _attribute(device, "name"))
        ]
        if len(found) != 1:
            raise ValvewatchError(f"{len(found)} devices in {self._settings.sysfs} match {wanted}")
        return found[0]

    def _configure(self, device: Path) -> dict[str, Element]:
        settings, scan = self._settings, device / "scan_elements"
        (device / "buffer/enable").write_text("0")
        switches = {path.name[3:-3]: path for path in scan.glob("in_*_en")}
        wanted = {channel.element for channel in settings.channels}
        if missing := wanted - set(switches):
            raise ValvewatchError(
                f"no element {min(missing)}; it has {', '.join(sorted(switches))}"
            )
        wanted |= {"timestamp"} & set(switches)
        for name, switch in switches.items():
            switch.write_text(str(int(name in wanted)))
        if settings.trigger:
            (device / "trigger/current_trigger").write_text(settings.trigger)
        if (device / "current_timestamp_clock").exists():
            (device / "current_timestamp_clock").write_text("monotonic")
        self._set_rate(device)
        with contextlib.suppress(PermissionError):  # a buffer in hardware has a fixed length
            (device / "buffer/length").write_text(str(round(settings.rate * _BUFFER_S)))
        with contextlib.suppress(OSError):  # it only saves wake-ups, and with DMA it is fixed
            (device / "buffer/watermark").write_text(str(max(round(settings.rate * _WAKE_S), 1)))
        return {
            name: parse_element(*((scan / f"in_{name}_{a}").read_text() for a in ("index", "type")))
            for name in wanted
        }

    def _set_rate(self, device: Path) -> None:
        """Scans come at the pace of the trigger, and a timer's is 100 Hz until it is set."""
        settings, trigger = self._settings, _attribute(device, "trigger/current_trigger")
        paths = [_channel_attribute(device, c.element, _RATE) for c in settings.channels]
        paths += [
            path
            for path in settings.sysfs.glob(f"trigger*/{_RATE}")
            if trigger and _attribute(path.parent, "name") == trigger
        ]
        for path in filter(None, paths):
            refusal = ""
            try:
                if float(path.read_text()) != settings.rate:
                    path.write_text(f"{settings.rate:.10g}")
            except OSError as error:
                refusal = f", since {path} cannot be set ({error.strerror})"
            if abs((actual_hz := float(path.read_text())) / settings.rate - 1) > _RATE_TOLERANCE:
                raise ValvewatchError(f"it samples at {actual_hz:g} Hz{refusal}; set rate to that")

    def _stream(self, descriptor: int, device: Path, elements: dict[str, Element]) -> None:
        settings = self._settings
        chosen = [elements[channel.element] for channel in settings.channels]
        offsets = np.array([_number(device, c.element, "offset", 0) for c in settings.channels])
        scales = np.array(
            [_number(device, c.element, "scale", 1) * c.scale for c in settings.channels]
        )
        tops = np.array([2 ** (e.bits - e.signed) - 1 for e in chosen])
        self.channels = tuple(
            replace(channel, full_scale=channel.full_scale or float(top))
            for channel, top in zip(
                settings.signal_channels, abs((tops + offsets) * scales), strict=True
            )
        )
        layout, clock = scan_layout(list(elements.values())), elements.get("timestamp")
        losses = LostScans()
        for block in self.frames(descriptor, layout.itemsize, lambda s: s > self.max_age_s):
            scans = np.frombuffer(block, layout)
            counts = np.column_stack([e.counts(scans[str(e.index)]) for e in chosen])
            values = ((counts + offsets) * scales).astype(np.float32)
            jumps: Any = losses.before(clock.counts(scans[str(clock.index)])) if clock else []
            for index, stretch in enumerate(np.split(values, jumps)):
                if index:
                    self.gap()
                if len(stretch):
                    self.emit(stretch)


def _attribute(device: Path, name: str) -> str | None:
    return (device / name).read_text().strip() if (device / name).exists() else None


def _channel_attribute(device: Path, element: str, name: str) -> Path | None:
    """The channel's own attribute, else the one shared by its type, its direction or the device."""
    type_ = re.split(r"[\d_]", element)[0]
    names = (f"in_{element}_{name}", f"in_{type_}_{name}", f"in_{name}", name)
    return next((device / n for n in names if (device / n).exists()), None)


def _number(device: Path, element: str, name: str, default: float) -> float:
    path = _channel_attribute(device, element, name)
    return float(path.read_text()) if path else default
