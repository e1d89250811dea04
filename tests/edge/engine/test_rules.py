"""Each rule against its table of cases."""

import math

import pytest

from edge.bundles.manifest import Manifest
from edge.config.asset import Limit
from edge.domain.calibration import Calibration
from edge.domain.decision import Classes, Quality, Verdict, default_costs
from edge.engine import rules
from edge.engine.alarms import Cause
from edge.engine.assessment import Assessment, Motion, Reading
from edge.engine.duty import RunCommand
from edge.engine.motion import by_level
from edge.engine.rules import Mode
from edge.engine.weighing import (
    Confidence,
    WeighedChange,
    Weigher,
    change_indication,
    fault_indication,
)

NAMES = ("normal", "mild", "bad", "worst")
CLASSES = Classes(names=NAMES, costs=default_costs(4).tolist(), ordered=True)
MANIFEST = Manifest(kind="valve", classes=CLASSES, unvalidated=("worst",), spec={})
(HIGH,), (LOW,) = rules.bounds_of({"x": [Limit(high=10, low=2, deadband=1)]}).values()


def outcome(condition):
    if isinstance(condition, Cause):
        return "urgent" if condition.urgent else condition.severity
    return condition.value


def cases(table):
    return pytest.mark.parametrize(
        "case", [line.split() for line in table.strip().splitlines()], ids="-".join
    )


@cases("""
    on          still    0  judged
    none        still    0  judged
    chattering  still    0  judged
    garbled     still    0  judged
    settling    running  1  settling
    off         still    0  off
    off         faint    0  off
    off         unknown  0  off
    off         running  0  judged
    off         still    1  judged
""")
def test_only_an_off_command_that_nothing_contradicts_excuses_a_machine(case):
    command, motion, above, expected = case
    assert rules.mode(RunCommand(command), Motion(motion), above == "1") is Mode(expected)


@cases("""
    1  good          proven   medium    mild
    2  good          proven   high      bad
    3  good          proven   critical  unvalidated
    2  unfamiliar    proven   high      guess
    2  sensor_fault  proven   high      guess
    2  stale         proven   high      guess
    2  good          lasting  low       weak
    2  good          doubted  unknown   -
    0  good          none     absent    -
""")
def test_a_fault_is_as_severe_as_its_class_and_says_its_doubts(case):
    predicted, quality, belief, expected, word = case
    found = rules.fault(
        Verdict(NAMES, Quality(quality), int(predicted)),
        Confidence(belief),
        MANIFEST,
        WeighedChange(None, 0),
        None,
    )
    assert outcome(found) == expected
    if isinstance(found, Cause):
        assert word in found.detail
        assert (found.predicted, found.at_least) == (NAMES[int(predicted)], quality != "good")


@cases("""
    proven   medium
    lasting  low
    doubted  unknown
    none     absent
""")
def test_unfamiliar_input_alarms_once_it_is_believed(case):
    verdict = Verdict(NAMES, Quality.UNFAMILIAR, distance=2)
    change = WeighedChange(Confidence(case[0]), 2 if case[0] == "proven" else 0)
    assert outcome(rules.unfamiliar(verdict, change, None, None)) == case[1]


@cases("""
    good          -     judged    absent
    sensor_fault  flat  judged    medium
    good          flat  judged    medium
    stale         -     judged    unknown
    sensor_fault  flat  off       unknown
    good          -     settling  unknown
""")
def test_a_defect_is_a_sensor_fault_unless_the_machine_rests(case):
    quality, defect, mode, expected = case
    assessment = Assessment(Verdict((), Quality(quality)), 0, defect=defect.strip("-") or None)
    assert outcome(rules.sensor_fault(assessment, Mode(mode))) == expected


@cases("""
    high  11   5    whole  idle    judged    high
    high  9.5  5    whole  idle    judged    absent
    high  9.5  5    whole  active  judged    high
    high  8.9  5    whole  active  judged    absent
    high  5    5    part   active  judged    unknown
    high  11   5    part   idle    judged    high
    high  nan  5    part   active  judged    unknown
    high  70   5    whole  idle    judged    high
    high  70   70   whole  idle    judged    urgent
    high  70   11   part   idle    judged    urgent
    high  29   29   whole  idle    settling  unknown
    high  70   70   whole  idle    settling  urgent
    low   1    5    whole  idle    judged    high
    low   0    0    whole  idle    judged    high
    low   0    0    whole  active  off       absent
    low   nan  0    part   active  off       unknown
""")
def test_a_limit_is_passed_by_any_value_and_kept_only_by_a_whole_one(case):
    side, now, before, whole, active, mode, expected = case
    readings = (Reading(float(v), float(v), whole == "whole") for v in (now, before))
    bound = HIGH if side == "high" else LOW
    assert outcome(rules.limit(bound, *readings, active == "active", Mode(mode))) == expected


@cases("""
    low   none  stopped  0
    low   on    stopped  1
    low   none  good     1
    high  none  stopped  1
""")
def test_an_unexplained_stop_leaves_low_limits_as_they_are(case):
    bound = HIGH if case[0] == "high" else LOW
    assert rules.watches(bound, RunCommand(case[1]), Quality(case[2])) == int(case[3])


@cases("""
    on        still    1  critical
    on        still    0  critical
    on        running  1  absent
    on        running  0  unknown
    off       still    1  absent
    off       unknown  0  unknown
    settling  running  1  unknown
    none      still    1  unknown
    none      running  1  absent
""")
def test_still_needs_an_on_command(case):
    assert outcome(rules.still(RunCommand(case[0]), Motion(case[1]), case[2] == "1")) == case[3]


@cases("""
    off         judged    1  medium
    off         judged    0  medium
    chattering  judged    1  medium
    garbled     judged    1  medium
    off         off       1  absent
    off         off       0  unknown
    on          judged    1  absent
    settling    settling  1  unknown
    none        judged    1  unknown
""")
def test_a_run_signal_that_cannot_be_right_is_alarmed(case):
    assert outcome(rules.run_signal(RunCommand(case[0]), Mode(case[1]), case[2] == "1")) == case[3]


@cases("""
    none  still    10    low
    none  still    3600  absent
    none  still    -     absent
    none  running  0     absent
    none  unknown  10    unknown
    off   still    10    absent
    on    still    10    absent
""")
def test_a_stop_is_noticed_for_an_hour_unless_a_command_explains_it(case):
    stopped_s = None if case[2] == "-" else float(case[2])
    assert (
        outcome(rules.unexplained_stop(RunCommand(case[0]), Motion(case[1]), stopped_s)) == case[3]
    )


@cases("""
    1.0   0  running
    0.5   0  faint
    0.07  0  still
    0.07  1  faint
""")
def test_motion_goes_by_level_and_impacts(case):
    assert by_level(float(case[0]), case[1] == "1") is Motion(case[2])


def diagnoses_to_proof(sign, interval_s, repeated=False):
    weigher = Weigher()
    beliefs = [weigher.weigh(sign, interval_s, repeated) for _ in range(200)]
    return beliefs.index(Confidence.PROVEN) + 1 if Confidence.PROVEN in beliefs else math.inf


@cases("""
    bad   0.0001  1        new   1
    mild  0.0001  1        new   7
    mild  0.0001  1        same  7
    mild  0.0001  2600000  new   1
    mild  0.1     1        new   15
    mild  0.1     600      new   9
    mild  0.1     1        same  inf
    mild  0.6     1        new   inf
""")
def test_a_diagnosis_counts_by_its_strength_against_what_healthy_input_gave(case):
    name, p_normal, interval_s, repeat, expected = case
    verdict = Verdict(NAMES, Quality.GOOD, NAMES.index(name), [float(p_normal)])
    sign = fault_indication(verdict, Calibration(usual=0, sure=4, confused=("mild",)))
    assert diagnoses_to_proof(sign, float(interval_s), repeat == "same") == float(expected)


@cases("""
    1.1  new   58
    1.4  new   9
    1.1  same  inf
    2    same  7
    5    new   1
""")
def test_input_counts_by_how_unfamiliar_it_is(case):
    sign = change_indication(Verdict(NAMES, Quality.UNFAMILIAR, distance=float(case[0])), 2)
    assert diagnoses_to_proof(sign, 1.0, case[1] == "same") == float(case[2])
