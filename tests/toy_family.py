"""A whole family of model in one module: a row is of the class whose mean is nearest."""

import json
from dataclasses import replace

import numpy as np

from codegen.modeldir import SPEC_FILE, file_digest, read_recipe
from codegen.packing import Contents
from edge.domain.decision import NO_CLASS, QUALITIES, Quality, Verdict, Verdicts, severities
from edge.domain.observations import InputType
from edge.errors import ValvewatchError
from edge.models.families import Family
from edge.valve.columns import Columns, InputColumn, RowSpec
from edge.valve.model import RowTable
from trainer.classes import class_indices, resolve_classes
from trainer.options import TrainOptions
from trainer.outcome import Outcome
from trainer.readers import read_table
from trainer.result import TrainingResult
from trainer.training import Fitted

FAMILY = Family(InputType.ROWS, __name__, __name__, __name__)
OPTIONS = TrainOptions


class Spec(RowSpec):
    means: list[list[float]]  # (classes, columns)
    spread: list[float]
    counts: list[int]


def _rows(entries, names):
    tables = [read_table(entry.file) for entry in entries]
    rows = [np.column_stack([table.column(name).values for name in names]) for table in tables]
    labels = [e.label for e, own in zip(entries, rows, strict=True) for _ in own]
    return np.vstack(rows), labels


def _fitted(spec, classes, entries):
    nothing = np.empty(0, np.intp)
    outcome = Outcome.of("rows", classes, *[nothing] * 4, [])
    result = TrainingResult(learned="Class means.", split="Nothing held out.", outcome=outcome)
    return Fitted(
        classes, result, {SPEC_FILE: spec}, {file_digest(e.file): e.label for e in entries}
    )


def fit(entries, options):
    names = [column.name for column in read_table(entries[0].file).columns]
    rows, labels = _rows(entries, names)
    classes = resolve_classes(labels, options.classes)
    members = [rows[class_indices(classes, labels) == at] for at in range(len(classes.names))]
    columns = [
        InputColumn(name=name, typical=own.mean(), seen=(own.min(), own.max()), normal=(0, 0))
        for name, own in zip(names, rows.T, strict=True)
    ]
    spec = Spec(
        columns=columns,
        means=[own.mean(axis=0).tolist() for own in members],
        spread=members[0].std(axis=0).tolist(),
        counts=list(map(len, members)),
    )
    return _fitted(spec, classes, entries)


def refit(parent, entries, options):
    spec = Spec.model_validate_json((parent.model_dir / SPEC_FILE).read_bytes())
    rows, labels = _rows(entries, [column.name for column in spec.columns])
    counts = np.zeros(len(parent.classes.names))
    sums, old = np.zeros((len(counts), rows.shape[1])), len(spec.counts)
    counts[:old], sums[:old] = spec.counts, np.array(spec.means) * np.array(spec.counts)[:, None]
    np.add.at(counts, class_indices(parent.classes, labels), 1)
    np.add.at(sums, class_indices(parent.classes, labels), rows)
    changes = {"means": (sums / counts[:, None]).tolist(), "counts": counts.astype(int).tolist()}
    return _fitted(spec.model_copy(update=changes), parent.classes, entries)


def compile_model(model_dir):
    spec = json.loads((model_dir / SPEC_FILE).read_bytes())
    return Contents(read_recipe(model_dir).manifest(spec), {})


class Model:
    """Having no history, it is its own stream."""

    tracked = ()

    def __init__(self, bundle):
        self.bundle, self.spec = bundle, Spec.model_validate(bundle.manifest.spec)
        self.columns = Columns(self.spec.columns)

    def self_test(self):
        means = np.array(self.spec.means, np.float32)
        if self.judge_table(RowTable.of(means)).state.tolist() != list(range(len(means))):
            raise ValvewatchError("the model fails its known answers")

    def judge_table(self, table):
        raw = table.raw
        offsets = np.nan_to_num((raw[:, None] - self.spec.means) / self.spec.spread)
        distances = np.linalg.norm(offsets, axis=2)
        deviation = distances.min(axis=1) / 6
        quality = np.where(deviation > 1, Quality.UNFAMILIAR.code, Quality.GOOD.code)
        quality[np.isnan(raw).any(axis=1)] = Quality.SENSOR_FAULT.code
        predicted = np.where(np.isnan(raw).all(axis=1), NO_CLASS, distances.argmin(axis=1))
        shares = np.eye(len(self.spec.means))[predicted]
        classes, blank = self.bundle.manifest.classes, np.full(len(raw), None)
        severity = severities(quality, predicted, 2 * (deviation > 1), classes)
        return Verdicts(
            classes.names, quality, predicted, shares, severity, deviation, blank, blank
        )

    def stream(self, machine=None):
        return self

    def reset(self):
        pass

    def diagnose(self, row):
        raw = self.columns.encode(self.columns.pick(row.input))
        self.columns.blank_sentinels(raw)
        found = self.judge_table(RowTable.of(raw[None]))
        verdict = Verdict(found.names, QUALITIES[found.quality[0]], int(found.predicted[0]))
        shares, deviation = found.probabilities[0].tolist(), float(found.deviation[0])
        return replace(verdict, probabilities=shares, distance=deviation, deviation=deviation)


load = Model
