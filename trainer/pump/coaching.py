"""Trains candidate coaches, and decides on held-out data how far to trust the best."""

from collections.abc import Mapping, Sequence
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
KL_WEIGHTS = (0.02, 0.004)
_TRUSTS = (0.5, 1.0)
STEPS = 150
_ABOVE_CHANCE = 0.15  # of the way from guessing to perfect


@dataclass(frozen=True)
class Coaching:
    sharpening: float
    trust: float  # the share of the actor's offsets that is used; 0 keeps the prior
    policy: Policy  # learned from all folds
    by_fold: Mapping[int, Policy]  # each learned without that fold
    weights: Floats  # (n, members) of the validation windows, each by its fold's policy
    explored: Floats  # the same for the best learned policy in full, trusted or not

    def probabilities(self, validation: Experience) -> Floats:
        return combine(validation.log_probs, self.weights, self.sharpening)


def train_coach(
    coach: Coach,
    replay: Experience,
    validation: Experience,
    classes: Classes,
    rng: np.random.Generator,
    kl_weights: Sequence[float] = KL_WEIGHTS,
) -> Coaching:
    """Learn from `replay`, and choose on `validation` with each fold left out of its own coach."""
    costs, folds = classes.cost_matrix, np.unique(validation.part).tolist()
    prior, blank = (
        coach.weigh(validation.condition, validation.log_probs, 0.0),
        coach.untrained(rng),
    )
    best = Coaching(SHARPENINGS[0], 0.0, blank, dict.fromkeys(folds, blank), prior, prior)
    # Without both healthy and faulty windows to answer for, one-sided answers would win.
    if len(folds) < 2 or not 0 < np.count_nonzero(validation.labels) < len(validation.labels):
        return best
    if not beats_chance(best.probabilities(validation).argmax(axis=1), validation.labels):
        return best

    def cost(coaching: Coaching) -> float:
        return float(mistake_costs(coaching.probabilities(validation), validation, costs).mean())

    unlearned = min((replace(best, sharpening=factor) for factor in SHARPENINGS), key=cost)
    if prior.shape[1] == 1:
        return unlearned
    sharpening, candidates = unlearned.sharpening, []
    for kl_weight in kl_weights:
        by_fold, weights = {}, np.empty((len(_TRUSTS), *prior.shape))
        for fold in folds:
            others, rows = replay.where(replay.part != fold), validation.part == fold
            by_fold[fold] = coach.learn(others, sharpening, kl_weight, STEPS, rng)
            for i, trust in enumerate(_TRUSTS):
                weights[i, rows] = coach.weigh(
                    validation.condition[rows], validation.log_probs[rows], trust
                )
        candidates += [
            Coaching(sharpening, trust, by_fold[folds[0]], by_fold, own, weights[-1])
            for trust, own in zip(_TRUSTS, weights, strict=True)
        ]
    rival = unlearned.probabilities(validation)
    proven = [
        c for c in candidates if improves(c.probabilities(validation), rival, validation, classes)
    ]
    best = min(proven or candidates, key=cost)
    best = replace(best, policy=coach.learn(replay, sharpening, best.policy.kl_weight, STEPS, rng))
    return best if proven else replace(best, trust=0.0, weights=prior)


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
