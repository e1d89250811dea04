"""From recordings to a model: split, test, and fit on everything."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from codegen.ensemble.store import ENSEMBLE_FILE, RunningStretch
from codegen.modeldir import DATA_FILE, DATA_INDEX_FILE, SPEC_FILE, Stored
from edge.domain.calibration import Calibration
from edge.domain.decision import NO_CLASS, Classes
from edge.ensemble.familiarity import ANY
from edge.ensemble.frontend import FrontEnd
from edge.ensemble.healthy import Healthy
from edge.ensemble.spec import FAMILIARITY_FILE, ORDERS_FILE, SCALING_FILE, EnsembleSpec
from edge.errors import ValvewatchError
from edge.machinery.spectra import FEWEST_TURNS
from edge.pump.model import Signal
from trainer.classes import remaining_classes
from trainer.progress import progress, say
from trainer.pump.familiarity import LEAST_WINDOWS, fit_familiarity
from trainer.pump.healthy import fit_healthy, fit_orders, learned_speeds
from trainer.pump.holdout import Holdout
from trainer.pump.options import PumpOptions
from trainer.pump.report import pump_report
from trainer.pump.results import PumpResult, Speeds
from trainer.pump.spectra import shaft_line_hz
from trainer.pump.splits import split_stretches
from trainer.pump.survey import Survey, healthy_conditions, iso_warnings, rms_ranges
from trainer.training import Fitted

SPLIT_FILE = "split.json"
_FEW_HEALTHY_WINDOWS = 20
# A classifier has its members to catch the known faults, so it can be slower to doubt.
_CLASSIFIER_MARGIN = 1.1
_LARGE_RISE_DB = 12.0


def fit_model(
    stretches: Sequence[RunningStretch],
    signal: Signal,
    classes: Classes,
    options: PumpOptions,
    notes: list[str],
) -> Fitted:
    classes = remaining_classes(classes, {stretch.origin.label for stretch in stretches})
    for note in notes:
        say(note)
    baseline = len(classes.names) == 1
    survey = Survey.of(stretches, FrontEnd.of(signal), classes)
    levels, healthy = survey.levels, survey.labels == 0
    if healthy.sum() < LEAST_WINDOWS:
        raise ValvewatchError(
            f"the recordings labelled {classes.normal!r} give {healthy.sum()} windows of "
            f"{signal.window} samples; record for longer, or give a shorter --window"
        )
    margin = 1.0 if baseline else _CLASSIFIER_MARGIN
    like_healthy = fit_healthy(survey, healthy, signal, margin)
    familiar = like_healthy.arrays()
    split = split_stretches(stretches, signal.window, options.seed)
    files: dict[str, Stored] = {}
    orders = fit_orders((own for own in stretches if own.origin.label == classes.normal), signal)
    # BLAS threads only slow matrices this small.
    with threadpool_limits(1):
        is_whole = split.stretches is stretches
        of_split = survey if is_whole else Survey.of(split.stretches, FrontEnd.of(signal), classes)
        holdout = Holdout.of(split, of_split, signal, classes, margin, orders)
        results = _describe(stretches, survey, holdout, notes)
        results = _with_speeds(results, learned_speeds(like_healthy))
        if baseline:
            results = _test_baseline(holdout, like_healthy, results)
        else:
            familiar |= fit_familiarity(levels, survey.recording, margin).arrays(ANY)
            results, files = _fit_ensemble(holdout, options, results)
    if orders:
        files[ORDERS_FILE] = lambda path: path.write_bytes(orders.to_bytes())
    else:
        note = f"No healthy stretch spans {FEWEST_TURNS} turns of the shaft, so no part is named."
        say(note)
        results = replace(results, notes=[*results.notes, note])
    spec = EnsembleSpec(
        **{name: getattr(signal, name) for name in Signal.model_fields},
        running_rms=tuple(rms_ranges(survey.rms)),
        slowest_rpm=min(survey.speed_rpm[survey.speed_rpm > 0].tolist(), default=None),
        members=tuple(results.losses),
        views=results.views,
        graded=True,
    )
    return Fitted(
        classes,
        results,
        files | _stored(stretches) | {SPEC_FILE: spec, FAMILIARITY_FILE: familiar},
        learned={stretch.origin.digest: stretch.origin.label for stretch in stretches},
        unvalidated=() if baseline else tuple(n for n in classes.names if n in split.unvalidated),
        calibration=results.evaluation.calibration if results.evaluation else Calibration(),
        report=pump_report(results, classes, spec, stretches),
    )


def _stored(stretches: Sequence[RunningStretch]) -> dict[str, Stored]:
    """As `read_store` reads them."""
    arrays = {
        "samples": np.concatenate([stretch.samples for stretch in stretches], axis=1),
        "ends": np.cumsum([stretch.samples.shape[1] for stretch in stretches]),
    }
    return {DATA_INDEX_FILE: [stretch.origin for stretch in stretches], DATA_FILE: arrays}


def _describe(
    stretches: Sequence[RunningStretch], survey: Survey, holdout: Holdout, notes: list[str]
) -> PumpResult:
    """The results before any test."""
    classes, signal = holdout.classes, holdout.signal
    healthy = [stretch for stretch in stretches if stretch.origin.label == classes.normal]
    counts = np.bincount(survey.labels, minlength=len(classes.names)).tolist()
    windows = dict(zip(classes.names, counts, strict=True))
    conditions = healthy_conditions(healthy, survey, signal)
    warnings = iso_warnings(conditions)
    if counts[0] < _FEW_HEALTHY_WINDOWS:
        warnings.append(
            f"{counts[0]} healthy windows are too few to tell what is unfamiliar with any "
            "precision. Record some minutes at each speed and load."
        )
    each = ", ".join(f"{name} {count:,}" for name, count in windows.items())
    return PumpResult(
        learned=f"Learned from {sum(counts):,} windows ({each}).",
        split=holdout.split.describe(),
        outcome=holdout.outcome(np.full_like(holdout.part, NO_CLASS)),
        training_warnings=warnings,
        windows=windows,
        conditions=conditions,
        line_hz=shaft_line_hz(healthy, survey.speed_rpm[survey.labels == 0], signal),
        notes=notes,
    )


def _with_speeds(results: PumpResult, speeds: Speeds | None) -> PumpResult:
    if speeds is None:
        return results
    judged = " and ".join(f"{low:.0f} to {high:.0f}" for low, high in speeds.judged_rpm)
    learned = f"{results.learned} Expected levels follow the speed from {judged} rpm."
    results = replace(results, speeds=speeds, learned=learned)
    if not (speeds.everywhere and len(speeds.learned_rpm) > 1):
        return results
    warning = (
        "Only some healthy recordings have a speed_rpm. The others stand for every speed, so a new "
        "speed will read as a change and not as unlearned. Give each its speed, and train anew."
    )
    return results.with_warnings([warning])


def _test_baseline(holdout: Holdout, saved: Healthy, results: PumpResult) -> PumpResult:
    split, sensitivity = holdout.split, holdout.sensitivity(saved)
    # With its only recordings held out, a speed is unlearned. The saved model will know it.
    unjudged = [w for w, own in holdout.compared.items() if own.unlearned and not own.symptoms]
    predicted = np.zeros_like(holdout.part)
    predicted[unjudged] = NO_CLASS
    results = replace(results, outcome=holdout.outcome(predicted), sensitivity=sensitivity)
    if split.by != "time":  # nothing is chosen, so the test part is one like the others
        words = f"Split by {split.by} into {len(set(split.part))} parts, each left out in turn."
        results = replace(results, split=words)
    warnings = split.warnings()
    if unjudged:
        warnings.append(
            f"{len(unjudged):,} held-out windows are not counted: the other parts have no speed "
            "near theirs. Record the lowest and highest speeds again on another day to test them."
        )
    if (slow := sum(own.exceeds(_LARGE_RISE_DB) for own in sensitivity)) > len(sensitivity) / 2:
        warnings.append(
            f"In {slow} of {len(sensitivity)} bands a rise of {_LARGE_RISE_DB:g} dB, four times "
            "the amplitude, can pass for normal."
        )
    return results.with_warnings(warnings)


def _fit_ensemble(
    holdout: Holdout, options: PumpOptions, results: PumpResult
) -> tuple[PumpResult, dict[str, Stored]]:
    split, speeds_rpm = holdout.split, holdout.survey.speed_rpm
    with progress("Preparing the views"):
        # A baseline never comes here, and so needs no TensorFlow.
        from trainer.pump.ensemble import EnsembleTrainer
        from trainer.pump.evaluation import evaluate

        trainer = EnsembleTrainer(split, holdout.signal, speeds_rpm, holdout.classes, options)
    trainer.choose_members()
    rough = fine = None
    if split.folds:
        rough = trainer.rough_stage()
        tried = None if options.quick else trainer.fine_stage(rough)
        fine = tried if tried and trainer.fine_helps(tried, rough) else None
        evaluation, predicted = evaluate(trainer, rough, tried, fine or rough)
        outcome = holdout.outcome(predicted)
        results = replace(results, outcome=outcome, evaluation=evaluation)
    model, scaling = trainer.refit(rough, with_fine=fine is not None)
    results = replace(
        results.with_warnings(split.warnings()),
        views=tuple(trainer.layout),
        search=trainer.trials,
        losses={name: np.round(curve, 3).tolist() for name, curve in trainer.curves.items()},
    )
    files = {ENSEMBLE_FILE: model.save, SCALING_FILE: vars(scaling), SPLIT_FILE: split.listing()}
    return results, files
