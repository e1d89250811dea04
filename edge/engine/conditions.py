"""Applies the rules to each assessment in turn, and keeps the little that they must remember."""

from collections.abc import Collection, Mapping

from edge.bundles.manifest import Manifest
from edge.config.asset import AssetConfig
from edge.domain.decision import Quality
from edge.domain.messages import ActiveAlarm
from edge.domain.observations import InputType
from edge.engine import rules
from edge.engine.alarms import INSTRUMENT_ALARMS, Condition
from edge.engine.assessment import Assessment, Motion, Reading
from edge.engine.duty import RunCommand
from edge.engine.rules import Mode
from edge.engine.weighing import ChangeWeigher, Weigher, fault_indication, unlearned_indication

_NO_READING = Reading()
_WINDOWS_TO_HAVE_RUN = 3  # a knock on a standby pump is no run


class ConditionTracker:
    def __init__(self, config: AssetConfig, active: Collection[str], now: float) -> None:
        self._bounds, self._has_command = rules.bounds_of(config.limits), bool(config.running)
        self._vibrates = config.input_type is InputType.VIBRATION
        self._before: Mapping[str, Reading] = {}
        self._running = 0
        self._ran_at = now if "stopped" in active else None
        self.use(None)

    @property
    def alarm_names(self) -> set[str]:
        """All that this config can raise."""
        names = {"fault", "unfamiliar", "unlearned", *INSTRUMENT_ALARMS}
        names |= self._bounds.keys()
        names |= {"still", "stopped"} if self._vibrates else set()
        return names - (set() if self._has_command else {"still", "run_signal"})

    @property
    def has_no_doubts(self) -> bool:
        """Whether no diagnosis has left anything in the sums."""
        return self._fault.is_empty and self._change.is_empty and self._unlearned.is_empty

    def use(self, manifest: Manifest | None) -> None:
        """One model's diagnoses prove nothing about another's."""
        self._manifest = manifest
        self._fault, self._change, self._unlearned = Weigher(), ChangeWeigher(), Weigher()
        self._weighed: object = None

    def resume(self, alarm: ActiveAlarm, shown_s: float) -> None:
        """The model's `unfamiliar` alarm from before a restart, which low load must not ease."""
        self._change.resume(alarm.grade, shown_s)

    def judge(
        self, assessment: Assessment, command: RunCommand, active: Mapping[str, ActiveAlarm]
    ) -> tuple[Mode, dict[str, Condition]]:
        readings, verdict, motion = assessment.readings, assessment.verdict, assessment.motion
        above = any(
            bound.is_high and bound.excess(readings.get(bound.quantity, _NO_READING)) > 0
            for bound, *_ in self._bounds.values()
        )
        mode = rules.mode(command, motion, above)
        found = {"sensor_fault": rules.sensor_fault(assessment, mode)}
        if mode is Mode.JUDGED:
            found |= self._of_model(assessment, active)
        before = self._before if assessment.span else {}
        self._before = readings
        for alarm, levels in self._bounds.items():
            if rules.watches(levels[0], command, verdict.quality):
                pair = (each.get(levels[0].quantity, _NO_READING) for each in (readings, before))
                reading, earlier = pair
                found[alarm] = rules.gravest_level(
                    levels, reading, earlier, active.get(alarm), mode
                )
        sound = not assessment.defect and verdict.quality is not Quality.STALE
        if self._has_command:
            found["run_signal"] = rules.run_signal(command, mode, sound)
        if self._vibrates:
            found["stopped"] = rules.unexplained_stop(command, motion, self._stopped_s(assessment))
            if self._has_command:
                found["still"] = rules.still(command, motion, sound)
        return mode, found

    def _of_model(
        self, assessment: Assessment, active: Mapping[str, ActiveAlarm]
    ) -> dict[str, Condition]:
        if (manifest := self._manifest) is None:
            return {}
        verdict, interval_s = assessment.verdict, assessment.interval_s * assessment.sparseness
        content = assessment.content or verdict.deviation
        repeated, self._weighed = content == self._weighed, content
        faulty = self._fault.weigh(
            fault_indication(verdict, manifest.calibration), interval_s, repeated
        )
        change = self._change.weigh(verdict, interval_s, repeated)
        unlearned = self._unlearned.weigh(unlearned_indication(verdict), interval_s, repeated)
        return {
            "fault": rules.fault(verdict, faulty, manifest, change, active.get("fault")),
            "unfamiliar": rules.unfamiliar(verdict, change, faulty, active.get("unfamiliar")),
            "unlearned": rules.unlearned(verdict, unlearned),
        }

    def _stopped_s(self, assessment: Assessment) -> float | None:
        self._running = self._running + 1 if assessment.motion is Motion.RUNNING else 0
        if self._running >= _WINDOWS_TO_HAVE_RUN:
            self._ran_at = assessment.at
        return None if self._ran_at is None else assessment.at - self._ran_at
