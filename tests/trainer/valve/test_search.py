from dataclasses import replace

import numpy as np
import pytest

from edge.domain.decision import Classes, default_costs
from edge.errors import ValvewatchError
from trainer.valve import fitting, ipso, search
from trainer.valve.hyperparameters import Hyperparameters, fit_forest
from trainer.valve.options import Workers


@pytest.fixture
def small(load, rng):
    x = rng.normal(size=(2, 160))
    return load({"a": x[0], "b": x[1], "state": x.sum(axis=0) + rng.normal(size=160) > 1})


def alarms(training, settings, rows):
    forest = fit_forest(
        training.features, training.labels, settings, training.classes, training.options
    )
    return forest.predict(rows)


def test_coefficients_move_with_the_square_of_time():
    assert ipso.coefficients(0, 10) == pytest.approx((0.9, 2.5, 0.5))
    assert ipso.coefficients(5, 10) == pytest.approx((0.775, 2.0, 1.0))
    assert ipso.coefficients(10, 10) == pytest.approx((0.4, 0.5, 2.5))


def test_the_swarm_beats_as_many_random_draws(rng):
    def bowl(positions):
        return ((positions - [0.2, 0.9, 0.5, 0.4, 0.7]) ** 2).sum(axis=1)

    best = ipso.minimise(bowl, 5, seed=0)
    assert best.value < bowl(rng.random((700, 5))).min() / 10
    assert list(best.progress) == sorted(best.progress, reverse=True)


def test_one_particle_starts_at_the_defaults():
    assert search.settings_at(search.position_of(Hyperparameters())) == Hyperparameters()


def test_working_costs_scale_misses_and_false_alarms():
    settings, names = Hyperparameters(miss_factor=2, false_alarm_factor=3), ("normal", "a", "b")
    kinds = Classes(names=names, costs=default_costs(3).tolist())
    ranks = Classes(names=names, costs=default_costs(3, True).tolist(), ordered=True)
    assert settings.working_costs(kinds).tolist() == [[0, 3, 3], [20, 0, 1], [20, 1, 0]]
    assert settings.working_costs(ranks).tolist() == [[0, 3, 6], [20, 0, 3], [40, 20, 0]]


def test_shrinking_both_working_costs_wins_nothing(small):
    _, training = small
    rivals = [Hyperparameters(1, 1), Hyperparameters(0.5, 0.5)]
    whole, halved = search.CrossValidation(training, training.rows, 0).row_scores(rivals, rivals)
    assert whole.mean() == pytest.approx(halved.mean(), rel=1e-12) and whole.mean() > 0


def test_a_clear_gain_is_taken(load, rng):
    """With nothing to learn, always alarming is cheapest, and deep trees fail to do so."""
    _, training = load({"x": rng.normal(size=600), "state": rng.random(600) < 0.3})
    found = search.tune(training, training.rows, Workers(1))
    assert found.accepted
    unseen = rng.normal(size=(500, 1))
    assert alarms(training, found.found, unseen).mean() > 0.95
    assert alarms(training, found.default, unseen).mean() < 0.7


def test_the_score_is_least_at_the_working_costs_that_undo_a_bias_in_the_votes(rng):
    chance = rng.beta(1, 6, 20_000)
    true_costs = default_costs(2)[(rng.random(len(chance)) < chance) * 1]

    def best_factor(bias):
        votes = np.c_[1 - chance, bias * chance]
        votes /= votes.sum(axis=1, keepdims=True)
        return min(
            2.0 ** np.arange(-4, 5),
            key=lambda k: search.brier_scores(
                votes, default_costs(2) * [[1], [k]], true_costs
            ).mean(),
        )

    assert [best_factor(bias) for bias in (0.25, 1, 4)] == [4, 1, 0.25]


def test_few_machines_keep_the_search_nearer_the_defaults(load, rng):
    columns = {"x": rng.normal(size=600), "state": rng.random(600) < 0.3}

    def moved(machines):
        _, training = load({**columns, "valve": np.arange(600) % machines}, group="valve")
        found = search.tune(training, training.rows, Workers(1))
        return np.linalg.norm(search.position_of(found.found) - search.position_of(found.default))

    assert moved(4) < moved(200) / 2


def test_two_machines_never_change_the_settings(load, rng):
    faulty = rng.random(400) < 0.3
    columns = {"x": rng.normal(size=400), "valve": np.arange(400) % 2, "state": faulty}
    _, training = load(columns, group="valve")
    assert not search.tune(training, training.rows, Workers(1)).accepted


def test_the_defaults_stay_when_nothing_is_gained(load, rng):
    faulty = rng.random(200) < 0.3
    _, training = load({"x": rng.normal(size=200) + 30 * faulty, "state": faulty})
    assert not search.tune(training, training.rows, Workers(1)).accepted


def test_the_search_never_gets_the_held_out_rows(small, monkeypatch):
    data, training = small
    searched = []
    monkeypatch.setattr(fitting, "tune", lambda _, rows, __: searched.append(rows))
    fitted = fitting.fit_model(data, training.classes, training.options)
    held_out = fitted.files["data.npz"]["held_out"]
    assert fitted.result.scores.count == held_out.sum() == 40
    assert searched[0].tolist() == np.flatnonzero(~held_out).tolist()


def test_rows_outside_the_search_cannot_sway_it(small):
    _, training = small
    labels, features = training.labels.copy(), training.features.copy()
    labels[120:], features[120:] = 1 - labels[120:], 0
    spoiled = replace(training, labels=labels, features=features)
    assert len({search.tune(p, p.rows[:120], Workers(1)) for p in (training, spoiled)}) == 1


def test_threads_and_a_dask_cluster_find_the_same(small):
    from distributed import LocalCluster

    _, training = small
    with LocalCluster(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        remote = search.tune(training, training.rows, Workers(cluster=cluster.scheduler_address))
        assert cluster.scheduler.n_tasks > 0
    assert remote == search.tune(training, training.rows, Workers(3))


def test_a_wrong_cluster_address_is_one_clear_error(small):
    _, training = small
    with pytest.raises(ValvewatchError, match="no Dask scheduler answers"):
        search.tune(training, training.rows, Workers(cluster="nonsense://127.0.0.1"))
