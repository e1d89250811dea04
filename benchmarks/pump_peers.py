"""What the pump model is measured against.

Needs `pip install --no-deps aeon deprecated tf-keras`: aeon for MiniRocket, and legacy Keras
because only it converts an LSTM to TFLite's fused operator, the fastest form of the paper's net.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from edge.basics.arrays import Floats, Indices

WINDOW, CHANNELS, CLASSES = 2380, 4, 4


def paper_graphs() -> dict[str, bytes]:
    """Table A1's nets on a raw (1, 2380, 4) float32 window. They are untrained: for timing only."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [sys.executable, "-m", __spec__.name, folder], check=True, capture_output=True
        )
        return {path.stem: path.read_bytes() for path in sorted(Path(folder).iterdir())}


def feature_forest(train: Floats, labels: Indices, test: Floats) -> Indices:
    """Log RMS, kurtosis, skew, crest factor and a 65-bin Welch spectrum, into a random forest."""
    from scipy import signal, stats
    from sklearn.ensemble import RandomForestClassifier

    def features(x: Floats) -> Floats:
        rms = x.std(axis=-1)
        moments = [np.log(rms), stats.kurtosis(x, -1), stats.skew(x, -1), abs(x).max(-1) / rms]
        return np.hstack([*moments, np.log(signal.welch(x, nperseg=128)[1]).reshape(len(x), -1)])

    forest = RandomForestClassifier(random_state=0).fit(features(train), labels)
    return np.asarray(forest.predict(features(test)))


def minirocket(train: Floats, labels: Indices, test: Floats) -> Indices:
    from aeon.classification.convolution_based import MiniRocketClassifier

    scale = train.std()  # aeon refuses series of very small variance
    model = MiniRocketClassifier(random_state=0).fit(train / scale, labels)
    return np.asarray(model.predict(test / scale))


def _write_paper_graphs(folder: Path) -> None:
    import tensorflow as tf
    import tf_keras as keras

    layers = keras.layers
    bodies: dict[str, list[Any]] = {
        "MLP": [layers.Flatten(), *(layers.Dense(n, activation="relu") for n in (64, 32, 8))],
        "CNN": [
            layers.Conv1D(42, 16, strides=4, activation="relu"),
            layers.MaxPool1D(4),
            layers.Conv1D(82, 3, activation="relu"),
            layers.GlobalAveragePooling1D(),
        ],
        "LSTM": [layers.LSTM(21, return_sequences=True), layers.LSTM(14)],
    }
    windows = np.random.default_rng(0).random((8, 1, WINDOW, CHANNELS), np.float32)
    for name, body in bodies.items():
        start = keras.Input((WINDOW, CHANNELS), batch_size=1)
        model = keras.Sequential([start, *body, layers.Dense(CLASSES, activation="softmax")])
        traced = tf.function(model).get_concrete_function(tf.TensorSpec(windows.shape[1:]))
        converter = tf.lite.TFLiteConverter.from_concrete_functions([traced], model)
        if name != "LSTM":
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.representative_dataset = lambda: ([window] for window in windows)
        (folder / f"{name}.tflite").write_bytes(converter.convert())


if __name__ == "__main__":
    _write_paper_graphs(Path(sys.argv[1]))
