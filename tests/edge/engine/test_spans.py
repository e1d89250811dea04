"""What a capture's span covers, and the event that it belongs to."""

import numpy as np
import pytest

from edge.domain.capture import Judgement, decode_capture
from edge.engine.spans import choose_span
from tests.edge.engine.bench import PUMP_SOURCE, Bench, plant_rows
from tests.station import tone

ROWS = 'source = { kind = "mqtt", topic = "t" }\n'
QUICK = ROWS + "captures = { rows_before = 5, rows_after = 5, every = 15 }\n"
LIMIT = "limits = { velocity_mm_s = { high = 6.6 } }\n"
WINDOW = 2380


def rows(*parts):
    """Pairs of a count, and how much hotter than usual."""
    return [row for at, (n, hotter) in enumerate(parts) for row in plant_rows(n, at, hotter)]


def hot_in_span(capture):
    return [row["temp"] > 55 for _, row in capture.rows[slice(*capture.info.span)]]


def with_reason(bench, reason):
    return [capture for capture in bench.captures if capture.info.reason == reason]


def test_each_row_has_its_own_verdict_in_the_stored_capture(classifier):
    bench = Bench(ROWS + "captures = { rows_before = 20, rows_after = 5, every = 0 }", classifier)
    bench.feed(rows((30, 0), (8, 25), (10, 0)))
    capture = decode_capture(bench.captures[0].encode())
    assert capture.verdicts == bench.captures[0].verdicts
    assert [(v.start, v.stop) for v in capture.verdicts] == [
        (at, at + 1) for at in range(len(capture.rows))
    ]
    for (_, row), verdict in zip(capture.rows, capture.verdicts, strict=True):
        hot = ("hot", "abnormal", ("fault",))
        expected = hot if row["temp"] > 55 else ("normal", "normal", ())
        assert (verdict.state, verdict.judged, verdict.conditions) == expected
        assert (verdict.deviation > 4.5) == (verdict.state == "hot")
    assert (capture.info.alarms, hot_in_span(capture)) == (("fault",), [True] * 8)


def test_healthy_running_under_a_standing_alarm_is_no_part_of_its_event(classifier):
    bench = Bench(QUICK + "alarms = { off_delay = 600 }", classifier)
    bench.feed(rows((12, 0), (40, 25), (40, 0)))
    assert "fault" in bench.active
    (alarm,) = with_reason(bench, "alarm")
    routine = with_reason(bench, "schedule")
    assert [all(hot_in_span(c)) for c in routine].count(True) >= 1
    assert not any(hot_in_span(routine[-1]))
    for capture in routine:
        assert (capture.info.event == alarm.info.event) == any(hot_in_span(capture))


@pytest.mark.parametrize("onset", range(1, 10))
def test_a_routine_span_holds_one_kind_of_row_and_its_diagnosis_is_of_that(classifier, onset):
    bench = Bench(QUICK + "alarms = { on_delay = 600 }", classifier)
    bench.feed(rows((onset, 0), (3, 25), (10, 0)))
    (capture,) = bench.captures
    (is_hot,) = set(hot_in_span(capture))
    assert capture.info.diagnosis.state == ("hot" if is_hot else "normal")


def test_an_alarms_span_leaves_out_an_earlier_event_and_a_second_alarm_gets_its_own(classifier):
    bench = Bench(ROWS + "alarms = { on_delay = 2, off_delay = 2 }", classifier)
    bench.feed(rows((10, 0), (20, 25), (10, 0), (6, 25), (70, 0)))
    first, second = with_reason(bench, "alarm")
    assert (hot_in_span(first), hot_in_span(second)) == ([True] * 20, [True] * 6)
    assert first.info.event != second.info.event


@pytest.mark.parametrize(
    ("states", "trigger", "span"),
    [("..aabaabaa.", 3, "aabaabaa"), ("..aaaabbbbbb", 4, "aaaa"), ("..aaaabbbbbb", 9, "bbbbbb")],
)
def test_an_alarms_span_takes_in_wavering_but_no_fault_before_or_after(states, trigger, span):
    verdicts = [
        Judgement(start=at, stop=at + 1, judged=judged, state=state, quality="good")
        for at, state in enumerate(states)
        for judged in ["normal" if state == "." else "abnormal"]
    ]
    assert "".join(states[at] for at in choose_span(verdicts, trigger, "alarm")) == span


def test_a_routine_span_leaves_out_standstill_and_the_run_up():
    bench = Bench("captures = { before = 10, after = 10 }\n" + PUMP_SOURCE)
    bench.play(np.concatenate([tone(20, amplitude=0.01), tone(15)]))
    (capture,) = bench.captures
    start, stop = capture.info.span
    assert (capture.verdicts[0].judged, capture.info.judged) == ("stopped", "unjudged")
    assert stop - start >= 7 * WINDOW
    assert capture.samples[start:stop, 0][: 7 * WINDOW].reshape(-1, 140).std(axis=1).min() > 0.6


def test_steady_running_is_covered_whole():
    bench = Bench("captures = { before = 3, after = 3 }\n" + PUMP_SOURCE)
    bench.play(tone(10))
    (capture,) = bench.captures
    assert capture.info.span == (0, len(capture.samples))


def test_a_sensor_that_dies_during_an_alarm_is_in_neither_its_span_nor_its_event():
    bench = Bench("captures = { every = 0 }\n" + LIMIT + PUMP_SOURCE)
    shaking = tone(1.19 * 8, amplitude=4)
    dead = tone(30, amplitude=4) * np.float32([0, 1, 1, 1])
    bench.play(np.concatenate([tone(1.19 * 5), shaking, dead]))
    bench.engine.close(bench.now)
    limit = bench.captures[0]
    np.testing.assert_array_equal(limit.samples[slice(*limit.info.span)], shaking)
    assert limit.info.judged == "abnormal"
    others = bench.captures[1:]
    assert [(c.info.alarms, c.info.judged) for c in others] == [(("sensor_fault",), "impaired")]
    assert others[0].info.event != limit.info.event
