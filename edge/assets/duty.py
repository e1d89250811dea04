"""Whether a machine is meant to run: duty and standby pumps swap, and that is no fault."""

import math
from collections.abc import Mapping, Sequence

from edge.config import Running
from edge.names import fold
from edge.sources.base import Row

_WORDS = {
    **dict.fromkeys(("1", "1.0", "true", "on", "run", "running", "运行"), True),
    **dict.fromkeys(("0", "0.0", "false", "off", "stop", "stopped", "停止"), False),
}
STILL_MM_S = 0.2  # a twelfth of the level up to which ISO 10816-7 counts a pump as new
_STILL_SHARE = 0.1  # of the level seen while running
_LEVEL_SMOOTHING = 0.02


class Duty:
    def __init__(self, settings: Running) -> None:
        self._settings = settings
        self._command: bool | None = None
        self._heard_at = self._settled_at = -math.inf
        self._running_level = 0.0

    def hear(self, row: Row, now: float) -> bool:
        """Take a run command, and say whether it could be understood."""
        values = {fold(name): value for name, value in row.values.items()}
        if len(values) > 1:
            column = fold(self._settings.source.column_names[0])
            values = {column: values.get(column, values.get("value"))}
        command = _WORDS.get(fold(str(next(iter(values.values()), None))))
        if command not in (None, self._command) and (row.live or self._command is not None):
            self._settled_at = now + self._settings.settle
        if command is not None:
            self._command, self._heard_at = command, now
        else:
            self._heard_at = -math.inf
        return command is not None

    def commanded(self, now: float) -> bool | None:
        """None if it is not known, and then nothing is excused."""
        return self._command if now - self._heard_at <= self._settings.source.max_age else None

    def settling(self, now: float) -> bool:
        return now < self._settled_at

    def is_still(self, measures: Sequence[Mapping[str, float]]) -> bool:
        """Whether a pump stands, for when no model knows its running level."""
        levels = [channel["rms"] for channel in measures if channel]
        velocities = [c["velocity_mm_s"] for c in measures if "velocity_mm_s" in c]
        if not levels:
            return False
        if self._settings.still_below is not None:
            return max(levels) < self._settings.still_below
        if velocities:
            return max(velocities) < STILL_MM_S
        if max(levels) < _STILL_SHARE * self._running_level:
            return True
        weight = _LEVEL_SMOOTHING if self._running_level else 1.0
        self._running_level += weight * (max(levels) - self._running_level)
        return False
