"""A Keras model with a traced training step, reused over folds because tracing is the slow part."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from codegen.ensemble.framework import keras, tf
from edge.basics.arrays import Floats

Weights = list[Floats]


class Learner:
    """AdamW on `loss(*batch)`."""

    def __init__(self, model: keras.Model, loss: Callable[..., Any], weight_decay: float = 0.0):
        self._model, self._loss, variables = model, loss, model.trainable_variables
        self._optimizer = keras.optimizers.AdamW(weight_decay=weight_decay, beta_2=0.99)
        self._optimizer.exclude_from_weight_decay([bias for bias in variables if bias.ndim < 2])
        self._optimizer.build(variables)
        self._fresh: Weights = model.get_weights()
        self._traced: Any = None

    def start(self, weights: Weights) -> None:
        """Take these weights, and forget the optimizer's history."""
        self._model.set_weights(weights)
        self._optimizer.set_weights([np.zeros(v.shape, v.dtype) for v in self._optimizer.variables])

    def random_weights(self, rng: np.random.Generator) -> Weights:
        """Kernels drawn anew at the scale that Keras chose; biases as Keras set them."""
        return [
            rng.normal(0, w.std(), w.shape).astype(np.float32) if w.ndim > 1 else w
            for w in self._fresh
        ]

    def step(self, rate: float, batch: Sequence[Floats]) -> float:
        """One update. Every batch must have the shapes of the first."""
        tensors = [tf.constant(np.asarray(part, np.float32)) for part in (rate, *batch)]
        if self._traced is None:
            function = tf.function(self._update, autograph=False)
            self._traced = function.get_concrete_function(*tensors)
        # On the caller's own thread, so that several nets can train side by side.
        with tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR"):
            return float(self._traced(*tensors))

    def _update(self, rate: Any, *batch: Any) -> Any:
        with tf.GradientTape() as tape:
            loss = self._loss(*batch)
        self._optimizer.learning_rate.assign(rate)
        self._optimizer.apply(tape.gradient(loss, self._model.trainable_variables))
        return loss


def predictor(model: keras.Model) -> Callable[[Floats], Any]:
    """`model` traced once for any batch size. It returns numpy arrays."""
    spec = tf.TensorSpec((None, *model.input_shape[1:]), tf.float32)
    traced = tf.function(lambda x: model(x, training=False), autograph=False)
    concrete = traced.get_concrete_function(spec)
    return lambda x: keras.tree.map_structure(np.asarray, concrete(tf.constant(x, tf.float32)))


def one_cycle(step: int, steps: int, peak: float) -> float:
    """A rate that rises over the first fifth of training, then falls as a cosine."""
    done = (step + 0.5) / steps
    return peak * min(done / 0.2, 0.5 + 0.5 * math.cos(math.pi * max(done - 0.2, 0) / 0.8))
