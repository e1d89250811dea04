"""A valve model directory to the contents of a bundle, or to plain C."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from m2cgen.interpreters import CInterpreter

from codegen.forest.assembler import ForestAssembler
from codegen.forest.toolchain import compile_library, table_source, targets
from codegen.forest.trees import FOREST_FILE, Trees
from codegen.modeldir import SPEC_FILE, read_arrays, read_recipe, read_record
from codegen.packing import Contents
from edge.forest.familiarity import RowFamiliarity
from edge.forest.native import VOTES_PER_TREE, library_name
from edge.forest.spec import (
    EXPECTATION_FILE,
    FAMILIARITY_FILE,
    KNOWN_ANSWERS_FILE,
    ForestSpec,
    KnownAnswers,
    feature_names,
)
from edge.valve.expectation import Expectation

_PREFACE = """\
/* A valvewatch forest, rendered by m2cgen.
 *
 * valve_votes(input, output) writes the summed votes of each class, {whole} in all.
 * Round each input to float first, and give NAN for a gap or a new category.
 * The class is the j with the least sum over i of output[i] * cost[i][j]; the later on a tie.
 * This file does not judge whether a row is familiar or a sensor has failed.
 *
{lines}
 */
"""


def compile_model(model_dir: Path) -> Contents:
    recipe, spec = read_recipe(model_dir), read_record(model_dir / SPEC_FILE, ForestSpec)
    read_record(model_dir / KNOWN_ANSWERS_FILE, KnownAnswers)
    read_arrays(model_dir / FAMILIARITY_FILE, RowFamiliarity)
    names = [FAMILIARITY_FILE, KNOWN_ANSWERS_FILE]
    if spec.version > 1:
        read_arrays(model_dir / EXPECTATION_FILE, Expectation.from_arrays)
        names.append(EXPECTATION_FILE)
    files = {name: (model_dir / name).read_bytes() for name in names}
    manifest = recipe.manifest(spec.model_dump(mode="json"))
    if recipe.baseline:
        return Contents(manifest, files)
    trees = read_arrays(model_dir / FOREST_FILE, Trees)
    tables, platforms = table_source(trees, len(spec.forest_inputs)), targets()
    with ThreadPoolExecutor() as pool:
        libraries = list(
            pool.map(lambda target: compile_library(tables, target), platforms.values())
        )
    files |= dict(zip(map(library_name, platforms), libraries, strict=True))
    note = (
        f"Compiled {len(trees.roots)} trees, {len(trees.skip):,} nodes, for {', '.join(platforms)}"
    )
    return Contents(manifest, files, (note,))


def export_c(model_dir: Path) -> str:
    """The forest as m2cgen's own if/else C, under a comment that says how to call it."""
    spec = read_record(model_dir / SPEC_FILE, ForestSpec)
    trees = read_arrays(model_dir / FOREST_FILE, Trees)
    names = feature_names([column.name for column in spec.columns], spec.rolling)
    lines = []
    for at, feature in enumerate(spec.forest_inputs):
        levels = spec.columns[spec.sources[feature]].levels
        index = "" if levels is None else f", as an index into {_quoted(levels)}"
        lines.append(f"input[{at}] is {_quoted(names[feature])}{index}")
    if spec.given:
        lines.append("A measurement goes in less its expected value, which is not worked out here.")
    if spec.rolling:
        lines.append(f"Levels and trends are over the last {spec.history} rows.")
    for at, name in enumerate(read_recipe(model_dir).classes.names):
        lines.append(
            f"output[{at}] is {_quoted(name)}; cost[{at}] = {list(spec.decision_costs[at])}"
        )
    listing = "\n".join(f" * {line}" for line in lines)
    return _PREFACE.format(whole=VOTES_PER_TREE * len(trees.roots), lines=listing) + stock_c(trees)


def stock_c(trees: Trees) -> str:
    """`void valve_votes(double *input, double *output)`"""
    interpreter = CInterpreter(indent=1, function_name="valve_votes")
    return str(interpreter.interpret(ForestAssembler(trees).assemble()))


def _quoted(text: object) -> str:
    """A user's text on one line, and unable to end a C comment or reorder what an editor shows."""
    quoted = json.dumps(text, ensure_ascii=False).replace("*", "\\u002a")
    return "".join(sign if sign.isprintable() else f"\\u{ord(sign):04x}" for sign in quoted)
