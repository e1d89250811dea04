"""A pump model directory to the contents of its bundle."""

import io
import math
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE, STDOUT, Popen
from typing import NamedTuple

import numpy as np

from codegen.ensemble.gate import CHECK_WINDOWS, LEAST_AGREEMENT, agreement, disturb
from codegen.ensemble.store import ENSEMBLE_FILE, random_places, read_store
from codegen.modeldir import Recipe, read_arrays, read_recipe
from codegen.packing import Contents, npz_bytes
from edge.basics.arrays import Floats
from edge.ensemble.familiarity import HEALTHY, BandFamiliarity
from edge.ensemble.frontend import FrontEnd
from edge.ensemble.graph import Graph, Scaling, softmax
from edge.ensemble.inputs import Inputs
from edge.ensemble.model import known_distance
from edge.ensemble.spec import ANSWERS_FILE, FAMILIARITY_FILE, GRAPH_FILE, ORDERS_FILE, SCALING_FILE
from edge.errors import ValvewatchError
from edge.pump.measures import centre

_CALIBRATION_WINDOWS = 300
_CANDIDATE_ANSWERS = 100
_BATCH_WINDOWS = 8


class _Crop(NamedTuple):
    samples: Floats  # (channels, window)
    speed_rpm: float  # as stated, or NaN


def compile_model(model_dir: Path) -> Contents:
    recipe = read_recipe(model_dir)
    spec, stretches = read_store(model_dir)
    front_end, rng = FrontEnd.of(spec), np.random.default_rng(0)
    files = {FAMILIARITY_FILE: (model_dir / FAMILIARITY_FILE).read_bytes()}
    if (model_dir / ORDERS_FILE).exists():
        files[ORDERS_FILE] = (model_dir / ORDERS_FILE).read_bytes()
    healthy = read_arrays(
        model_dir / FAMILIARITY_FILE, lambda **arrays: BandFamiliarity.from_arrays(arrays, HEALTHY)
    )

    def sample(count: int) -> list[_Crop]:
        places = zip(*random_places(stretches, spec.window, count, rng), strict=True)
        return [
            _Crop(
                stretches[i].samples[:, start : start + spec.window],
                stretches[i].origin.speed_rpm or math.nan,
            )
            for i, start in places
        ]

    known = sample(_CANDIDATE_ANSWERS)
    rows, probabilities = np.array([0, len(known) - 1]), np.empty((2, 0))
    notes: tuple[str, ...] = ()
    if not recipe.baseline:
        scaling, inputs = read_arrays(model_dir / SCALING_FILE, Scaling), Inputs(spec, spec.views)

        def features(crops: list[_Crop], disturbed: bool) -> Floats:
            found = []
            for first in range(0, len(crops), _BATCH_WINDOWS):
                waves, speeds_rpm = _stacked(crops[first : first + _BATCH_WINDOWS])
                if disturbed:
                    waves, speeds_rpm[-1] = disturb(waves, rng), math.nan  # a tachometer may fail
                found.append(scaling(inputs.of_windows(waves, speeds_rpm)))
            return np.concatenate(found, dtype=np.float32)

        with _converter(model_dir / ENSEMBLE_FILE) as convert:
            # The checks are other crops than those that set the int8 ranges.
            calibration, checks = (
                features(sample(count), True) for count in (_CALIBRATION_WINDOWS, CHECK_WINDOWS)
            )
            files[GRAPH_FILE], exact = convert(calibration, checks)
        files[SCALING_FILE] = (model_dir / SCALING_FILE).read_bytes()
        graph = Graph(files[GRAPH_FILE])
        notes = (_pass_gate(model_dir, recipe, exact, _probabilities(graph, checks)),)
        # Each class's clearest window, which no platform's rounding will turn.
        candidates = _probabilities(graph, features(known, False))
        rows = np.unique(candidates.argmax(axis=0))
        probabilities = candidates[rows]
    windows, speeds_rpm = _stacked([known[row] for row in rows])
    files[ANSWERS_FILE] = npz_bytes(
        windows=windows,
        speeds_rpm=speeds_rpm,
        distances=known_distance(spec, front_end, healthy, front_end.spectrum(windows)),
        probabilities=probabilities,
    )
    return Contents(recipe.manifest(spec.model_dump(mode="json")), files, notes)


def _stacked(crops: list[_Crop]) -> tuple[Floats, Floats]:
    windows, speeds_rpm = zip(*crops, strict=True)
    return centre(np.stack(windows)), np.array(speeds_rpm)


@contextmanager
def _converter(model_file: Path) -> Iterator[Callable[[Floats, Floats], tuple[bytes, Floats]]]:
    """It loads while the caller prepares the calibration and the checks.

    Given those, it returns the int8 graph and the float model's probabilities of the checks.
    """

    def convert(calibration: Floats, checks: Floats) -> tuple[bytes, Floats]:
        np.savez(features := io.BytesIO(), calibration=calibration, checks=checks)
        said, _ = process.communicate(features.getvalue())
        if process.returncode:
            last = said.decode(errors="replace").strip().rpartition("\n")[2]
            raise ValvewatchError(
                f"{model_file} could not be converted to int8 (exit {process.returncode}: {last}); "
                "if the file is damaged, train again"
            )
        with np.load(result_file) as result:
            return result["graph"].tobytes(), softmax(result["scores"])

    with tempfile.TemporaryDirectory() as folder:
        result_file = Path(folder, "result.npz")
        # -P keeps a folder named codegen or edge in the user's directory off the import path.
        program = [sys.executable, "-P", "-m", "codegen.ensemble.convert", model_file, result_file]
        with Popen(list(map(str, program)), stdin=PIPE, stdout=PIPE, stderr=STDOUT) as process:
            try:
                yield convert
            finally:
                process.kill()


def _probabilities(graph: Graph, features: Floats) -> Floats:
    return softmax(np.stack([graph(row).scores for row in features]))


def _pass_gate(model_dir: Path, recipe: Recipe, exact: Floats, quantized: Floats) -> str:
    share, strict = agreement(exact, quantized, recipe.classes.cost_matrix)
    found = f"int8 agrees with float on {share:.1%} of {len(exact):,} windows"
    if share < LEAST_AGREEMENT:
        raise ValvewatchError(
            f"{model_dir}: {found}, and {LEAST_AGREEMENT:.0%} is needed; "
            "train again without --quick, with more data or with another --seed"
        )
    return f"{found} ({strict:.1%} counting near-ties against it)"
