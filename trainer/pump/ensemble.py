"""The paper's steps iii to ix: search, rough training, coaching, fine training and the refit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from codegen.ensemble.framework import keras
from codegen.ensemble.store import random_places
from edge.basics.arrays import Floats
from edge.domain.decision import Classes
from edge.ensemble.frontend import FrontEnd
from edge.ensemble.graph import Scaling
from trainer.progress import progress
from trainer.pump.coach import Coach, Experience, Policy, combine, state_of
from trainer.pump.coaching import (
    KL_WEIGHTS,
    SHARPENINGS,
    Coaching,
    beats_chance,
    improves,
    train_coach,
)
from trainer.pump.designs import Design, default_designs
from trainer.pump.examples import Examples, fit_scaling, join_views, split_views
from trainer.pump.learner import Weights
from trainer.pump.members import LEAST_LOG_PROBABILITY, Ensemble, Member
from trainer.pump.results import Trial
from trainer.pump.splits import TEST, Split
from trainer.pump.windows import Windows, tile
from trainer.significance import gain

_LEAST_CROPS, _MOST_CROPS = 2400, 5000
_QUICK_EFFORT, _SEARCH_EFFORT = 0.35, 0.5  # shares of a member's steps


@dataclass(frozen=True)
class Stage:
    """The members of every fold after one stage of training, and their coach."""

    weights: dict[int, list[Weights]]
    replay: Experience  # out-of-fold crops, which the coach learns from
    validation: Experience  # out-of-fold windows, which choices are made on
    coaching: Coaching

    @property
    def probabilities(self) -> Floats:
        return self.coaching.probabilities(self.validation)


class EnsembleTrainer:
    """Holds the features and the traced nets, which all stages share."""

    def __init__(
        self, split: Split, front_end: FrontEnd, classes: Classes, seed: int, quick: bool = False
    ):
        keras.utils.set_random_seed(seed)
        self.split, self.classes, self.quick = split, classes, quick
        self.rng = np.random.default_rng(seed)
        self.layout = front_end.layout()
        self.effort = _QUICK_EFFORT if quick else 1.0
        tiles = tile(split.stretches, front_end.window)
        count = int(np.clip(3 * len(tiles), _LEAST_CROPS, _MOST_CROPS))
        places = random_places(split.stretches, front_end.window, count, self.rng)
        crops = Windows(split.stretches, front_end.window, *places)
        self.windows = Examples.of(tiles, split.part, front_end, classes)
        self.crops = Examples.of(crops, split.part, front_end, classes)
        self._condition = self.layout["condition"].columns
        self._for_coach = fit_scaling(self.crops.features[self.crops.part != TEST], self.layout)
        self._scalings: dict[int | None, Scaling] = {}
        self.trials: list[Trial] = []
        self.curves: dict[str, list[float]] = {}

    def choose_members(self, kinds: Sequence[str]) -> None:
        """Steps iii to v: one member for each view, its sizes chosen on the first fold."""
        designs = default_designs(kinds)
        if self.quick or not self.split.folds:
            members = [self._member(design) for design in designs]
        else:
            with progress("Searching for each member's size", len(designs)) as advance:
                members = [self._search(design, advance) for design in designs]
        self.ensemble = Ensemble(members)
        conditions = self._condition.stop - self._condition.start
        self.coach = Coach(
            conditions, np.array([design.prior for design in designs]), self.classes.cost_matrix
        )

    def rough_stage(self) -> Stage:
        return self._stage("Training the members on each fold", self._rough)

    def fine_stage(self, rough: Stage) -> Stage:
        def train(fold: int) -> None:
            self.ensemble.restore(rough.weights[fold])
            others = rough.replay.where(rough.replay.part != fold)
            self._fine(fold, rough.coaching, rough.coaching.by_fold[fold], others)

        return self._stage("Fine training under the coach", train)

    def fine_helps(self, fine: Stage, rough: Stage) -> bool:
        return improves(fine.probabilities, rough.probabilities, rough.validation, self.classes)

    def test(self, stage: Stage) -> tuple[Experience, Floats]:
        """Step ix: the test part through the first fold's members, and its probabilities."""
        fold, coaching = self.split.folds[0], stage.coaching
        self.ensemble.restore(stage.weights[fold])
        self.coach.adopt(coaching.policy)
        tested = self._experience(self.windows, TEST, fold)
        weights = self.coach.weigh(tested.condition, tested.log_probs, coaching.trust)
        return tested, combine(tested.log_probs, weights, coaching.sharpening)

    def refit(self, rough: Stage | None, fine: Stage | None) -> tuple[Any, Scaling]:
        """The model to ship, trained on everything as far as the last stage given."""
        with progress("Training the members on all the data"):
            self._rough(None)
            if rough and fine:
                self._fine(None, rough.coaching, rough.coaching.policy, rough.replay)
        if last := fine or rough:
            self.coach.adopt(last.coaching.policy)
            return self._graph(last.coaching.trust, last.coaching.sharpening), self._scaling(None)
        return self._graph(0.0, SHARPENINGS[0]), self._scaling(None)

    def _training_rows(self, fold: int | None) -> Any:
        """The crops that `fold` trains on; with None, all."""
        return slice(None) if fold is None else ~np.isin(self.crops.part, (fold, TEST))

    def _member(self, design: Design) -> Member:
        return Member(design, self.layout, len(self.classes.names))

    def _scaling(self, fold: int | None) -> Scaling:
        if fold not in self._scalings:
            scaling = fit_scaling(self.crops.features[self._training_rows(fold)], self.layout)
            # One coach serves all folds, so its input must mean the same in each.
            scaling.mean[self._condition] = self._for_coach.mean[self._condition]
            scaling.gain[self._condition] = self._for_coach.gain[self._condition]
            self._scalings[fold] = scaling
        return self._scalings[fold]

    def training_set(self, fold: int | None) -> tuple[Floats, Any, Scaling]:
        rows, scaling = self._training_rows(fold), self._scaling(fold)
        return scaling(self.crops.features[rows]), self.crops.labels[rows], scaling

    def _search(self, design: Design, advance: Callable[[], None]) -> Member:
        """A validation fold is small, so another size must beat the default clearly."""
        fold = self.split.folds[0]
        training, held = self.training_set(fold), self.windows.part == fold
        features, labels = training[2](self.windows.features[held]), self.windows.labels[held]
        members = [self._member(candidate) for candidate in design.candidates()]
        errors, better = [], []
        for i, member in enumerate(members):
            member.fit(*training, _SEARCH_EFFORT, self.rng)
            votes = member.log_probabilities(features).argmax(axis=1)
            errors.append((votes != labels).astype(np.float64))
            clear = gain(errors[i], errors[0], self.windows.recording[held]).clear
            if clear and beats_chance(votes, labels):
                better.append(i)
        best = min(better, key=lambda i: errors[i].mean(), default=0)
        self.trials += [
            Trial(design.name, member.design.sizes, float(errors[i].mean()), i == best)
            for i, member in enumerate(members)
        ]
        advance()
        return members[best]

    def _rough(self, fold: int | None) -> None:
        training = self.training_set(fold)
        for member in self.ensemble.members:
            self.curves[member.design.name] = member.fit(*training, self.effort, self.rng)

    def _fine(
        self, fold: int | None, coaching: Coaching, policy: Policy, replay: Experience
    ) -> None:
        """The coach learns from `replay`. The members' own batch would teach it who memorizes."""

        def update_coach(features: Floats, log_probs: Floats) -> Floats:
            self.coach.fine_step(replay, coaching.sharpening, policy.kl_weight, self.rng)
            weights = self.coach.weigh(features[:, self._condition], log_probs, coaching.trust)
            return coaching.sharpening * weights

        self.coach.adopt(policy)
        self.ensemble.restore(self.ensemble.weights())
        self.ensemble.fine_train(*self.training_set(fold)[:2], update_coach, self.rng)

    def _experience(self, examples: Examples, part: int, fold: int) -> Experience:
        """What the members, as trained for `fold`, say of that `part` of the examples."""
        rows = examples.part == part
        features = self._scaling(fold)(examples.features[rows])
        known = examples.labels[rows], examples.recording[rows], examples.part[rows]
        condition = features[:, self._condition].copy()
        return Experience(condition, self.ensemble.log_probs(features), *known)

    def _stage(self, task: str, train: Callable[[int], None]) -> Stage:
        weights, crops, windows = {}, [], []
        with progress(task, len(self.split.folds) + 1) as advance:
            for fold in self.split.folds:
                train(fold)
                weights[fold] = self.ensemble.weights()
                crops.append(self._experience(self.crops, fold, fold))
                windows.append(self._experience(self.windows, fold, fold))
                advance()
            replay, validation = Experience.join(crops), Experience.join(windows)
            kl_weights = KL_WEIGHTS[:1] if self.quick else KL_WEIGHTS
            coaching = train_coach(
                self.coach, replay, validation, self.classes, self.rng, kl_weights
            )
        return Stage(weights, replay, validation, coaching)

    def _graph(self, trust: float, sharpening: float) -> Any:
        """Members and coach as one model: features -> scores, log-probabilities and weights."""
        ops, n_classes = keras.ops, len(self.classes.names)
        features = keras.Input(self.crops.features.shape[1:])
        views = split_views(features, self.layout, ops)
        logits = [
            member.net(join_views(views, member.design.views, ops))
            for member in self.ensemble.members
        ]
        stacked = ops.reshape(ops.concatenate(logits, axis=1), (-1, len(logits), n_classes))
        log_probs = ops.maximum(ops.log_softmax(stacked), LEAST_LOG_PROBABILITY)
        condition = keras.layers.Flatten()(views["condition"])
        offsets = self.coach.actor(state_of(condition, log_probs, ops))
        weights = ops.softmax(offsets * trust + self.coach.log_prior[None].astype(np.float32))
        weights = ops.expand_dims(weights, -1)
        scores = ops.matmul(ops.transpose(weights, (0, 2, 1)), log_probs)[:, 0] * sharpening
        return keras.Model(features, [scores, log_probs, weights])
