"""Runs the int8 ensemble in the TFLite interpreter."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from edge.basics.arrays import Floats
from edge.errors import ValvewatchError

FEATURE_LIMIT = 6.0  # deviations; the same in training, so that int8 saturates where float does
_LEVELS = np.r_[0:128, -128:0]  # in this order, an int8 is its own index
_FIRST_LOAD = threading.Lock()


@dataclass(frozen=True)
class Scaling:
    """Standardizes features by their training statistics."""

    mean: Floats
    gain: Floats

    def __call__(self, features: Floats) -> Floats:
        scaled = features - self.mean
        scaled *= self.gain
        return scaled.clip(-FEATURE_LIMIT, FEATURE_LIMIT, out=scaled)


class Outputs(NamedTuple):
    scores: Floats  # (..., classes) the weighted, sharpened sum of log-probabilities
    members: Floats  # (..., members, classes) log-probabilities
    weights: Floats  # (..., members, 1)


def softmax(scores: Floats) -> Floats:
    odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
    shares: Floats = odds / odds.sum(axis=-1, keepdims=True)
    return shares


@contextmanager
def _first_load_muted() -> Iterator[None]:
    """The interpreter announces XNNPACK on stderr once a process, and has no switch for that."""
    if not _FIRST_LOAD.acquire(blocking=False):
        yield
        return
    stderr, nowhere = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 2)
    try:
        yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
        os.close(nowhere)


class Graph:
    """One window at a time. An instance belongs to one thread."""

    def __init__(self, flatbuffer: bytes):
        runtime = "ai_edge_litert" if find_spec("ai_edge_litert") else "tflite_runtime"
        if not find_spec(runtime):
            raise ValvewatchError(
                "a pump classifier needs ai-edge-litert, or on 32-bit ARM tflite-runtime under "
                "Python 3.11; install it, or use a pump baseline"
            )
        tflite = import_module(f"{runtime}.interpreter")
        try:
            self._interpreter = tflite.Interpreter(model_content=flatbuffer, num_threads=1)
            with _first_load_muted():
                self._interpreter.allocate_tensors()
        except (ValueError, RuntimeError) as error:
            raise ValvewatchError(f"{runtime} cannot load the bundle's graph: {error}") from error
        (self._input,) = map(self._port, self._interpreter.get_input_details())
        # The converter reorders outputs, but their shapes tell them apart.
        details = self._interpreter.get_output_details()
        details.sort(key=lambda detail: (len(detail["shape"]), -detail["shape"][-1]))
        self._outputs = [
            (tensor, (_LEVELS - zero) * step) for tensor, step, zero in map(self._port, details)
        ]

    def __call__(self, scaled: Floats) -> Outputs:
        tensor, step, zero = self._input
        levels = scaled * (1 / step)
        levels += zero
        tensor()[0] = np.rint(levels, out=levels).clip(-128, 127, out=levels)
        self._interpreter.invoke()
        return Outputs(*[values[tensor()[0]] for tensor, values in self._outputs])

    def _port(self, detail: dict[str, Any]) -> tuple[Any, float, float]:
        step, zero = map(float, detail["quantization"])
        return self._interpreter.tensor(detail["index"]), step, zero
