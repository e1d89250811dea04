"""How a user's mistake is raised and shown."""

from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from pydantic import ValidationError


class ValvewatchError(Exception):
    """A mistake that the user can mend. The message names the place, the cause and the remedy."""


def explain(error: "ValidationError") -> str:
    """One line for a pydantic error. It quotes no value, since one may be a secret."""
    problems = []
    for problem in error.errors()[:5]:
        place = ".".join(str(step) for step in problem["loc"])
        cause = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            cause = "unknown key"
        problems.append(f"{place}: {cause}" if place else cause)
    return "; ".join(problems)


class PlainErrors(click.Group):
    """A command group that shows a user's mistake as one line, without a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ValvewatchError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise  # click ends quietly when the reader has left
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{place}{error.strerror or error}") from error
        except ValueError as error:
            from pydantic import ValidationError

            if not isinstance(error, ValidationError):
                raise
            raise click.ClickException(explain(error)) from error  # an argument out of range
