"""The paper's steps iii to ix: search, rough training, coaching, fine training and the refit."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from codegen.ensemble.framework import keras
from edge.basics.arrays import Floats, Indices
from edge.domain.decision import Classes
from edge.ensemble.graph import FEATURE_LIMIT, Scaling
from edge.ensemble.inputs import SPEEDLESS, Inputs
from edge.pump.model import Signal
from trainer.progress import progress
from trainer.pump.coach import Coach, Experience, Policy
from trainer.pump.coaching import (
    SHARPENINGS,
    Coaching,
    beats_chance,
    improves,
    train_coach,
)
from trainer.pump.designs import Design, default_designs, views_for
from trainer.pump.examples import (
    CROPPED,
    RECORDED,
    VARIED,
    Examples,
    fit_scaling,
    join_views,
    split_views,
)
from trainer.pump.learner import Weights
from trainer.pump.members import LEAST_LOG_PROBABILITY, Ensemble, Member
from trainer.pump.options import PumpOptions
from trainer.pump.results import Trial
from trainer.pump.splits import TEST, Split
from trainer.significance import gain

_QUICK_EFFORT, _SEARCH_EFFORT = 0.5, 0.5  # shares of a member's steps
_WITHOUT_SPEED = -12.0  # added to a log-weight, which leaves nothing of it


@dataclass(frozen=True)
class Stage:
    """The members of every fold after one stage of training, and their coach."""

    weights: dict[int, list[Weights]]
    validation: Experience  # out-of-fold windows as recorded, which choices are made on
    coaching: Coaching


class EnsembleTrainer:
    """Holds the features and the traced nets, which all stages share."""

    def __init__(
        self,
        split: Split,
        signal: Signal,
        speeds_rpm: Floats,
        classes: Classes,
        options: PumpOptions,
    ):
        """`speeds_rpm` is of the split's windows end to end, and NaN where none is known."""
        keras.utils.set_random_seed(options.seed)
        self.split, self.classes, self.quick = split, classes, options.quick
        self.rng = np.random.default_rng(options.seed)
        self.effort = _QUICK_EFFORT if options.quick else 1.0
        self._designs = default_designs(options.members, signal, speeds_rpm.tolist())
        inputs = Inputs(signal, views_for(self._designs))
        self.layout = inputs.layout
        self.examples = Examples.of(split, inputs, speeds_rpm, classes, self.rng)
        self._condition = self.layout["condition"].columns
        self._for_coach = fit_scaling(
            self.examples.features[self._training_rows(TEST)], self.layout
        )
        self._scalings: dict[int | None, Scaling] = {}
        self.trials: list[Trial] = []
        self.curves: dict[str, list[float]] = {}

    def choose_members(self) -> None:
        """Steps iii to v: one member for each view, its sizes chosen on the first fold."""
        members = [self._member(design) for design in self._designs]
        if self.split.folds and not self.quick:
            with progress("Searching for each member's size"):
                members = self._search(members)
        self.ensemble = Ensemble(members)
        conditions = self._condition.stop - self._condition.start
        self.coach = Coach(conditions, len(members), self.classes.cost_matrix)

    def rough_stage(self) -> Stage:
        weights, recorded, varied, fitted = {}, [], [], []
        with progress("Training the members on each fold", len(self.split.folds) + 1) as advance:
            for fold in self.split.folds:
                self._rough(fold)
                weights[fold] = self.ensemble.weights()
                recorded.append(self._experience(self.recorded(fold), fold))
                varied.append(self._experience(self.replayed(fold), fold))
                crops = self._training_rows(fold) & (self.examples.kind == CROPPED)
                fitted.append(self._experience(crops, fold))
                advance()
            validation = Experience.join(recorded)
            coaching = train_coach(
                self.coach,
                Experience.join(varied),
                Experience.join(fitted),
                validation,
                self.classes,
                self.rng,
            )
        return Stage(weights, validation, coaching)

    def fine_stage(self, rough: Stage) -> Stage:
        """Each fold's coach is then as fine training left it."""
        weights, recorded, policies, coaching = {}, [], {}, rough.coaching
        with progress("Fine training under the coach", len(self.split.folds)) as advance:
            for fold in self.split.folds:
                self.ensemble.restore(rough.weights[fold])
                policy = coaching.by_fold.get(fold, coaching.policy)
                others = coaching.replay.where(coaching.replay.part != fold)
                policies[fold] = self._fine(fold, coaching, policy, others)
                weights[fold] = self.ensemble.weights()
                recorded.append(self._experience(self.recorded(fold), fold))
                advance()
        coaching = replace(coaching, by_fold=policies)
        return Stage(weights, Experience.join(recorded), coaching)

    def probabilities(self, stage: Stage) -> Floats:
        """Of its validation windows."""
        return stage.coaching.probabilities(self.coach, stage.validation)

    def fine_helps(self, fine: Stage, rough: Stage) -> bool:
        found, rival = self.probabilities(fine), self.probabilities(rough)
        return improves(found, rival, rough.validation, self.classes)

    def test(self, stage: Stage) -> tuple[Experience, Floats]:
        """Step ix: the test part through the first fold's members and coach; its probabilities."""
        fold = self.split.folds[0]
        self.ensemble.restore(stage.weights[fold])
        tested = self._experience(self.recorded(TEST), fold)
        as_fold = replace(tested, part=np.full_like(tested.part, fold))
        return tested, stage.coaching.probabilities(self.coach, as_fold)

    def refit(self, rough: Stage | None, with_fine: bool) -> tuple[keras.Model, Scaling]:
        """The model to ship, trained on everything."""
        with progress("Training the members on all the data"):
            self._rough(None)
            if rough is None:
                return self._graph(0.0, SHARPENINGS[0]), self._scaling(None)
            coaching, policy = rough.coaching, rough.coaching.policy
            if with_fine:
                policy = self._fine(None, coaching, policy, coaching.replay)
        self.coach.adopt(policy)
        return self._graph(coaching.trust, coaching.sharpening), self._scaling(None)

    def recorded(self, part: int) -> NDArray[np.bool_]:
        """Which examples are that part's windows, end to end."""
        return np.asarray((self.examples.part == part) & (self.examples.kind == RECORDED))

    def replayed(self, part: int) -> NDArray[np.bool_]:
        """Which are its crops and variants, for the coach."""
        return np.asarray((self.examples.part == part) & (self.examples.kind != RECORDED))

    def _training_rows(self, fold: int | None) -> NDArray[np.bool_]:
        """The examples that `fold` trains on; with None, those of every part."""
        held_out = np.isin(self.examples.part, () if fold is None else (fold, TEST))
        return np.asarray(~held_out & (self.examples.kind != VARIED))

    def _member(self, design: Design) -> Member:
        return Member(design, self.layout, len(self.classes.names))

    def _scaling(self, fold: int | None) -> Scaling:
        if fold not in self._scalings:
            scaling = fit_scaling(self.examples.features[self._training_rows(fold)], self.layout)
            # One coach serves all folds, so its input must mean the same in each.
            scaling.mean[self._condition] = self._for_coach.mean[self._condition]
            scaling.gain[self._condition] = self._for_coach.gain[self._condition]
            self._scalings[fold] = scaling
        return self._scalings[fold]

    def training_set(self, fold: int | None) -> tuple[Floats, Indices, Scaling]:
        rows, scaling = self._training_rows(fold), self._scaling(fold)
        return scaling(self.examples.features[rows]), self.examples.labels[rows], scaling

    def _search(self, defaults: list[Member]) -> list[Member]:
        """A validation fold is small, so another size must beat the default clearly."""
        fold = self.split.folds[0]
        training, held = self.training_set(fold), self.recorded(fold)
        features, labels = training[2](self.examples.features[held]), self.examples.labels[held]
        recording = self.examples.recording[held]

        def votes_of(members: list[Member]) -> dict[Member, Indices]:
            Ensemble(members).fit(*training, _SEARCH_EFFORT, self.rng)
            return {own: own.log_probabilities(features).argmax(axis=1) for own in members}

        def errors(member: Member) -> Floats:
            return np.asarray(votes[member] != labels, np.float64)

        votes = votes_of(defaults)
        rivals = {
            own: [self._member(design) for design in own.design.candidates()[1:]]
            for own in defaults
            # Otherwise not even a faultless net would be adopted.
            if gain(0 * errors(own), errors(own), recording).clear
        }
        votes |= votes_of([rival for each in rivals.values() for rival in each])
        chosen = []
        for default in defaults:
            better = [
                rival
                for rival in rivals.get(default, ())
                if gain(errors(rival), errors(default), recording).clear
                and beats_chance(votes[rival], labels)
            ]
            chosen.append(best := min(better, key=lambda own: errors(own).mean(), default=default))
            self.trials += [
                Trial(own.design.name, own.design.sizes, float(errors(own).mean()), own is best)
                for own in (default, *rivals.get(default, ()))
            ]
        return chosen

    def _rough(self, fold: int | None) -> None:
        losses = self.ensemble.fit(*self.training_set(fold), self.effort, self.rng)
        self.curves = dict(zip(self.ensemble.names, losses, strict=True))

    def _fine(
        self, fold: int | None, coaching: Coaching, policy: Policy, replay: Experience
    ) -> Policy:
        """The coach learns from `replay`. The members' own batch would teach it who memorizes."""

        def update_coach(features: Floats, log_probs: Floats) -> Floats:
            if coaching.trust:
                self.coach.fine_step(replay, coaching.sharpening, self.rng)
            state = self.ensemble.novelty(features), features[:, self._condition], log_probs
            return coaching.sharpening * self.coach.weigh(*state, coaching.trust)

        self.coach.adopt(policy)
        self.ensemble.restore(self.ensemble.weights())
        self.ensemble.fine_train(*self.training_set(fold)[:2], update_coach, self.rng)
        return self.coach.updated(policy)

    def _experience(self, rows: NDArray[np.bool_], fold: int) -> Experience:
        """What the members, as trained for `fold`, say of those examples."""
        examples, ensemble = self.examples, self.ensemble
        features = self._scaling(fold)(examples.features[rows])
        known = examples.labels[rows], examples.recording[rows], examples.part[rows]
        condition = features[:, self._condition].copy()
        return Experience(
            ensemble.novelty(features), condition, ensemble.log_probs(features), *known
        )

    def _graph(self, trust: float, sharpening: float) -> keras.Model:
        """Members and coach as one model: features -> scores, log-probabilities and weights."""
        ops, n_classes, members = keras.ops, len(self.classes.names), self.ensemble.members
        flat, features = keras.layers.Flatten, keras.Input(self.examples.features.shape[1:])
        views = split_views(features, self.layout, ops)
        seen = [join_views(views, member.design.views, ops) for member in members]
        logits = [member.net(own) for member, own in zip(members, seen, strict=True)]
        stacked = ops.reshape(ops.concatenate(logits, axis=1), (-1, len(logits), n_classes))
        log_probs = ops.maximum(ops.log_softmax(stacked), LEAST_LOG_PROBABILITY)
        condition = flat()(views["condition"])
        if trust:
            sizes = [ops.mean(ops.abs(flat()(own)), axis=1, keepdims=True) for own in seen]
            offsets = (
                self.coach.layers(ops.concatenate(sizes, axis=1), condition, log_probs) * trust
            )
        else:  # any value will do if all have it, but a constant would have no int8 scale
            offsets = condition[:, :1] * np.ones((1, len(members)), np.float32)
        if SPEEDLESS in views:
            # Scaled, that view is 0 as in all training windows, or else at the limit.
            needs = np.array([[member.design.needs_speed for member in members]], np.float32)
            offsets += flat()(views[SPEEDLESS]) * (needs * _WITHOUT_SPEED / FEATURE_LIMIT)
        weights = ops.expand_dims(ops.softmax(offsets), -1)
        scores = ops.matmul(ops.transpose(weights, (0, 2, 1)), log_probs)[:, 0] * sharpening
        return keras.Model(features, [scores, log_probs, weights])
