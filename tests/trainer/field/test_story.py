from tests.story import tell_story
from trainer.pump.simulator import RATE_HZ, simulate_state


def test_a_new_fault_goes_from_unfamiliar_to_named_and_rollback_undoes_it(station, valvewatch):
    def runs(state, *seeds):
        return [simulate_state(state, 23.8, seed, severity=1) for seed in seeds]

    states, alarms, advice, _ = tell_story(
        valvewatch,
        station,
        RATE_HZ,
        healthy=runs("normal", 1, 2, 3),
        faulty=runs("shaft_deviation", 4, 5),
        later_healthy=runs("normal", 6),
        later_faulty=runs("shaft_deviation", 7),
        fault="misaligned",
    )
    assert alarms == ["raised", "cleared"] * 2
    assert "Keep the candidate: its mistakes cost less" in advice
    healthy, faulty = states["retrained"]
    assert healthy.count("normal") >= 15
    assert set(faulty) == {"misaligned"}
    assert set(states["baseline"][1]) == {"unknown"}
    assert states["rolled back"] == states["baseline"]
