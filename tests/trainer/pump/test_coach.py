import numpy as np
import pytest

from edge.domain.decision import Classes, default_costs
from trainer.pump.coach import Coach, Experience
from trainer.pump.coaching import train_coach

CLASSES = Classes(names=("normal", "fault"), costs=default_costs(2).tolist())


def experience(reliable, seed=0, n=1600):
    """Two members of equal confidence. `reliable` says who is right; the rest guess."""
    rng = np.random.default_rng(seed)
    condition, labels = rng.choice([-1.0, 1.0], (n, 1)), rng.integers(2, size=n)
    novelty = np.where(rng.permuted(np.tile([True, False], (n, 1)), axis=1), 0.8, 1.6)
    right = reliable(novelty, condition, rng)
    votes = np.where(right, labels[:, None], rng.integers(2, size=(n, 2)))
    log_probs = np.log(np.eye(2)[votes] * 0.8 + 0.1)
    rows = np.arange(n)
    return Experience(novelty, condition, log_probs, labels, rows // 40, rows // 800)


def by_novelty(novelty, *_):
    return novelty < 1


def by_condition(_, condition, __):
    return condition * [1, -1] > 0


def by_chance(_, condition, rng):
    return rng.random((len(condition), 2)) < 0.6


def always(novelty, *_):
    return novelty > 0


@pytest.fixture(scope="module")
def coach():
    return Coach(conditions=1, members=2, costs=CLASSES.cost_matrix)


def weights(coach, seen, trust=1):
    return coach.weigh(seen.novelty, seen.condition, seen.log_probs, trust)


def accuracy(found, weights):
    return np.mean((weights[:, None] @ found.log_probs)[:, 0].argmax(axis=1) == found.labels)


@pytest.mark.parametrize("reliable", [by_novelty, by_condition])
def test_it_learns_whom_to_believe_when(coach, reliable):
    seen, unseen = experience(reliable), experience(reliable, seed=1)
    coaching = train_coach(coach, seen, seen, seen, CLASSES, np.random.default_rng(0))
    coach.adopt(coaching.policy)
    assert accuracy(unseen, weights(coach, unseen, 0)) < 0.8
    assert accuracy(unseen, weights(coach, unseen, coaching.trust)) > 0.98
    assert np.mean(coaching.policy.rewards[-20:]) > np.mean(coaching.policy.rewards[:3]) + 0.1
    assert coaching.policy.by_condition == (reliable is by_condition)


def test_it_learns_from_variants_what_faultless_held_out_windows_cannot_show(coach):
    varied, recorded = experience(by_novelty), experience(always)
    assert (
        train_coach(coach, varied, varied, recorded, CLASSES, np.random.default_rng(0)).trust == 1
    )


def test_it_is_not_trusted_where_variants_teach_the_opposite_of_the_recordings(coach):
    varied, recorded = experience(by_novelty), experience(lambda novelty, *_: novelty > 1)
    assert (
        train_coach(coach, varied, varied, recorded, CLASSES, np.random.default_rng(0)).trust == 0
    )


def test_it_keeps_the_plain_average_where_there_is_nothing_to_learn(coach):
    seen = experience(by_chance)
    assert train_coach(coach, seen, seen, seen, CLASSES, np.random.default_rng(0)).trust == 0


def test_where_members_fail_on_held_out_data_it_learns_only_who_fits_the_training_data(coach):
    held_out = experience(lambda novelty, *_: np.broadcast_to([True, False], novelty.shape))
    wrong = Experience(**{**vars(held_out), "labels": 1 - held_out.labels})
    coaching = train_coach(coach, wrong, held_out, wrong, CLASSES, np.random.default_rng(0))
    assert (coaching.trust, coaching.sharpening, coaching.from_held_out) == (1, 4, False)
    coach.adopt(coaching.policy)
    first = weights(coach, experience(by_novelty))[:, 0]
    assert first.min() == pytest.approx(first.max())
    assert first.min() > 0.8


@pytest.mark.parametrize(("costs", "favourite"), [([[0, 1], [10, 0]], 1), ([[0, 10], [1, 0]], 0)])
def test_the_stations_costs_decide_what_it_learns(costs, favourite):
    """One member always says normal, and the other always alarms."""
    seen = experience(by_chance)
    seen.log_probs[:] = np.log([[0.9, 0.1], [0.1, 0.9]])
    coach = Coach(conditions=1, members=2, costs=np.array(costs, float))
    coach.learn(seen, 3.0, False, np.random.default_rng(0))
    assert weights(coach, seen)[:, favourite].min() > 0.6
