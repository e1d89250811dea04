import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from edge.domain.channels import Channel
from edge.domain.symptoms import Finding
from edge.errors import ValvewatchError
from edge.machinery.baseline import Baseline, fit_baseline
from edge.machinery.findings import examine
from edge.machinery.machine import Bearing, Machine
from edge.machinery.runs import cut, run_spectra
from edge.machinery.watch import Watch
from tests.edge.machinery.rig import Rig
from trainer.pump import simulator as pump

OUTER, INNER, BALL, CAGE = list(Finding)[:4]
CHANNELS = [Channel("casing", "m/s2")]
RIG = Rig()


def names(rig, signal, machine=None, against=None):
    pieces = cut(signal, rig.rate_hz, rig.stated_rpm)
    spectra = run_spectra(pieces, rig.rate_hz, rig.stated_rpm, CHANNELS, against and against.bands)
    found = examine(spectra, machine or rig.machine, CHANNELS, against)
    return [sign.symptom.finding for sign in found.signs]


def baseline(rig=RIG, **how):
    runs = [(rig.run(12, seed=99, **how), rig.stated_rpm)]
    return fit_baseline(runs, rig.rate_hz, CHANNELS, rig.machine)


@pytest.mark.parametrize("part", [OUTER, INNER, BALL, CAGE])
def test_each_part_is_named_though_the_stated_speed_is_off(part):
    rig = Rig(stated_rpm=1380)
    assert names(rig, rig.run(damage=part, size=1.5)) == [part]


def test_on_random_rigs_most_races_are_named_and_nothing_wrongly():
    rng, right = np.random.default_rng(7), 0
    for seed in range(15):
        rig = Rig.draw(rng)
        assert names(rig, rig.run(4, seed=seed)) == []
        for part in (OUTER, INNER):
            found = names(rig, rig.run(4, part, seed=seed))
            assert set(found) <= {part, Finding.BEARING}
            right += found == [part]
    assert right >= 21


@pytest.mark.parametrize(("part", "said"), [(OUTER, OUTER), (INNER, INNER), (BALL, "bearing")])
def test_with_no_geometry_sidebands_name_a_race(part, said):
    assert names(RIG, RIG.run(damage=part, size=1.5), Machine()) == [said]


def test_impacts_that_fit_no_listed_bearing_count_only_once_they_have_risen():
    other = Machine(bearing=[Bearing(orders={"outer": 4.2, "inner": 5.8})])
    signal = RIG.run(damage=OUTER)
    assert names(RIG, signal, other) == []
    assert names(RIG, signal, other, baseline()) == ["bearing"]


def test_two_parts_at_one_order_are_not_told_apart():
    both = Machine(bearing=[Bearing(orders={"outer": 3.58}), Bearing(orders={"inner": 3.6})])
    assert names(RIG, RIG.run(damage=OUTER), both) == ["bearing"]


def test_a_race_may_lock_to_the_shaft_but_vanes_and_mains_are_no_race():
    def rig(order, vanes):
        bearing = Bearing(orders={"outer": order})
        return Rig(bearing=bearing, vanes=vanes, slip=0, jitter=0)

    for struck, said in ((rig(3, 7), [OUTER]), (rig(3, 3), []), (rig(100 / 24.5, 7), [])):
        assert names(struck, struck.run(damage=OUTER)) == said


@pytest.mark.parametrize(
    ("said", "change"),
    [
        ("shaft_1x", lambda size: {"mm_s": {1: size}}),
        ("shaft_2x", lambda size: {"mm_s": {2: size}}),
        ("vane_pass", lambda size: {"mm_s": {6: size}}),
        ("looseness", lambda size: {"mm_s": dict.fromkeys((3, 4, 5, 7), size / 2)}),
        ("electrical", lambda size: {"hum_mm_s": size}),
    ],
)
def test_a_line_counts_when_it_is_large_or_has_risen(said, change):
    assert names(RIG, RIG.run(**change(6))) == [said]
    assert names(RIG, RIG.run(**change(3))) == []
    assert names(RIG, RIG.run(**change(3)), against=baseline()) == [said]
    assert names(RIG, RIG.run(**change(3)), against=baseline(**change(2))) == []


def test_another_gain_names_nothing():
    assert names(RIG, 10 * RIG.run(), against=baseline()) == []


def test_a_baseline_shows_faint_damage_and_masks_what_was_always_there():
    faint = RIG.run(damage=OUTER, size=0.27)
    assert names(RIG, faint) == []
    assert names(RIG, faint, against=baseline()) == [OUTER]
    assert names(RIG, RIG.run(damage=OUTER), against=baseline(damage=OUTER)) == []


def test_at_an_unlearned_speed_only_what_is_clear_counts():
    rig = replace(RIG, rpm=1180, stated_rpm=1200)
    assert names(rig, rig.run(mm_s={1: 3}), against=baseline()) == []
    assert names(rig, rig.run(damage=OUTER), against=baseline()) == [OUTER]


def test_a_baseline_is_stored_whole():
    fitted = baseline()
    stored = fitted.to_bytes()
    np.testing.assert_equal(vars(Baseline.from_bytes(stored)), vars(fitted))
    for damaged in (b"", stored[:-99], stored[:999] + bytes(99) + stored[1098:]):
        with pytest.raises(ValvewatchError, match="damaged"):
            Baseline.from_bytes(damaged)


def test_runs_that_show_no_orders_give_no_baseline():
    runs = [(RIG.run(0.2), 1450), (RIG.run(2), 0)]
    assert fit_baseline(runs, RIG.rate_hz, CHANNELS, Machine()) is None


@pytest.fixture
def watch():
    runs = [(pump.simulate_state("normal", 12, seed).T, 1450) for seed in range(3)]
    return Watch(fit_baseline(runs, 2000, pump.CHANNELS, RIG.machine), 2000, pump.CHANNELS)


def follow(watch, state, seconds, window=2380, rpm=1450):
    signal = pump.simulate_state(state, seconds, seed=50).T
    return [
        tuple(sign.symptom for sign in watch.feed(signal[:, end - window : end], rpm))
        for end in range(window, signal.shape[1] + 1, window)
    ]


@pytest.mark.parametrize("window", [256, 2380, 8000])
def test_a_watch_names_a_fault_while_it_lasts(watch, window):
    assert not any(follow(watch, "normal", 60, window))
    (symptom,) = follow(watch, "lubrication_failure", 40, window)[-1]
    assert (symptom.severity, symptom.finding) == (2, OUTER)
    assert re.match(
        rf"outer race of the drive-end bearing, on {symptom.where}: 86 Hz and \w+ harmonics, "
        r"up \d+ dB; usual causes: ",
        symptom.text,
    )
    assert symptom.where.startswith("pump-")
    assert follow(watch, "normal", 200, window)[-1] == ()


def test_a_watch_forgets_at_a_stop_and_looks_at_no_standing_shaft(watch):
    assert follow(watch, "shaft_deviation", 3)[-1][0].finding == "shaft_2x"
    watch.forget()
    for rpm in (0, -1, np.nan, 1e9):
        assert not any(follow(watch, "shaft_deviation", 3, rpm=rpm))


def test_a_level_that_keeps_stepping_is_looked_at_only_now_and_then(watch):
    windows = np.split(pump.simulate_state("lubrication_failure", 119, seed=5).T, 100, axis=1)
    found = [watch.feed(own, 1450, 10.0 * (i % 4 < 1)) for i, own in enumerate(windows)]
    looks = [signs is not before for before, signs in pairwise(found)]
    assert all(looks[:20]) and 8 <= sum(looks[-50:]) <= 13
