from tests.faults import FAULTS, run_faults


def test_a_short_fault_run_loses_nothing_and_calls_no_bad_input_normal(
    program, tmp_path, public_key, valve, pump
):
    audit = run_faults(program("mosquitto"), tmp_path, public_key, valve.bundle, pump.bundle, 24, 1)
    assert set(audit.faults) == set(FAULTS)
    assert min(audit.journaled, audit.inputs, audit.bad_diagnoses) > 0
    assert (audit.lost, audit.reused, audit.holes, audit.unaccounted, audit.bad_shown_normal) == (
        0,
    ) * 5
