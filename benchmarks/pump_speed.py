"""One window beside the paper's raw-window nets: python -m benchmarks.pump_speed"""

import tempfile
from collections.abc import Sequence
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from benchmarks.measure import best_seconds, print_table
from benchmarks.pump_peers import paper_graphs
from codegen.build import build
from edge.basics.arrays import Floats
from edge.machinery.machine import Bearing, Machine, Orders
from edge.pump.stream import PAPER_WINDOW_S, VibrationStream
from trainer.pump import simulator
from trainer.pump.options import PumpOptions
from trainer.pump.training import train_pump
from trainer.readers import read_manifest

SEED, WINDOWS = 1901, 45  # which span five looks for findings
MACHINE = Machine(
    vanes=6, bearing=(Bearing(orders=Orders(outer=3.57, inner=5.43, ball=2.33, cage=0.4)),)
)


def paper_seconds(graph: bytes, window: Floats) -> float:
    interpreter = Interpreter(model_content=graph, num_threads=1)
    interpreter.allocate_tensors()
    source, result = interpreter.get_input_details()[0], interpreter.get_output_details()[0]

    def infer() -> Any:
        interpreter.set_tensor(source["index"], window[None])
        interpreter.invoke()
        return interpreter.get_tensor(result["index"])

    return best_seconds(infer, repeats=20, calls=10)


def trained(folder: Path, with_speeds: bool) -> Any:
    """A default model; with speeds and a bearing, its members see orders."""
    speeds = (simulator.SPEED_RPM,) * with_speeds
    manifest = simulator.simulate_pump(folder / "runs", SEED, speeds_rpm=speeds)
    options = PumpOptions(machine=MACHINE) if with_speeds else PumpOptions()
    train_pump(read_manifest(manifest), folder / "model", options)
    return build(folder / "model", folder / "pump.vwb", Ed25519PrivateKey.generate()).model


def stream_seconds(model: Any, windows: Sequence[Floats]) -> float:
    stream = VibrationStream(model, simulator.RATE_HZ, simulator.CHANNELS, simulator.SPEED_RPM)
    return best_seconds(lambda: list(map(stream.feed, windows)), 40) / len(windows)


def main() -> None:
    samples = simulator.simulate_state("leakage", WINDOWS * PAPER_WINDOW_S, SEED)
    windows, seconds = np.split(samples, WINDOWS), {}
    with tempfile.TemporaryDirectory() as name:
        models = {view: trained(Path(name, view), view == "orders") for view in ("time", "orders")}
    paper = {name: paper_seconds(graph, windows[0]) for name, graph in paper_graphs().items()}
    for name, own in (*paper.items(), ("three nets", sum(paper.values()))):
        seconds[f"the paper's {name}"] = own
    for view, model in models.items():
        bare = copy(model)
        bare.orders = None
        seconds[f"members that see {view}"] = stream_seconds(bare, windows)
        seconds[f"members that see {view}, with findings"] = stream_seconds(model, windows)
    seconds["measures only, no model"] = stream_seconds(None, windows)
    print_table(
        "One window of 2380 x 4, one thread",
        ("", "ms", "Times faster than the three nets", "% of a core"),
        [
            (name, 1e3 * own, sum(paper.values()) / own, 100 * own / PAPER_WINDOW_S)
            for name, own in seconds.items()
        ],
    )


if __name__ == "__main__":
    main()
