"""Live values beside the training range, which shows a wrong scale or a swapped channel."""

import math
import time
from collections.abc import Iterator

from edge.assets.asset import Asset
from edge.basics.names import fold
from edge.commissioning.line import Line
from edge.domain.channels import unit_factor
from edge.domain.decision import Quality
from edge.engine.feeds import newest_values
from edge.engine.inputs import number
from edge.engine.vibration import VibrationInput
from edge.pump.health import Defect
from edge.pump.wiring import match_channels
from edge.valve.columns import POOLED
from edge.valve.model import RowModel

Range = tuple[float, float]
_MIS_SCALED = 3.0  # times the training range; the nearest wrong unit or decimal is about 10
_SET_UP_WRONG = ("sensor_fault", "still", "run_signal")


def live_values(asset: Asset) -> Iterator[Line]:
    verdict, engine = asset.reporter.verdict, asset.engine
    is_off, is_stopped = verdict.evidence.command, verdict.quality is Quality.STOPPED
    if asset.reporter.diagnosed:
        why = ", as commanded" if is_off else "; if it is running, its scale is too small"
        yield Line(f"  now: {verdict.state} ({verdict.quality}){why * is_stopped}")
    if isinstance(engine.input, VibrationInput) and verdict.evidence.channels:
        yield from _channels(asset, engine.input, is_stopped)
    yield from _columns(asset, is_stopped)
    # A source that sends only changes has not yet told all its columns.
    is_incomplete = any(feed.settings.merges for feed in engine.feeds)
    for name, alarm in asset.reporter.alarms.active.items():
        if name in _SET_UP_WRONG:
            excused = is_incomplete and alarm.detail.startswith("no value")
            yield Line(f"  {name} would be raised: {alarm.detail}", failed=not excused)


def _channels(asset: Asset, vibration: VibrationInput, is_stopped: bool) -> Iterator[Line]:
    channels, trained = vibration.channels, {}
    if (model := vibration.runners.by_role["live"].stream.model) and not is_stopped:
        rows = match_channels(channels, model.spec.channels, model.spec.positions, model.spec.among)
        for row, own, (low, high) in zip(
            rows, model.spec.channels, model.spec.running_rms, strict=True
        ):
            factor = unit_factor(own.unit, channels[row].unit) or 1.0
            trained[row] = (low * factor, high * factor)
    measured = asset.reporter.verdict.evidence.channels or ()
    for row, (channel, found) in enumerate(zip(channels, measured, strict=True)):
        name = channel.name or f"channel {row}"
        if found.rms is None:
            defect = found.defect or "broken"
            switched_off = is_stopped and defect == Defect.FLAT
            yield Line(f"    {name}: {defect.upper()}", failed=not switched_off)
            continue
        velocity = f", {found.velocity_mm_s:g} mm/s" if found.velocity_mm_s else ""
        level = f"RMS {found.rms:g} {channel.unit or ''}".strip()
        yield _against(f"{name}: {level}{velocity}", found.rms, trained.get(row), True)


def _columns(asset: Asset, is_stopped: bool) -> Iterator[Line]:
    held = newest_values(asset.engine.feeds[: len(asset.config.source)], time.monotonic())
    values = {value.name: value.value for value in held.values()}
    model = asset.engine.model if isinstance(asset.engine.model, RowModel) else None
    columns = model.columns.by_key if model and not is_stopped else {}
    trained = {key: column.seen for key, column in columns.items() if column.levels is None}
    for name, given in values.items():
        seen = trained.get(fold(name))
        if math.isnan(value := number(given, seen or (0, 0))):
            yield Line(f"    {name}: {given!r}")
        else:
            # A column that came near 0 in training can be small with the right scale.
            has_floor = bool(seen and seen[0] > seen[1] / 10)
            yield _against(f"{name}: {value:.5g}", value, seen, has_floor)
    if model and model.spec.machines and model.spec.machine_index(asset.config.machine) == POOLED:
        known = ", ".join(model.spec.machines[:8]) + ", ..." * (len(model.spec.machines) > 8)
        yield Line(
            f"    the model knows no {model.spec.group} {asset.config.machine!r}, so it is pooled, "
            f"with wider limits; if it is one of {known}, set the asset's `group`"
        )
    if model and values:
        yield from (Line(f"    {name}: MISSING") for name in model.columns.lacking(values))


def _against(text: str, value: float, trained: Range | None, has_floor: bool) -> Line:
    if trained is None:
        return Line(f"    {text}")
    low, high = trained
    is_far = abs(value) > _MIS_SCALED * max(abs(low), abs(high)) > 0
    is_far |= has_floor and 0 < value < low / _MIS_SCALED
    mark = "  OUTSIDE" * (not low <= value <= high) + "; check its scale and unit" * is_far
    return Line(f"    {text}  (training {low:.4g} to {high:.4g}){mark}", failed=is_far)
