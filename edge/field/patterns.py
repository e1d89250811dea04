"""One command for all the assets whose names match a pattern, such as `valve-*`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from edge.field import commands as c


@dataclass(frozen=True)
class Outcome:
    asset: str
    ok: bool
    text: str


def assets_matching(send: c.Send, pattern: str) -> Sequence[str]:
    """The gateway is asked, since its status may be cut short. A plain name needs no asking."""
    return send(c.ListAssets(pattern=pattern)).assets if c.is_pattern(pattern) else [pattern]


def for_each(
    send: c.Send, assets: Sequence[str], action: Callable[[str], c.Action]
) -> Iterator[Outcome]:
    """A refusal holds up no other asset. A gateway that does not answer ends it."""
    for asset in assets:
        try:
            yield Outcome(asset, True, send(action(asset)).text)
        except c.RefusedError as error:
            yield Outcome(asset, False, str(error))


def install_on_each(
    send: c.Send, assets: Sequence[str], sha256: str, shadow: bool, force: bool
) -> Iterator[Outcome]:
    """Of a bundle that has been uploaded."""

    def install(asset: str) -> c.Install:
        more = asset != assets[-1]
        return c.Install(asset=asset, sha256=sha256, shadow=shadow, force=force, more=more)

    return for_each(send, assets, install)
