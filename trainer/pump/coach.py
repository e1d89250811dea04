"""The coach: an actor-critic that weights the members for each window.

State (Eq. 12): the window's coarse spectrum and the members' probabilities.
Action (Eq. 13): the weights, softmax(log prior + the actor's offsets + Gaussian exploration).
Reward (Eq. 14): minus the station's cost of the decision that those weights lead to.

An action does not change the next window, so an episode is one step and the critic's target is the
reward itself. No gradient passes through the decision: the actor knows only what it was paid.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from codegen.ensemble.framework import keras, tf
from edge.basics.arrays import Floats, Indices
from edge.domain.decision import cheapest
from edge.ensemble.graph import softmax
from trainer.pump.examples import balanced_batches
from trainer.pump.learner import Learner, Weights, one_cycle, predictor

MOST_OFFSET = 3.0
_EXPLORATION = 0.8  # the deviation of the policy, in log-weight
_STATES, _TRIALS = 96, 8  # a batch, and the actions tried in each state
_HIDDEN = 32
_RATE = 0.01


@dataclass(frozen=True)
class Experience:
    """What members said of windows that they had not trained on."""

    condition: Floats  # (n, values)
    log_probs: Floats  # (n, members, classes) log-probabilities
    labels: Indices
    recording: Indices
    part: Indices

    def where(self, chosen: NDArray[np.bool_] | Indices) -> Self:
        return type(self)(*(column[chosen] for column in vars(self).values()))

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


@dataclass(frozen=True)
class Policy:
    weights: Weights  # of the actor and the critic
    kl_weight: float  # the price of the KL divergence from the prior
    rewards: tuple[float, ...] = ()  # the mean of each step of its training


def state_of(condition: Any, log_probs: Any, ops: Any = np) -> Any:
    shares = ops.reshape(ops.exp(log_probs), (-1, log_probs.shape[1] * log_probs.shape[2]))
    return ops.concatenate([condition, shares], axis=1)


def combine(log_probs: Floats, weights: Floats, sharpening: float) -> Floats:
    """Eq. 7: (..., members, classes) and (..., members) -> (..., classes) probabilities."""
    return softmax(sharpening * (weights[..., None, :] @ log_probs)[..., 0, :])


class Coach:
    def __init__(self, conditions: int, prior: Floats, costs: NDArray[np.float64]):
        self.costs, self.log_prior, members = costs, np.log(prior / prior.sum()), len(prior)
        layers, state = keras.layers, keras.Input((conditions + members * len(costs),))
        hidden = layers.Dense(_HIDDEN, activation="relu")(state)
        # It starts as the prior, and tanh bounds how far it can ever go.
        offsets = layers.Dense(members, activation="tanh", kernel_initializer="zeros")(hidden)
        value = layers.Dense(1)(layers.Dense(_HIDDEN, activation="relu")(state))
        self.actor = keras.Model(state, offsets * MOST_OFFSET, name="coach")
        self._both = keras.Model(state, [self.actor(state), value])
        self._learner = Learner(self._both, self._loss)
        self._offsets = predictor(self.actor)

    def untrained(self, rng: np.random.Generator) -> Policy:
        return Policy(self._learner.random_weights(rng), kl_weight=0.0)

    def adopt(self, policy: Policy) -> None:
        self._learner.start(policy.weights)

    def learn(
        self,
        experience: Experience,
        sharpening: float,
        kl_weight: float,
        steps: int,
        rng: np.random.Generator,
    ) -> Policy:
        self.adopt(self.untrained(rng))
        rewards = [
            self.update(experience.where(rows), sharpening, kl_weight, rng, one_cycle(i, steps, 1))
            for i, rows in enumerate(balanced_batches(experience.labels, (steps, _STATES), rng))
        ]
        return Policy(self._both.get_weights(), kl_weight, tuple(rewards))

    def fine_step(
        self, experience: Experience, sharpening: float, kl_weight: float, rng: np.random.Generator
    ) -> None:
        """One gentle step on a new batch of `experience`."""
        (rows,) = balanced_batches(experience.labels, (1, _STATES), rng)
        self.update(experience.where(rows), sharpening, kl_weight, rng, pace=0.1)

    def update(
        self,
        batch: Experience,
        sharpening: float,
        kl_weight: float,
        rng: np.random.Generator,
        pace: float,
    ) -> float:
        """Try actions in each state, and update on what they earn. Returns the mean reward."""
        states = state_of(batch.condition, batch.log_probs)
        offsets = self._offsets(states)[:, None]
        tried = offsets + rng.normal(0, _EXPLORATION, (len(states), _TRIALS, offsets.shape[-1]))
        weights = softmax(self.log_prior + tried)
        decided = cheapest(combine(batch.log_probs[:, None], weights, sharpening), self.costs)
        rewards = -self.costs[batch.labels[:, None], decided]
        # In units of the cheapest mistake, so that the KL weight means the same at any costs.
        earned = rewards / self.costs[self.costs > 0].min()
        self._learner.step(pace * _RATE, (states, tried, earned, np.array(kl_weight)))
        return float(rewards.mean())

    def weigh(self, condition: Floats, log_probs: Floats, trust: float) -> Floats:
        """(n, members), without exploration. With no `trust` these are the prior's."""
        return softmax(self.log_prior + trust * self._offsets(state_of(condition, log_probs)))

    def _loss(self, states: Any, tried: Any, rewards: Any, kl_weight: Any) -> Any:
        offsets, value = self._both(states)
        variance = 2 * _EXPLORATION**2
        log_chance = -tf.reduce_sum((tried - offsets[:, None]) ** 2, axis=-1) / variance
        advantage = rewards - value
        actor = -tf.reduce_mean(tf.stop_gradient(advantage) * log_chance)
        from_prior = tf.reduce_mean(tf.reduce_sum(offsets**2, axis=-1)) / variance
        return actor + kl_weight * from_prior + tf.reduce_mean(advantage**2)
