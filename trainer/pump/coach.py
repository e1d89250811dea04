"""The coach: a policy that weights the members for each window, learned by policy gradient.

State (Eq. 12): how far each member's views are from its training data, the window's coarse
spectrum, and the members' probabilities.
Action (Eq. 13): the weights, softmax(the actor's offsets + Gaussian exploration).
Reward (Eq. 14): the log-probability of the true class, less the station's cost of the decision.

An action does not change the next window, so an episode is one step, and several actions can be
tried in one state: each is judged against their mean reward. No gradient passes through the
decision. The actor knows only what it was paid.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from codegen.ensemble.framework import keras, tf
from edge.basics.arrays import Floats, Indices
from edge.domain.decision import cheapest
from edge.ensemble.graph import softmax
from trainer.pump.examples import balanced_batches
from trainer.pump.learner import Learner, Weights, one_cycle, predictor

_STEPS = 150
_MOST_OFFSET = 3.0
_EXPLORATION = 0.8  # the deviation of the policy, in log-weight
_KL_WEIGHT = 0.02  # the price of straying from equal weights, which few recordings can support
_STATES, _TRIALS = 96, 4  # a batch, and the pairs of opposite actions tried in each state
_HIDDEN = 32
_RATE, _FINE_PACE = 0.012, 0.1
_USUAL_NOVELTY = 0.8  # the mean size of a standard normal value


@dataclass(frozen=True)
class Experience:
    """What members said of some windows."""

    novelty: Floats  # (n, members) the mean size of its scaled views, in deviations
    condition: Floats  # (n, values)
    log_probs: Floats  # (n, members, classes) log-probabilities
    labels: Indices
    recording: Indices
    part: Indices

    def where(self, chosen: NDArray[np.bool_] | Indices) -> Self:
        return type(self)(*(column[chosen] for column in vars(self).values()))

    def without_novelty(self) -> Self:
        """From this a policy learns one weight for each member, whatever the window."""
        return replace(self, novelty=np.full_like(self.novelty, _USUAL_NOVELTY))

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


@dataclass(frozen=True)
class Policy:
    weights: Weights
    # Whether it reads the spectrum and the probabilities. With few recordings it would only learn
    # to recognize each.
    by_condition: bool = False
    rewards: tuple[float, ...] = ()  # the mean of each step of its training


def combine(log_probs: Floats, weights: Floats, sharpening: float) -> Floats:
    """Eq. 7: (..., members, classes) and (..., members) -> (..., classes) probabilities."""
    return softmax(sharpening * (weights[..., None, :] @ log_probs)[..., 0, :])


def _state(novelty: Any, condition: Any, log_probs: Any, ops: Any = np) -> tuple[Any, Any]:
    shares = ops.reshape(ops.exp(log_probs), (-1, log_probs.shape[1] * log_probs.shape[2]))
    beyond = (novelty - _USUAL_NOVELTY) * (2 / _USUAL_NOVELTY)  # 2 at twice as far as in training
    return beyond, ops.concatenate([condition, shares], axis=1)


class Coach:
    def __init__(self, conditions: int, members: int, costs: NDArray[np.float64]):
        self.costs, self._by_condition, layers = costs, False, keras.layers
        novelty, rest = keras.Input((members,)), keras.Input((conditions + members * len(costs),))
        # One slope serves all members, so that what one's mistakes teach holds for the others.
        slope = layers.Dense(1, use_bias=False, kernel_initializer="zeros")
        shared = layers.Flatten()(slope(layers.Reshape((members, 1))(novelty)))
        slopes = layers.DepthwiseConv1D(1, depthwise_initializer="zeros")
        own = layers.Flatten()(slopes(layers.Reshape((1, members))(novelty)))
        hidden = layers.Dense(_HIDDEN, activation="relu", use_bias=False)(rest)
        free = layers.Dense(members, use_bias=False, kernel_initializer="zeros")(hidden)
        # It starts with equal weights, and tanh bounds how far it can ever go.
        offsets = [keras.ops.tanh(own + more) * _MOST_OFFSET for more in (shared, shared + free)]
        self._by_novelty = keras.Model(novelty, offsets[0], name="coach")
        self._actor = keras.Model([novelty, rest], offsets[1], name="coach")
        state = keras.Input((members + rest.shape[1],))
        self._flat = keras.Model(state, self._actor(keras.ops.split(state, [members], axis=1)))
        self._learner = Learner(self._flat, self._loss)
        self._offsets = predictor(self._flat)

    def layers(self, novelty: Any, condition: Any, log_probs: Any) -> Any:
        """The adopted policy's offsets in a graph, without the part that it does not use."""
        beyond, rest = _state(novelty, condition, log_probs, keras.ops)
        return self._actor([beyond, rest]) if self._by_condition else self._by_novelty(beyond)

    def untrained(self, rng: np.random.Generator) -> Policy:
        return Policy(self._learner.random_weights(rng))

    def adopt(self, policy: Policy) -> None:
        self._learner.start(policy.weights)
        self._by_condition = policy.by_condition

    def updated(self, policy: Policy) -> Policy:
        """The adopted `policy`, with what it has learned since."""
        return replace(policy, weights=self._flat.get_weights())

    def learn(
        self,
        experience: Experience,
        sharpening: float,
        by_condition: bool,
        rng: np.random.Generator,
    ) -> Policy:
        self.adopt(replace(self.untrained(rng), by_condition=by_condition))
        rewards = [
            self._update(experience.where(rows), sharpening, rng, one_cycle(i, _STEPS, 1))
            for i, rows in enumerate(balanced_batches(experience.labels, (_STEPS, _STATES), rng))
        ]
        return Policy(self._flat.get_weights(), by_condition, tuple(rewards))

    def fine_step(self, replay: Experience, sharpening: float, rng: np.random.Generator) -> None:
        """One gentle step on a new batch of `replay`."""
        (rows,) = balanced_batches(replay.labels, (1, _STATES), rng)
        self._update(replay.where(rows), sharpening, rng, _FINE_PACE)

    def weigh(self, novelty: Floats, condition: Floats, log_probs: Floats, trust: float) -> Floats:
        """(n, members), without exploration. With no `trust` they are equal."""
        return softmax(trust * self._offsets(self._states(novelty, condition, log_probs)))

    def rewards(self, seen: Experience, weights: Floats, sharpening: float) -> Floats:
        """(n, actions) of (n, actions, members).

        The cost alone is the same for most actions, and so teaches nothing while the members agree.
        The logarithm punishes a sure mistake, which keeps the weights from settling on one member.
        """
        scores, labels = weights @ seen.log_probs, seen.labels[:, None]
        cost = self.costs[labels, cheapest(softmax(sharpening * scores), self.costs)]
        true = np.take_along_axis(softmax(scores), labels[..., None], axis=-1)[..., 0]
        return np.asarray(np.log(true) - cost / self.costs.max())

    def _states(self, novelty: Floats, condition: Floats, log_probs: Floats) -> Floats:
        beyond, rest = _state(novelty, condition, log_probs)
        return np.concatenate([beyond, rest * self._by_condition], axis=1)

    def _update(
        self, batch: Experience, sharpening: float, rng: np.random.Generator, pace: float
    ) -> float:
        """Try actions in each state, and update on what they earn. Returns the mean reward."""
        states = self._states(batch.novelty, batch.condition, batch.log_probs)
        offsets = self._offsets(states)[:, None]
        noise = rng.normal(0, _EXPLORATION, (len(states), _TRIALS, offsets.shape[-1]))
        tried = offsets + np.concatenate([noise, -noise], axis=1)
        rewards = self.rewards(batch, softmax(tried), sharpening)
        advantages = rewards - rewards.mean(axis=1, keepdims=True)
        self._learner.step(pace * _RATE, (states, tried, advantages))
        return float(rewards.mean())

    def _loss(self, states: Any, tried: Any, advantages: Any) -> Any:
        offsets, variance = self._flat(states), 2 * _EXPLORATION**2
        log_chance = -tf.reduce_sum((tried - offsets[:, None]) ** 2, axis=-1) / variance
        from_equal = tf.reduce_mean(tf.reduce_sum(offsets**2, axis=-1)) / variance
        return _KL_WEIGHT * from_equal - tf.reduce_mean(advantages * log_chance)
