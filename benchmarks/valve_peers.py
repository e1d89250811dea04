"""One forest in the hands of other compilers and runtimes, each called through cffi or its API."""

import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import emlearn
import m2cgen
import numpy as np
import onnxruntime
from cffi import FFI
from skl2onnx import to_onnx
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.tree import ExtraTreeClassifier
from sklearn.tree._tree import NODE_DTYPE, Tree

from trainer.valve.forest import CSERFClassifier


class Predictor(NamedTuple):
    """Both give a score for each class."""

    batch: Callable[[np.ndarray], np.ndarray]
    row: Callable[[bytes], list[float]]  # packed float32


_ROW = "void row(const float *values, float *out) { batch(1, values, out); }\n"

_M2CGEN_BATCH = """
void batch(size_t n, const float *rows, float *out) {
    for (size_t r = 0; r < n; r++) {
        double input[FEATURES], output[CLASSES];
        for (int f = 0; f < FEATURES; f++) input[f] = rows[r * FEATURES + f];
        score(input, output);
        for (int c = 0; c < CLASSES; c++) out[r * CLASSES + c] = output[c];
    }
}
"""
_EMLEARN_BATCH = """
void batch(size_t n, const float *rows, float *out) {
    for (size_t r = 0; r < n; r++) {
        for (int c = 0; c < CLASSES; c++) out[r * CLASSES + c] = 0;
        out[r * CLASSES + model_predict(rows + r * FEATURES, FEATURES)] = 1;
    }
}
"""


def as_scikit_learn(forest: CSERFClassifier) -> ExtraTreesClassifier:
    """The same trees, in the form that the peers convert."""
    trees, n_classes = forest.trees_, len(forest.classes_)
    fitted = {
        "n_features_in_": forest.n_features_in_,
        "n_outputs_": 1,
        "classes_": np.arange(n_classes),
        "n_classes_": n_classes,
    }
    twin = ExtraTreesClassifier(len(trees.roots))
    vars(twin).update(fitted, estimators_=[])
    for start, end in zip(trees.roots, [*trees.roots[1:], len(trees.skip)], strict=True):
        nodes, skip = np.zeros(end - start, NODE_DTYPE), trees.skip[start:end]
        nodes["left_child"] = np.where(skip, np.arange(len(skip)) + skip, -1)
        nodes["right_child"] = np.where(skip, nodes["left_child"] + 1, -1)
        nodes["feature"] = np.where(skip, trees.feature[start:end], -2)
        nodes["threshold"] = trees.threshold[start:end]
        counts = forest.node_counts_[start:end]
        nodes["n_node_samples"] = nodes["weighted_n_node_samples"] = counts.sum(axis=1)
        values = (counts / counts.sum(axis=1, keepdims=True))[:, None, :].copy()
        nodes["impurity"] = 1 - (values**2).sum(axis=(1, 2))
        tree = Tree(forest.n_features_in_, np.array([n_classes]), 1)
        tree.__setstate__(
            {"max_depth": 60, "node_count": len(skip), "nodes": nodes, "values": values}
        )
        twin.estimators_.append(ExtraTreeClassifier())
        vars(twin.estimators_[-1]).update(fitted, tree_=tree)
    return twin


def stock_m2cgen(twin: ExtraTreesClassifier, folder: Path) -> Predictor:
    return _compiled(m2cgen.export_to_c(twin) + _M2CGEN_BATCH, twin, folder / "m2cgen.c")


def emlearn_inline(twin: ExtraTreesClassifier, folder: Path) -> Predictor:
    """Its quickest form: hard votes, and only the winning class."""
    source = emlearn.convert(twin, method="inline", dtype="float").save(
        "model", include_proba=False
    )
    return _compiled(source + _EMLEARN_BATCH, twin, folder / "emlearn.c")


def onnx_runtime(twin: ExtraTreesClassifier, _: Path) -> Predictor:
    example = np.zeros((1, twin.n_features_in_), np.float32)
    graph = to_onnx(
        twin, example, options={"zipmap": False}, target_opset={"": 17, "ai.onnx.ml": 3}
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)

    def batch(rows: np.ndarray) -> np.ndarray:
        return session.run(["probabilities"], {"X": rows})[0]

    return Predictor(batch, lambda row: batch(np.frombuffer(row, np.float32)[None])[0])


def _compiled(source: str, twin: ExtraTreesClassifier, path: Path) -> Predictor:
    """With gcc, since zig's clang takes minutes over m2cgen's one long function."""
    path.write_text(f"#include <stddef.h>\n#include <stdint.h>\n{source}{_ROW}")
    n_classes, library = twin.n_classes_, path.with_suffix(".so")
    flags = [
        f"-DFEATURES={twin.n_features_in_}",
        f"-DCLASSES={n_classes}",
        "-I",
        emlearn.includedir,
    ]
    compiler = ["gcc", "-O2", "-shared", "-s", "-fPIC", "-w"]
    subprocess.run([*compiler, *flags, "-Wl,-Bsymbolic", path, "-o", library], check=True)
    ffi = FFI()
    ffi.cdef("void batch(size_t, const void *, float *); void row(const void *, float *);")
    loaded, floats = ffi.dlopen(str(library)), ffi.typeof("float[]")

    def predict(rows: np.ndarray) -> np.ndarray:
        out = np.empty((len(rows), n_classes), np.float32)
        loaded.batch(len(rows), rows.tobytes(), ffi.from_buffer(floats, out))
        return out

    new_scores, score_row = partial(ffi.new, ffi.typeof(f"float[{n_classes}]")), loaded.row

    def predict_row(row: bytes) -> list[float]:
        out = new_scores()
        score_row(row, out)
        return list(out)

    return Predictor(predict, predict_row)
