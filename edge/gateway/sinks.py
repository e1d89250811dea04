"""Shows the assets' states on the configured servers. Without one, this is never imported."""

import logging
import time

from edge.assets.asset import Asset
from edge.config.gateway import Config
from edge.domain.evidence import MEASURES
from edge.domain.messages import State
from edge.domain.observations import InputType
from edge.domain.symptoms import Finding
from edge.engine.engine import Engine
from edge.journal.outbox import Outbox
from edge.sinks import points as p
from edge.sinks.base import Saved, Sink
from edge.sinks.slots import DamagedSlotsError, Need, assign, blocks_of, read_slots, write_slots

log = logging.getLogger(__name__)

_HEARTBEATS = 2**15  # an IEC 104 scaled value goes no higher


def point_blocks(config: Config, write: bool = True) -> list[p.Block]:
    """With `write`, the slots that new assets take are theirs from now on."""
    needs = []
    for asset in config.asset:
        vibrates = asset.input_type is InputType.VIBRATION
        columns = tuple(name for name in asset.limits if not (vibrates and name in MEASURES))
        needs.append(Need(asset.name, asset.slot, vibrates, columns))
    before = read_slots(config.state_dir)
    slots = assign(before, needs)
    if write and slots != before:
        write_slots(config.state_dir, slots)
    return blocks_of(slots.assets, needs)


class Sinks:
    """For the main loop's thread. Only a mistake in the config keeps a gateway from starting."""

    def __init__(self, config: Config, outbox: Outbox) -> None:
        self._heartbeat_s, self._heartbeat_at, self._heartbeats = config.heartbeat, 0.0, 0
        self._slots_problem: str | None = None
        try:
            blocks = point_blocks(config)
        except DamagedSlotsError as error:  # a guess could show one machine's alarm as another's
            blocks, self._slots_problem = [], f"no points are served: {error}"
        except OSError as error:
            blocks = point_blocks(config, write=False)
            self._slots_problem = f"new assets' slots are not kept, and may move: {error}"
        if self._slots_problem:
            log.error("%s", self._slots_problem)
        self._blocks = {block.asset: block for block in blocks}
        saved = Saved(
            outbox.restored, lambda texts: outbox.add(None, texts), int(config.journal_mb * 1e6)
        )
        self.sinks: list[Sink] = [own.open(blocks, saved) for own in config.sinks if blocks]

    @property
    def problems(self) -> list[str]:
        return list(filter(None, [self._slots_problem, *(sink.problem for sink in self.sinks)]))

    @property
    def dropped(self) -> dict[str, int]:
        return {
            "scada_connections": sum(sink.refused for sink in self.sinks),
            "scada_changes": sum(sink.lost for sink in self.sinks),
        }

    def show(self, state: State, asset: Asset) -> None:
        if block := self._blocks.get(state.asset):
            engine = asset.engine
            values = p.asset_values(block.points, state, _finding(engine), _measures(engine))
            self._show(p.Update(block, values, time.time(), state.alarms))

    def tick(self, now: float) -> None:
        if now >= self._heartbeat_at:
            self._heartbeat_at = now + 0.9 * self._heartbeat_s  # as `state` does
            self._heartbeats = (self._heartbeats + 1) % _HEARTBEATS
            self._show(p.Update(p.GATEWAY, {p.HEARTBEAT: p.Value(self._heartbeats)}, time.time()))

    def close(self) -> None:
        for sink in self.sinks:
            sink.close()

    def _show(self, update: p.Update) -> None:
        for sink in self.sinks:
            sink.show(update)


def _finding(engine: Engine) -> Finding | None:
    """That of the gravest alarm with one. A single diagnosis's would chatter."""
    found = [alarm for alarm in engine.reporter.alarms.active.values() if alarm.finding]
    return max(found, key=lambda a: a.grade).finding if found else None


def _measures(engine: Engine) -> dict[str, float]:
    """By the name of their point."""
    verdict = engine.reporter.verdict
    found = {p.column_point_name(name): read.highest for name, read in engine.readings.items()}
    found[p.DEVIATION.name] = verdict.deviation
    for (_, measure), value in verdict.evidence.quantities():
        found[measure] = max(value, found.get(measure, value))
    return found
