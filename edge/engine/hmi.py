"""The one integer that an HMI maps to a colour."""

from collections.abc import Collection

from edge.domain.decision import UNKNOWN, Quality, Verdict
from edge.domain.messages import Code

_BY_QUALITY = {
    Quality.STOPPED: Code.STOPPED,
    Quality.STALE: Code.STALE,
    Quality.SENSOR_FAULT: Code.SENSOR_FAULT,
    Quality.UNFAMILIAR: Code.UNFAMILIAR,
}
_BY_ALARM = {
    "fault": Code.FAULT,
    "limit": Code.LIMIT,
    "still": Code.STILL,
    "stopped": Code.STOPPED,
    "unfamiliar": Code.UNFAMILIAR,
    "unlearned": Code.UNFAMILIAR,
    "sensor_fault": Code.SENSOR_FAULT,
    "stale": Code.STALE,
}


def state_code(verdict: Verdict, alarms: Collection[str]) -> Code:
    """The gravest of the newest verdict and the active alarms."""
    if verdict.state != UNKNOWN:
        own = Code.FAULT if verdict.predicted else Code.NORMAL
    else:
        own = _BY_QUALITY.get(verdict.quality, Code.NO_MODEL)
    return max([own, *(_BY_ALARM.get(alarm.partition(":")[0], own) for alarm in alarms)])
