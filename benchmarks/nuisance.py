"""Alarms on healthy simulated machines, and the delay on faulty ones, in simulated time."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain

import numpy as np

import trainer
from benchmarks.measure import print_table
from benchmarks.prepared import prepared
from edge.basics.clock import DAY_S
from edge.models.protocol import Model
from tests.edge.engine.bench import PUMP_SOURCE, Bench
from trainer.pump import simulator as pump
from trainer.valve import simulator as valve

_RUN_S, _PIECE_S = 3600, 120
_TRIES = 20
_MQTT = 'source = { kind = "mqtt", topic = "t", max_age = 2000 }'


class Tally(Bench):
    """Keeps counts in place of messages."""

    def __init__(self, toml: str, model: Model, tick_s: float) -> None:
        self.raised: Counter[str] = Counter()
        self.not_normal = 0
        super().__init__(f"report_interval = 0\n{toml}", model, tick_s=tick_s, kept=1)

    def _journal(self, entry, saved) -> None:
        if entry and entry.topic.endswith("diagnosis"):
            self.not_normal += entry.message.state != "normal"
        elif entry and entry.topic.endswith("alarm") and entry.message.active:
            self.raised["low" if entry.message.severity == "low" else "more"] += 1

    def row_of(self, what: str) -> tuple[object, ...]:
        count = self.engine.reporter.diagnosed
        share = f"{self.not_normal / count:.1%}"
        return what, f"{count:,}", share, self.raised["low"], self.raised["more"]


def healthy_rows(count: int) -> Iterator[dict[str, object]]:
    for seed, start in enumerate(range(0, count, 20_000), 1000):
        columns = valve.simulated_columns(40_000, seed)
        chosen = np.flatnonzero(columns.pop(valve.LABEL_COLUMN) == "normal")[:20_000]
        lists = [values[chosen[: count - start]].tolist() for values in columns.values()]
        yield from (dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True))


def healthy_valve(valve_model: Model) -> Iterator[tuple[object, ...]]:
    for every_s in (600, 10, 1):
        bench = Tally(_MQTT, valve_model, every_s)
        bench.feed(healthy_rows(30 * DAY_S // every_s), every_s)
        yield bench.row_of(f"valve, 30 days, a row every {every_s} s")


def healthy_pump(pump_model: Model) -> Iterator[tuple[object, ...]]:
    bench, rng = Tally(PUMP_SOURCE, pump_model, 1), np.random.default_rng(3000)
    for _ in range(3 * DAY_S // _RUN_S):
        run = pump.Run.draw(rng)
        for seed in rng.integers(2**31, size=_RUN_S // _PIECE_S):
            bench.play(pump.simulate_state("normal", _PIECE_S, int(seed), run=run))
    yield bench.row_of("pump, 3 days, another load and mounting every hour")


def delays(valve_model: Model, pump_model: Model) -> Iterator[tuple[object, ...]]:
    def seconds(bench: Tally, steps: Iterator[None]) -> float:
        return next((second for second, _ in enumerate(steps, 1) if bench.raised["more"]), np.inf)

    rng = np.random.default_rng(4000)
    for state in valve.STATES[1:]:
        found = []
        for seed in range(2000, 2000 + _TRIES):
            bench = Tally(_MQTT, valve_model, 1)
            bench.feed(valve.simulated_rows("normal", 60, seed))
            rows = valve.simulated_rows(state, 120, seed)
            found.append(seconds(bench, (bench.feed([row]) for row in rows)))
        yield f"valve, {state}", np.median(found), max(found), sum(s <= 30 for s in found)
    for state in pump.STATES[1:]:
        for severity in (0.8, 0.5, 0.3):
            found = []
            for seed in range(_TRIES):
                bench, run = Tally(PUMP_SOURCE, pump_model, 1), pump.Run.draw(rng)
                bench.play(pump.simulate_state("normal", 30, seed, run=run))
                blocks = np.split(pump.simulate_state(state, 120, seed + 99, severity, run), 120)
                found.append(seconds(bench, map(bench.play, blocks)))
            what = f"pump, {state} at {severity}"
            yield what, np.median(found), max(found), sum(s <= 30 for s in found)


def main() -> None:
    with prepared() as files:
        models = trainer.open_model(files.valve), trainer.open_model(files.pump)
    header = ["Fault", "Median s", "Longest s", f"Within 30 s, of {_TRIES}"]
    print_table("Time to a medium alarm or above (synthetic)", header, delays(*models))
    header = ["Machine", "Diagnoses", "Not normal", "Low alarms", "Medium or above"]
    healthy = chain(healthy_pump(models[1]), healthy_valve(models[0]))
    print_table("Alarms on healthy machines (synthetic)", header, healthy)


if __name__ == "__main__":
    main()
