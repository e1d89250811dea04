"""Options that several commands share."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
NEW_PATH = click.Path(path_type=Path)
POSITIVE = click.FloatRange(0, 1e9, min_open=True)

seed_option = click.option(
    "--seed", type=click.IntRange(0, 2**31 - 1), default=0, metavar="N", help="Random seed."
)
quick_option = click.option("--quick", is_flag=True, help="No search, and short training.")


def comma_list(_: click.Context, __: click.Parameter, text: str | None) -> tuple[str, ...] | None:
    """The callback of an `A,B,C` option."""
    return None if text is None else tuple(part.strip() for part in text.split(","))


def train_options(command: Callable[..., None]) -> Callable[..., None]:
    """Passes `out`, `seed`, `quick`, `asset` and `classes` to a `train` command."""

    @click.option("--out", type=NEW_PATH, required=True, metavar="DIR", help="New model directory.")
    @click.option("--normal", metavar="NAME", help="The healthy class, if not called normal or ok.")
    @click.option(
        "--order", metavar="A,B,C", callback=comma_list, help="Classes by rising severity."
    )
    @click.option("--costs", type=FILE, help="Cost table: true classes down, predicted across.")
    @click.option("--baseline", is_flag=True, help="Take unlabelled data as healthy.")
    @seed_option
    @quick_option
    @click.option("--asset", metavar="NAME", help="The machine, for the report's heading.")
    @wraps(command)
    def gathered(**given: Any) -> None:
        from edge.basics.files import require_empty
        from trainer.classes import ClassOptions

        require_empty(given["out"])
        chosen = {name: given.pop(name) for name in ("normal", "order", "costs", "baseline")}
        command(classes=ClassOptions(**chosen), **given)

    return gathered
