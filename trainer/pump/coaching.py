"""Trains candidate coaches, and decides on held-out data how far to trust the best."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from edge.basics.arrays import Floats, Indices
from edge.domain.decision import Classes, cheapest
from trainer.metrics import score
from trainer.pump.coach import Coach, Experience, Policy, combine
from trainer.significance import gain

# An average of members is too soft for a 10:1 decision. Fitted freely on a few hard groups, the
# factor collapses and the model alarms on everything; hence bounds, with the preferred value first.
SHARPENINGS = (4.0, 3.0, 5.0)
_TRUSTS = (1.0, 0.5)
_LEAST_GAIN = 0.005  # in reward; a policy that learned nothing may gain this by chance
_ABOVE_CHANCE = 0.15  # of the way from guessing to perfect


@dataclass(frozen=True)
class Coaching:
    sharpening: float
    trust: float  # the share of the actor's offsets that is used; 0 is the plain average
    policy: Policy  # learned from all folds
    by_fold: Mapping[int, Policy]  # each learned without that fold

    def weights(self, coach: Coach, held_out: Experience) -> Floats:
        """(n, members), each by the policy that has not seen its fold."""
        weights = np.empty(held_out.novelty.shape)
        for fold in np.unique(held_out.part).tolist():
            coach.adopt(self.by_fold.get(fold, self.policy))
            own = held_out.where(rows := held_out.part == fold)
            weights[rows] = coach.weigh(own.novelty, own.condition, own.log_probs, self.trust)
        return weights

    def probabilities(self, coach: Coach, held_out: Experience) -> Floats:
        return combine(held_out.log_probs, self.weights(coach, held_out), self.sharpening)


def train_coach(
    coach: Coach,
    replay: Experience,
    validation: Experience,
    classes: Classes,
    rng: np.random.Generator,
) -> Coaching:
    """Learn from `replay`, and judge each fold by a coach that learned without it.

    `validation` has the windows as they were recorded, and `replay` crops and variants of them.
    """
    folds = np.unique(validation.part).tolist()
    average = Coaching(SHARPENINGS[0], 0.0, coach.untrained(rng), {})
    # Without both healthy and faulty windows to answer for, one-sided answers would win.
    if len(folds) < 2 or not 0 < np.count_nonzero(validation.labels) < len(validation.labels):
        return average
    if not beats_chance(validation.log_probs.mean(axis=1).argmax(axis=1), validation.labels):
        return average

    def answers(coaching: Coaching) -> Floats:
        return coaching.probabilities(coach, validation)

    def costs(coaching: Coaching) -> Floats:
        return mistake_costs(answers(coaching), validation, classes.cost_matrix)

    def reward(coaching: Coaching) -> float:
        weights = coaching.weights(coach, replay)[:, None]
        return float(coach.rewards(replay, weights, coaching.sharpening).mean())

    def learned(by_condition: bool) -> Coaching:
        by_fold = {
            fold: coach.learn(replay.where(replay.part != fold), sharpening, by_condition, rng)
            for fold in folds
        }
        return Coaching(sharpening, 1.0, by_fold[folds[0]], by_fold)

    def sharpened(coaching: Coaching) -> Coaching:
        each = (replace(coaching, sharpening=factor) for factor in SHARPENINGS)
        return min(each, key=lambda own: costs(own).mean())

    average = sharpened(average)
    if validation.novelty.shape[1] == 1:
        return average
    sharpening = average.sharpening
    best, freer = learned(by_condition=False), learned(by_condition=True)
    if improves(answers(freer), answers(best), validation, classes):
        best = freer
    harmless = [
        coaching
        for coaching in (replace(best, trust=trust) for trust in _TRUSTS)
        if not gain(costs(average), costs(coaching), validation.recording).clear
    ]
    least = reward(average) + _LEAST_GAIN
    best = max(
        (c for c in harmless if reward(c) > least), key=reward, default=replace(best, trust=0.0)
    )
    policy = coach.learn(replay, sharpening, best.policy.by_condition, rng)
    return replace(sharpened(best), policy=policy)


def mistake_costs(
    probabilities: Floats, validation: Experience, costs: NDArray[np.float64]
) -> Floats:
    return costs[validation.labels, cheapest(probabilities, costs)]


def improves(
    probabilities: Floats, rival: Floats, validation: Experience, classes: Classes
) -> bool:
    """Clearly cheaper than `rival`, and not by merely alarming more."""
    costs = [mistake_costs(p, validation, classes.cost_matrix) for p in (probabilities, rival)]
    f1 = [
        score(validation.labels, p.argmax(axis=1), classes).macro_f1 for p in (probabilities, rival)
    ]
    cheaper = gain(costs[0], costs[1], validation.recording).clear
    return (
        cheaper and f1[0] >= f1[1] and beats_chance(probabilities.argmax(axis=1), validation.labels)
    )


def beats_chance(votes: Indices, labels: Indices) -> bool:
    """Whether mean recall is well above guessing. Below that, held-out data can rank nothing."""
    recalls = [(votes[labels == label] == label).mean() for label in np.unique(labels)]
    chance = 1 / len(recalls)
    return bool(np.mean(recalls) > chance + _ABOVE_CHANCE * (1 - chance))
