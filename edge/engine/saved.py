"""One asset's small state, which the journal keeps across restarts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from edge.domain.messages import State
from edge.domain.outgoing import JournalEntry
from edge.domain.summaries import Summaries

T = TypeVar("T")


@dataclass(frozen=True)
class Output:
    journal: Callable[[JournalEntry | None, Mapping[str, str] | None], None]
    show: Callable[[State], None] | None
    restored: Mapping[str, str] | None  # what earlier runs saved; None if no run will follow
    heartbeat_s: float
    keep: Callable[[str, Summaries], None] | None = None  # an asset's hours


class SavedState:
    def __init__(self, asset: str, output: Output) -> None:
        self._asset, self._output = asset, output

    @property
    def is_kept(self) -> bool:
        return self._output.restored is not None

    def text(self, key: str) -> str | None:
        return (self._output.restored or {}).get(f"{self._asset}/{key}")

    def load(self, key: str, parse: Callable[[str], T], default: T) -> T:
        """What is damaged counts as absent, since it must not keep the gateway from starting."""
        try:
            return parse(self.text(key) or "")
        except ValueError:
            return default

    def save(self, key: str, value: str, entry: JournalEntry | None = None) -> None:
        """In one transaction with `entry`."""
        self._output.journal(entry, {f"{self._asset}/{key}": value})
