"""How a user's mistake is raised and shown."""

import errno
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from pydantic import ValidationError
    from pydantic_core import ErrorDetails

# By pydantic's type of error, or else the first word of that.
_CAUSES = {
    "missing": "is missing; add it",
    "extra_forbidden": "unknown key; check its spelling and its section",
    "greater_than": "must be above {gt}",
    "greater_than_equal": "must be at least {ge}",
    "less_than": "must be below {lt}",
    "less_than_equal": "must be at most {le}",
    "too_short": "must list at least {min_length}",
    "too_long": "may list at most {max_length}",
    "string_too_short": "needs {min_length} or more characters",
    "string_too_long": "may have at most {max_length} characters",
    "string_pattern_mismatch": "is not written as the manual shows it",
    "json_invalid": "is not JSON ({error})",
    **dict.fromkeys(("literal", "enum"), "must be {expected}"),
    **dict.fromkeys(("float", "finite"), "must be a number, without a unit"),
    **dict.fromkeys(("string", "path"), "must be text, in quotation marks"),
    **dict.fromkeys(("tuple", "list", "set", "frozen"), "must be a list, in square brackets"),
    **dict.fromkeys(("dict", "model", "mapping", "dataclass"), "must be a table of keys"),
    "int": "must be a whole number",
    "bool": "must be true or false",
}
_OUT_OF_MEMORY = (
    "out of memory; close other programs, or use fewer rows, columns or recordings at a time"
)


class ValvewatchError(Exception):
    """A mistake that the user can mend. The message names the place, the cause and the remedy."""


def explain(error: "ValidationError", options: Mapping[str, str] | None = None) -> str:
    """One line for a pydantic error. It quotes no value, since one may be a secret.

    `options` maps a field to the command-line option that filled it.
    """
    found, problems = error.errors(), []
    # A list whose items were all refused is also called too short, which is not the mistake.
    parents = {problem["loc"][:n] for problem in found for n in range(len(problem["loc"]))}
    for problem in found:
        if problem["type"] != "too_short" or problem["loc"] not in parents:
            place = place_of(problem)
            option = (options or {}).get(place) or (options or {}).get(place.removesuffix("_s"))
            cause = _cause(problem, is_duration=place.endswith("_s"))
            problems.append(f"{option or place}: {cause}" if place else cause)
    return "; ".join(list(dict.fromkeys(problems))[:5])


def place_of(problem: "ErrorDetails") -> str:
    return ".".join(str(step) for step in problem["loc"] if "[" not in str(step))


def _cause(problem: "ErrorDetails", is_duration: bool) -> str:
    def shown(bound: object) -> object:
        if not isinstance(bound, int | float):
            return bound
        days = bound / timedelta(days=1).total_seconds()
        return f"{days:g} days" if is_duration and days and days.is_integer() else f"{bound:,.12g}"

    cause = _CAUSES.get(problem["type"]) or _CAUSES.get(problem["type"].partition("_")[0])
    if cause is None:
        return problem["msg"].removeprefix("Value error, ").replace("Input should", "must")
    return cause.format_map({key: shown(value) for key, value in problem.get("ctx", {}).items()})


def _options(command: click.Command | None) -> Iterator[tuple[str, str]]:
    for parameter in command.params if command else ():
        yield parameter.name or "", parameter.opts[0]
    for inner in getattr(command, "commands", {}).values():
        yield from _options(inner)


class PlainErrors(click.Group):
    """A command group that shows a user's mistake as one line, without a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ValvewatchError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise  # click ends quietly when the reader has left
        except MemoryError as error:
            raise click.ClickException(_OUT_OF_MEMORY) from error
        except OSError as error:
            if error.errno == errno.ENOMEM:
                raise click.ClickException(_OUT_OF_MEMORY) from error
            place = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{place}{error.strerror or error}") from error
        except ValueError as error:
            from pydantic import ValidationError

            if not isinstance(error, ValidationError):
                raise
            options = dict(_options(self.get_command(ctx, ctx.invoked_subcommand or "")))
            raise click.ClickException(explain(error, options)) from error  # one is out of range
        except Exception as error:
            if type(error).__name__ != "ResourceExhaustedError":  # TensorFlow's MemoryError
                raise
            raise click.ClickException(_OUT_OF_MEMORY) from error
