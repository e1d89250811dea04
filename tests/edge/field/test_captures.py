import numpy as np

from edge.domain.capture import Capture, CaptureInfo, decode_capture
from edge.domain.channels import Channel
from edge.field.captures import CaptureStore


def capture(number, reason):
    id_ = f"{number:012x}"
    info = CaptureInfo(
        id=id_,
        asset="a",
        reason=reason,
        event=id_,
        time="2026-01-01T00:00:00.000Z",
        span=(0, 25_000),
        rate_hz=2000,
        channels=[Channel("x", "g")],
        diagnosis=None,
    )
    return Capture(info, samples=np.full((25_000, 1), number, np.float32))


def after_adding(folder, *captures, pulled=()):
    store = CaptureStore(folder, 350_000)  # room for three
    for number in pulled:
        store.mark_pulled(f"{number:012x}")
    for number, reason in captures:
        store.add(capture(number, reason))
    store.close()
    return [int(kept.id, 16) for kept in store.listing()], store.dropped


def test_pulled_captures_go_first_then_routine_ones_and_alarms_last(tmp_path):
    assert after_adding(tmp_path, (1, "alarm"), (2, "alarm"), (3, "schedule")) == ([1, 2, 3], 0)
    assert after_adding(tmp_path, (4, "unfamiliar"), pulled=[2]) == ([1, 3, 4], 0)
    assert after_adding(tmp_path, (5, "alarm")) == ([1, 4, 5], 1)
    assert after_adding(tmp_path, (6, "schedule")) == ([1, 4, 5], 1)
    assert after_adding(tmp_path, (7, "alarm"), (8, "alarm")) == ([5, 7, 8], 2)
    assert len(list(tmp_path.iterdir())) == 3


def test_a_store_full_of_pulled_alarms_still_takes_routine_captures(tmp_path):
    after_adding(tmp_path, (1, "alarm"), (2, "alarm"), (3, "alarm"))
    routine = (4, "schedule"), (5, "schedule")
    assert after_adding(tmp_path, *routine, pulled=[1, 2, 3]) == ([3, 4, 5], 0)


def test_a_capture_keeps_its_samples_names_and_units():
    original = capture(7, "alarm")
    read = decode_capture(original.encode())
    assert read.info == original.info
    np.testing.assert_array_equal(read.samples, original.samples)
