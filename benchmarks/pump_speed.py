"""One window beside the paper's raw-window nets, and the time and memory of training.

python -m benchmarks.pump_speed [--quick]
"""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import click
from ai_edge_litert.interpreter import Interpreter
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from benchmarks.measure import VALVEWATCH, best_seconds, print_table, run_command
from benchmarks.pump_peers import paper_graphs
from codegen.build import build
from edge.basics.arrays import Floats
from edge.pump.stream import PAPER_WINDOW_S, VibrationStream
from trainer.pump import simulator


def paper_seconds(graph: bytes, window: Floats) -> float:
    interpreter = Interpreter(model_content=graph, num_threads=1)
    interpreter.allocate_tensors()
    source, result = interpreter.get_input_details()[0], interpreter.get_output_details()[0]

    def infer() -> Any:
        interpreter.set_tensor(source["index"], window[None])
        interpreter.invoke()
        return interpreter.get_tensor(result["index"])

    return best_seconds(infer, repeats=20, calls=10)


@click.command(help=__doc__)
@click.option("--quick", is_flag=True, help="Time `train pump --quick` instead of the default.")
def main(quick: bool) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        manifest = simulator.simulate_pump(folder / "runs", runs=20, seconds=20 * PAPER_WINDOW_S)
        command = ["train", "pump", manifest, "--out", folder / "model", *["--quick"] * quick]
        run = run_command(VALVEWATCH, *command)
        built = build(folder / "model", folder / "pump.vwb", Ed25519PrivateKey.generate())
    print_table(
        f"`train pump{' --quick' * quick}` on 1,600 synthetic windows of 2380 x 4",
        ("Seconds", "Peak MB", "Result"),
        [(run.seconds, run.peak_mb, run.stdout.splitlines()[0])],
    )

    model: Any = built.model
    window = simulator.simulate_state("leakage", PAPER_WINDOW_S)
    paper = {name: paper_seconds(graph, window) for name, graph in paper_graphs().items()}
    seconds = {f"the paper's {name} in TFLite": own for name, own in paper.items()}
    seconds["the paper's three nets"] = sum(paper.values())
    for name, used in (("with front end and evidence", model), ("measures only, no model", None)):
        stream = VibrationStream(used, simulator.RATE_HZ, simulator.CHANNELS, simulator.SPEED_RPM)
        seconds[f"valvewatch, {name}"] = best_seconds(partial(stream.feed, window), 40, 50)
    print_table(
        "One window of 2380 x 4, one thread",
        ("", "ms", "Times faster than the three nets"),
        [(name, 1e3 * own, sum(paper.values()) / own) for name, own in seconds.items()],
    )


if __name__ == "__main__":
    main()
