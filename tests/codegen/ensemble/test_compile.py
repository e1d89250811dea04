import io
import shutil
import zipfile
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from codegen.ensemble import compile as compiler
from codegen.ensemble.gate import agreement
from codegen.packing import npz_bytes
from edge.domain.decision import default_costs
from edge.ensemble.spec import ANSWERS_FILE, GRAPH_FILE, SCALING_FILE
from edge.errors import ValvewatchError
from edge.models.families import load_model
from trainer.inference import open_model


def test_the_graph_has_no_float_tensor(pump):
    graph = open_model(pump.bundle).bundle.read(GRAPH_FILE)
    tensors = Interpreter(model_content=graph).get_tensor_details()
    assert {np.dtype(tensor["dtype"]).kind for tensor in tensors} == {"i"}


@pytest.mark.parametrize(
    ("exact", "quantized", "expected"),
    [
        ([0.99, 0.01, 0], [0.95, 0.05, 0], (1, 1)),
        ([0.92, 0.08, 0], [0.90, 0.10, 0], (1, 0)),  # the alarm lies at 1/11
        ([0.95, 0.05, 0], [0.90, 0.10, 0], (0, 0)),
        ([0, 0.51, 0.49], [0, 0.45, 0.55], (1, 0)),
        ([0, 0.51, 0.49], [1, 0, 0], (0, 0)),  # a tie, but between other classes
    ],
)
def test_only_a_near_tie_is_excused(exact, quantized, expected):
    assert agreement(np.array([exact]), np.array([quantized]), default_costs(3)) == expected


def test_build_refuses_a_graph_that_was_calibrated_badly(pump, valvewatch, tmp_path, monkeypatch):
    @contextmanager
    def miscalibrating(model_file, converter=compiler._converter):
        with converter(model_file) as convert:
            yield lambda some, checks: convert(some[:3] / 30, checks)

    monkeypatch.setattr(compiler, "_converter", miscalibrating)
    result = valvewatch("build", pump.model_dir, "--out", tmp_path / "p.vwb", code=1)
    assert "99% is needed" in result.output
    assert not (tmp_path / "p.vwb").exists()


@pytest.mark.parametrize("name", ["spec.json", "data.npz", "scaling.npz", "familiarity.npz"])
def test_a_damaged_model_directory_gets_one_error(pump, valvewatch, tmp_path, name):
    copy = shutil.copytree(pump.model_dir, tmp_path / "model")
    (copy / name).write_bytes((copy / name).read_bytes()[:100])
    assert "damaged" in valvewatch("build", copy, "--out", tmp_path / "p.vwb", code=1).output


@pytest.mark.parametrize(("member", "array"), [(SCALING_FILE, "gain"), (ANSWERS_FILE, "distances")])
def test_known_answers_catch_wrong_arithmetic(pump, member, array):
    bundle = open_model(pump.bundle).bundle
    arrays = dict(bundle.arrays(member))
    changed = {member: npz_bytes(**{**arrays, array: -arrays[array]})}
    archive = zipfile.ZipFile(io.BytesIO(), "w")
    for name in bundle.members:
        archive.writestr(name, changed.get(name) or bundle.read(name))
    with pytest.raises(ValvewatchError, match="known answers"):
        load_model(replace(bundle, archive=archive))
