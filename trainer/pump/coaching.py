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
    replay: Experience  # what they learned from
    from_held_out: bool  # or else from the members' own training data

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
    varied: Experience,
    fitted: Experience,
    validation: Experience,
    classes: Classes,
    rng: np.random.Generator,
) -> Coaching:
    """Learn a policy, and judge each fold by one that learned without it.

    `validation` has the held-out windows as they were recorded, and `varied` crops and variants of
    them. Where those can rank nothing, the coach learns only who has `fitted` the training data.
    """
    folds, ranks = np.unique(validation.part).tolist(), _can_rank(validation)
    replay = varied if ranks else fitted.without_novelty()
    average = Coaching(SHARPENINGS[0], 0.0, coach.untrained(rng), {}, replay, ranks)

    def answers(coaching: Coaching) -> Floats:
        return coaching.probabilities(coach, validation)

    def costs(coaching: Coaching) -> Floats:
        return mistake_costs(answers(coaching), validation, classes.cost_matrix)

    def reward(coaching: Coaching) -> float:
        weights = coaching.weights(coach, replay)[:, None]
        return float(coach.rewards(replay, weights, coaching.sharpening).mean())

    def learned(by_condition: bool) -> Coaching:
        policy, *others = (
            coach.learn(own, average.sharpening, by_condition, rng)
            for own in (replay, *(replay.where(replay.part != fold) for fold in folds))
        )
        return replace(
            average, trust=1.0, policy=policy, by_fold=dict(zip(folds, others, strict=True))
        )

    def sharpened(coaching: Coaching) -> Coaching:
        each = (replace(coaching, sharpening=factor) for factor in SHARPENINGS)
        return min(each, key=lambda own: costs(own).mean()) if ranks else coaching

    def is_harmful(coaching: Coaching) -> bool:
        return ranks and gain(costs(average), costs(coaching), validation.recording).clear

    average = sharpened(average)
    if validation.novelty.shape[1] == 1:
        return average
    best = learned(by_condition=False)
    if ranks and improves(answers(freer := learned(True)), answers(best), validation, classes):
        best = freer
    least = reward(average) + _LEAST_GAIN
    trusted = (replace(best, trust=trust) for trust in _TRUSTS)
    helpful = [own for own in trusted if reward(own) > least and not is_harmful(own)]
    return sharpened(max(helpful, key=reward, default=replace(best, trust=0.0)))


def _can_rank(validation: Experience) -> bool:
    """Not if each recording is the only one of its state and speed: then all members fail on it.

    Without both healthy and faulty windows to answer for, one-sided answers would win.
    """
    labels, log_probs = validation.labels, validation.log_probs
    return (
        len(set(validation.part)) > 1
        and 0 < int(np.count_nonzero(labels)) < len(labels)
        and beats_chance(log_probs.mean(axis=1).argmax(axis=1), labels)
    )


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
