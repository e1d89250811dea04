"""From a data set to a model: split, search, test, and fit on everything."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_curve

from codegen.forest.trees import FOREST_FILE
from codegen.modeldir import SPEC_FILE, Stored
from edge.domain.decision import NO_CLASS, Classes, Quality, cheapest
from edge.errors import ValvewatchError
from edge.forest.judge import Judge, Rows
from edge.forest.spec import (
    EXPECTATION_FILE,
    FAMILIARITY_FILE,
    KNOWN_ANSWERS_FILE,
    ForestSpec,
    KnownAnswer,
    KnownAnswers,
)
from edge.valve.columns import InputColumn
from edge.valve.model import RowTable
from trainer.calibration import fit_calibration
from trainer.folds import NO_GROUP, assign_folds, lone_classes, sample
from trainer.metrics import held_out_score, rate
from trainer.outcome import Outcome
from trainer.progress import progress
from trainer.training import Fitted
from trainer.valve.dataset import Dataset
from trainer.valve.forest import CSERFClassifier
from trainer.valve.hyperparameters import Hyperparameters, all_classes, fit_forest
from trainer.valve.judge import fit_judge, graded
from trainer.valve.leakage import Unused
from trainer.valve.options import ValveOptions
from trainer.valve.preparation import Preparation, by_severity, recoded
from trainer.valve.report import valve_report
from trainer.valve.results import ValveResult
from trainer.valve.search import FEWEST_FAULTS, tune
from trainer.valve.sensitivity import column_sensitivity, insensitive_columns
from trainer.valve.training_set import TIME_BLOCKS, TrainingSet, learned_machines

FEWEST_ROWS = 10
_PARTS = 4  # one of which is held out
_KNOWN_ANSWERS = 24
_CURVE_POINTS = 200
_NO_SEARCH = (
    f"The search needs {FEWEST_FAULTS} faulty and {FEWEST_FAULTS} healthy rows that it can hold "
    "out, so the default settings are used."
)


@dataclass(frozen=True)
class _Holdout:
    """The rows to test on, and how a gateway that had learned the others would see them."""

    train: NDArray[np.intp]
    test: NDArray[np.intp]
    judge: Judge
    tested: Rows

    def quality(self, predicted: NDArray[np.intp]) -> NDArray[np.int8]:
        return graded(self.judge, self.tested, predicted).quality


def fit_model(data: Dataset, classes: Classes, options: ValveOptions) -> Fitted:
    training = TrainingSet.of(data, classes, options)
    rows, labels, baseline = training.rows, training.labels, len(classes.names) == 1
    if len(rows) < FEWEST_ROWS:
        raise ValvewatchError(
            f"training needs at least {FEWEST_ROWS} different labelled rows, and the data has "
            f"{len(rows)}; collect more"
        )
    lone = [] if baseline else lone_classes(labels[rows], training.units[rows])
    unvalidated = tuple(classes.names[label] for label in lone)
    holdout, training = _hold_out(training)
    result, forest = _survey(training, holdout, unvalidated), None
    if not baseline:
        search = None if options.quick else tune(training, holdout.train, options.workers)
        if not (search or options.quick):
            result = result.with_warnings([_NO_SEARCH])
        settings = search.found if search and search.accepted else training.defaults
        if len(holdout.test):
            result = _tested(training, holdout, settings, result)
        training = _in_level_order(training)
    judge, seen = fit_judge(training, rows)
    if baseline:
        table = data.table(training.raw)
        sensitivity = column_sensitivity(holdout.judge, judge, table, holdout.test)
        result = replace(result, sensitivity=sensitivity)
    else:
        with progress("Fitting the forest on all rows"):
            preparation, forest = _fit(replace(training, features=seen.features), rows, settings)
        ranked = sorted(zip(-forest.feature_importances_, preparation.inputs, strict=True))
        skipped = {at: why for at, why in preparation.dropped.items() if at not in training.given}
        result = replace(
            result,
            settings=settings,
            search=search,
            dropped={training.names[at]: why for at, why in skipped.items()},
            importances={training.names[at]: -float(share) for share, at in ranked},
        )
        costs = tuple(map(tuple, forest.decision_costs_.tolist()))
        changes = {"forest_inputs": preparation.inputs, "decision_costs": costs}
        judge = replace(judge, spec=judge.spec.model_copy(update=changes))
    result = result.with_warnings(_blind_spots(judge.spec, result))
    assert judge.expectation
    files: dict[str, Stored] = {
        **training.data.stored(held_out=np.isin(np.arange(len(labels)), holdout.test)),
        SPEC_FILE: judge.spec,
        EXPECTATION_FILE: judge.expectation.arrays(),
        FAMILIARITY_FILE: vars(judge.familiarity),
        KNOWN_ANSWERS_FILE: _known_answers(training.data, judge, forest),
    }
    if forest is not None:
        files[FOREST_FILE] = vars(forest.trees_)
    learned = {digest: label for digest, label in data.layout.files if label or options.label}
    report = valve_report(result, judge)
    return Fitted(classes, result, files, learned, unvalidated, result.calibration, report)


def _hold_out(training: TrainingSet) -> tuple[_Holdout, TrainingSet]:
    """The first of the parts with the most classes is held out. No feature then rests on it."""
    rows, labels = training.rows, training.labels[training.rows]
    part = assign_folds(labels, training.units[rows], _PARTS, training.options.seed)
    held = part == max(range(_PARTS), key=lambda own: len(np.unique(labels[part == own])))
    judge, seen = fit_judge(training, rows[~held])
    holdout = _Holdout(rows[~held], rows[held], judge, seen.take(rows[held]))
    return holdout, replace(training, features=seen.features)


def _outcome(training: TrainingSet, holdout: _Holdout, predicted: NDArray[np.intp]) -> Outcome:
    true, groups = training.labels[holdout.test], training.groups[holdout.test] - NO_GROUP
    names = ("rows without a group", *training.data.layout.group_names)
    quality = holdout.quality(predicted)
    return Outcome.of("rows", training.classes, true, predicted, quality, groups, names)


def _survey(training: TrainingSet, holdout: _Holdout, unvalidated: tuple[str, ...]) -> ValveResult:
    """The result without a forest, which is a baseline's."""
    data, test = training.data, holdout.test
    warnings = [
        f"{name} occurs in only one row, group or event, so it is learned but not validated."
        for name in unvalidated
    ]
    warnings += [
        f"{name} is {why}, so the model ignores it. If it is a real sensor, train with --keep."
        for name, why in data.layout.left_out.items()
        if why == Unused.LABEL_COPY
    ]
    warnings += _strays_in_words(data, training)
    if not len(test):
        warnings.append("No rows could be held out, so there are no figures: add more groups.")
    if training.options.group and (training.groups[training.rows] == NO_GROUP).all():
        warnings.append(f"{training.options.group} has only one value, so the split ignores it.")
    unlabelled = int((data.labels == NO_CLASS).sum())
    counts = np.bincount(training.labels[training.rows]).tolist()
    class_rows = dict(zip(training.classes.names, counts, strict=True))
    each = ", ".join(f"{name} {count:,}" for name, count in class_rows.items())
    quality = holdout.quality(training.labels[test])
    return ValveResult(
        learned=f"Learned from {sum(counts):,} rows ({each}); left out {unlabelled:,} with a "
        f"blank label and {len(data.labels) - unlabelled - sum(counts):,} repeats.",
        split=_split_in_words(data, training, test),
        outcome=_outcome(training, holdout, np.zeros_like(test)),
        training_warnings=warnings,
        class_rows=class_rows,
        left_out=data.layout.left_out,
        unfamiliar=rate(int((quality == Quality.UNFAMILIAR.code).sum()), len(test)),
    )


def _strays_in_words(data: Dataset, training: TrainingSet) -> list[str]:
    lines = []
    for at, column in enumerate(data.layout.columns):
        values = data.raw[np.isnan(training.ordinary[:, at]), at]
        if len(values := values[~np.isnan(values)]):
            listed = ", ".join(f"{value:g}" for value in np.unique(values)[:5])
            lines.append(
                f"{column.name} has {len(values):,} stray value(s) ({listed}), as from a failed "
                "sensor. They widen no limit."
            )
    return lines


def _blind_spots(spec: ForestSpec, result: ValveResult) -> list[str]:
    names = ", ".join(insensitive_columns(spec, result.sensitivity))
    slow = f"A slow change of several times the healthy range can pass for normal in {names}."
    return [slow] if names else []


def _split_in_words(data: Dataset, training: TrainingSet, test: NDArray[np.intp]) -> str:
    groups, ways = training.groups, []
    held_out = f"{len(test):,} of {len(training.rows):,} rows were held out"
    if len(training.classes.names) == 1 and learned_machines(data):
        return f"{held_out}, as {TIME_BLOCKS // _PARTS} of each machine's {TIME_BLOCKS} stretches."
    if (groups[training.rows] != NO_GROUP).any():
        names = [name.removeprefix("event ") for name in data.layout.group_names]
        held = [names[at] for at in np.unique(groups[test]) if at != NO_GROUP]
        listed = ", ".join(held[:12]) + (", ..." if len(held) > 12 else "")
        ways.append(f"as whole groups ({listed or 'none'})")
    if (groups[training.rows] == NO_GROUP).any():
        if data.layout.timed or len(training.classes.names) == 1:
            ways.append(
                f"as consecutive stretches, {TIME_BLOCKS // _PARTS} of each class's {TIME_BLOCKS}"
            )
        else:
            ways.append("at random within each class, which flatters if rows share a machine")
    return f"{held_out}, {' and '.join(ways)}."


def _tested(
    training: TrainingSet, holdout: _Holdout, settings: Hyperparameters, result: ValveResult
) -> ValveResult:
    test, classes = holdout.test, training.classes
    with progress("Testing on the held-out rows"):
        preparation, forest = _fit(training, holdout.train, settings)
        shares = forest.predict_proba(preparation.apply(training.features, test))
    probabilities, true = all_classes(shares, forest, classes), training.labels[test]
    costs = settings.decision_costs(classes, training.options)
    predicted, healthy = cheapest(probabilities, costs), true == 0
    calibration = fit_calibration(
        probabilities[healthy, 0], predicted[healthy], training.units[test][healthy], classes.names
    )
    curve = []
    if healthy.any() and not healthy.all():
        # A row that is not good alarms at any threshold.
        strength = np.where(
            holdout.quality(0 * true) == Quality.GOOD.code, 1 - probabilities[:, 0], 2
        )
        false_alarms, caught, _ = roc_curve(~healthy, strength)
        shown = np.unique(np.linspace(0, len(caught) - 1, _CURVE_POINTS).astype(int))
        curve = [(float(false_alarms[at]), float(1 - caught[at])) for at in shown]
    return replace(
        result,
        outcome=_outcome(training, holdout, predicted),
        scores=held_out_score(true, predicted, classes),
        calibration=calibration,
        trade_off=curve,
    )


def _fit(
    training: TrainingSet, rows: NDArray[np.intp], settings: Hyperparameters
) -> tuple[Preparation, CSERFClassifier]:
    preparation = training.prepare(rows)
    inputs, labels = preparation.apply(training.features, rows), training.labels[rows]
    classes, options = training.classes, training.options
    forest = fit_forest(inputs, labels, settings, classes, options, options.workers.threads)
    return preparation, forest


def _in_level_order(training: TrainingSet) -> TrainingSet:
    """Renumber the categories as `prepare` would, so that the gateway needs no lookup."""
    data, columns, rows = training.data, list(training.data.layout.columns), training.rows
    copies = {id(array): array.copy() for array in (data.raw, training.raw, training.ordinary)}
    for at, n in training.n_levels.items():
        order, levels = (
            by_severity(data.raw[rows, at], data.labels[rows], n),
            columns[at].levels or (),
        )
        columns[at] = columns[at].model_copy(update={"levels": tuple(levels[i] for i in order)})
        for array in copies.values():
            array[:, at] = recoded(array[:, at], order)
    layout = data.layout.model_copy(update={"columns": tuple(columns)})
    raw, ordinary = copies[id(training.raw)], copies[id(training.ordinary)]
    data = replace(data, layout=layout, raw=copies[id(data.raw)])
    return replace(training, data=data, raw=raw, ordinary=ordinary)


def _known_answers(data: Dataset, judge: Judge, forest: CSERFClassifier | None) -> KnownAnswers:
    """Rows of every class, the last with gaps, answered by Python and not by the C."""
    usable, spec = np.flatnonzero(~np.isnan(data.raw).all(axis=1)), judge.spec
    raw = data.raw[usable[sample(data.labels[usable], _KNOWN_ANSWERS, 0)]]
    first = int(np.isnan(raw[-1]).argmin())
    raw[-1, first + 1 :: 2] = np.nan
    _, features, changes = Rows.of(spec, judge.expectation, RowTable.of(raw))
    inputs = features[:, list(spec.forest_inputs)]
    shares = np.empty((len(raw), 0)) if forest is None else forest.predict_proba(inputs)
    unfamiliar = judge.familiarity.ratios(features) > 1
    return KnownAnswers(
        rows=tuple(
            KnownAnswer(
                values=tuple(map(_as_given, spec.columns, row)),
                unfamiliar=unfamiliar[at],
                probabilities=shares[at].tolist(),
                deviation=changes.deviation[at],
            )
            for at, row in enumerate(raw.tolist())
        )
    )


def _as_given(column: InputColumn, value: float) -> float | str | None:
    if np.isnan(value):
        return None
    return value if column.levels is None else column.levels[int(value)]
