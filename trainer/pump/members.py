"""The members and their training, alone (rough) and under the coach (fine)."""

import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import call
from typing import Any, TypeVar

import numpy as np
from scipy.special import log_softmax

from codegen.ensemble.framework import tf
from edge.basics.arrays import Floats, Indices
from edge.ensemble.graph import FEATURE_LIMIT, Scaling
from edge.ensemble.inputs import Place
from trainer.pump.augment import Batch
from trainer.pump.designs import Design, build_net
from trainer.pump.examples import balanced_batches, join_views, split_views
from trainer.pump.learner import Learner, Weights, one_cycle, predictor

LEAST_LOG_PROBABILITY = -6.0  # no one member can veto a class, and int8 needs a bounded range
BATCH = 64
_SMOOTHING = 0.1
_WEIGHT_DECAY = 0.05
_FINE_STEPS, _FINE_RATE = 40, 0.15  # the rate is a share of the rough one
_PREDICTED_ROWS = 512
_THREADS = 3  # more would only wait for the interpreter

T = TypeVar("T")


class Member:
    """One net. Its methods take all the scaled features, (n, features), and pick its views."""

    def __init__(self, design: Design, layout: Mapping[str, Place], n_classes: int):
        self.design, self._layout, self._n_classes = design, layout, n_classes
        self.net = build_net(design, layout, n_classes)
        self.learner = Learner(self.net, self._loss, _WEIGHT_DECAY)
        self._predict = predictor(self.net)

    def fit(
        self,
        features: Floats,
        labels: Indices,
        scaling: Scaling,
        effort: float,
        rng: np.random.Generator,
    ) -> list[float]:
        """Rough training from new weights. Returns the loss of each step."""
        self.learner.start(self.learner.random_weights(rng))
        views, steps = (
            np.ascontiguousarray(self._views(features)),
            round(self.design.steps * effort),
        )
        alone = np.zeros((BATCH, self._n_classes)), np.zeros((BATCH, 1))
        return [
            self.learner.step(
                one_cycle(step, steps, self.design.rate),
                (*self._augmented(views[rows], labels[rows], scaling, rng), *alone),
            )
            for step, rows in enumerate(balanced_batches(labels, (steps, BATCH), rng))
        ]

    def fine_step(
        self, features: Floats, labels: Indices, others: Floats, weight: Floats, rate: float
    ) -> None:
        """One step on the ensemble's loss: `others` is the ensemble's score without this member."""
        batch = self._views(features), self._targets(labels), others, weight
        self.learner.step(rate * self.design.rate, batch)

    def log_probabilities(self, features: Floats) -> Floats:
        starts = range(0, len(features), _PREDICTED_ROWS)
        logits = [self._predict(self._views(features[i : i + _PREDICTED_ROWS])) for i in starts]
        found: Floats = np.maximum(log_softmax(np.concatenate(logits), -1), LEAST_LOG_PROBABILITY)
        return found

    def novelty(self, features: Floats) -> Floats:
        """(n,) how far its views are from its training data, in deviations."""
        return np.asarray(np.abs(self._views(features)).reshape(len(features), -1).mean(axis=1))

    def _views(self, features: Floats) -> Floats:
        views: Floats = join_views(split_views(features, self._layout), self.design.views)
        return views

    def _targets(self, labels: Indices) -> Floats:
        sure = np.eye(self._n_classes, dtype=np.float32)[labels]
        return sure * (1 - _SMOOTHING) + _SMOOTHING / self._n_classes

    def _augmented(
        self, views: Floats, labels: Indices, scaling: Scaling, rng: np.random.Generator
    ) -> Batch:
        gain = scaling.gain[self._layout[self.design.views[0]].columns.start]
        per_db, targets = float(gain) * math.log(10) / 10, self._targets(labels)
        for augment in self.design.augmentations:
            views, targets = augment(views, targets, per_db, rng)
        return views.clip(-FEATURE_LIMIT, FEATURE_LIMIT), targets

    def _loss(self, views: Any, targets: Any, others: Any, weight: Any) -> Any:
        """Its own cross-entropy plus the ensemble's, which is constant where `weight` is 0."""
        own = tf.nn.log_softmax(self.net(views, training=True))
        ensemble = tf.nn.log_softmax(others + weight * own)
        truth = tf.one_hot(tf.argmax(targets, axis=1), self._n_classes)
        in_ensemble = tf.sign(weight) * truth * ensemble
        return -tf.reduce_mean(tf.reduce_sum(targets * own + in_ensemble, axis=1))


class Ensemble:
    def __init__(self, members: Sequence[Member]):
        self.members = list(members)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(member.design.name for member in self.members)

    def fit(
        self,
        features: Floats,
        labels: Indices,
        scaling: Scaling,
        effort: float,
        rng: np.random.Generator,
    ) -> list[list[float]]:
        """Rough training of every member. Returns the losses of each."""
        each = zip(self.members, rng.spawn(len(self.members)), strict=True)
        return _side_by_side(
            [partial(member.fit, features, labels, scaling, effort, own) for member, own in each]
        )

    def log_probs(self, features: Floats) -> Floats:
        """(n, members, classes) log-probabilities."""
        return np.stack([member.log_probabilities(features) for member in self.members], axis=1)

    def novelty(self, features: Floats) -> Floats:
        return np.stack([member.novelty(features) for member in self.members], axis=1)

    def weights(self) -> list[Weights]:
        return [member.net.get_weights() for member in self.members]

    def restore(self, weights: Sequence[Weights]) -> None:
        for member, own in zip(self.members, weights, strict=True):
            member.learner.start(own)

    def fine_train(
        self,
        features: Floats,
        labels: Indices,
        update_coach: Callable[[Floats, Floats], Floats],
        rng: np.random.Generator,
    ) -> None:
        """The paper's step vii: on each batch the coach is updated, and then every member.

        `update_coach(features, log_probs)` updates the coach and returns its sharpened weights.
        """
        for step, rows in enumerate(balanced_batches(labels, (_FINE_STEPS, BATCH), rng)):
            batch = features[rows]
            log_probs = self.log_probs(batch)
            weights = update_coach(batch, log_probs)[..., None]
            shares = weights * log_probs
            rate = one_cycle(step, _FINE_STEPS, _FINE_RATE)
            others = shares.sum(axis=1, keepdims=True) - shares
            _side_by_side(
                [
                    partial(
                        member.fine_step, batch, labels[rows], others[:, i], weights[:, i], rate
                    )
                    for i, member in enumerate(self.members)
                ]
            )


def _side_by_side(jobs: Sequence[Callable[[], T]]) -> list[T]:
    """TensorFlow frees the interpreter during a step. The slowest come last, so they go first."""
    with ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(call, jobs[::-1]))[::-1]
