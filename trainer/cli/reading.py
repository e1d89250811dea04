"""The options that settle what a file leaves open."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from trainer.cli.options import POSITIVE, comma_list

_MARKS = {"point": ".", "comma": ",", ".": ".", ",": ","}
_PLAIN = ("dates", "sheet", "header", "encoding", "tag", "good", "hold_s")
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def recording_options(command: Callable[..., None]) -> Callable[..., None]:
    """Passes `rate_hz`, `channels` and `unit`, which are fields of an `Entry`."""
    unsaid = "if it does not say."
    options = (
        click.option("--unit", metavar="UNIT", help=f"The file's unit, such as g, {unsaid}"),
        click.option(
            "--channels", metavar="A,B", callback=comma_list, help="By name, or position from 0."
        ),
        click.option(
            "--rate", "rate_hz", type=POSITIVE, metavar="HZ", help=f"The file's rate, {unsaid}"
        ),
    )
    for option in options:
        command = option(command)
    return command


def read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Passes `reading`, a `ReadOptions`, to a command that reads users' files."""

    @click.option(
        "--decimal",
        type=click.Choice(list(_MARKS)),
        metavar="point|comma",
        help="The decimal mark, where 1,234 could be either.",
    )
    @click.option(
        "--dates",
        type=click.Choice(["dmy", "mdy", "ymd"], case_sensitive=False),
        help="The order of day, month and year.",
    )
    @click.option("--sheet", metavar="NAME", help="The sheet of a workbook.")
    @click.option(
        "--header",
        type=click.IntRange(0, 100_000),
        metavar="LINE",
        help="The line with the column names; 0 for none.",
    )
    @click.option("--separator", metavar="CHAR", help="Between cells: a character, tab or space.")
    @click.option("--encoding", metavar="NAME", help="The text encoding, such as big5 or cp1251.")
    @click.option("--tag", metavar="COL", help="The column that names each row's tag, or none.")
    @click.option(
        "--good", metavar="A,B", callback=comma_list, help="The quality codes of good values."
    )
    @click.option(
        "--hold",
        "hold_s",
        type=click.FloatRange(0),
        metavar="SECONDS",
        help="How long a tag's last value is carried forward.",
    )
    @wraps(command)
    def gathered(**given: Any) -> None:
        from trainer.readers import ReadOptions

        decimal: Any = _MARKS.get(given.pop("decimal"))
        separator = given.pop("separator")
        reading = ReadOptions(
            decimal=decimal,
            separator=_SEPARATORS.get(separator, separator),
            **{name: given.pop(name) for name in _PLAIN},
        )
        command(reading=reading, **given)

    return gathered
