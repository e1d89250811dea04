import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import histories
from edge.basics.clock import DAY_S
from edge.domain.summaries import Level
from trainer.outlook.forecast import Forecast, Kind, NoForecast, forecast

LIMIT = [Level(value=10, severity="high")]
DAYS = np.arange(200 * 24) / 24
WEAR = np.maximum(DAYS - 80, 0) / 20  # 10 on day 280


def noise(size=0.3, count=DAYS.size):
    return np.random.default_rng(0).normal(0, size, count)


def days_of(values, levels=LIMIT, days=DAYS, **options):
    found = forecast(days * DAY_S, values, levels, Kind.RESIDUAL, **options)
    assert isinstance(found, Forecast), found
    assert days[-1] * DAY_S <= found.early_s <= found.likely_s <= found.late_s
    return found, found.likely_s / DAY_S


def test_the_range_holds_the_true_date_about_four_times_in_five():
    rng, held = np.random.default_rng(0), []
    for kind in ("linear", "quadratic", "exponential") * 50:
        own = histories.simulate(kind, rng)
        found = forecast(own.time_s, own.values, [Level(value=1, severity="high")], Kind.RESIDUAL)
        if isinstance(found, Forecast):
            held.append(found.early_s <= own.true_s <= found.late_s)
    assert len(held) > 135 and 0.7 <= np.mean(held) <= 0.9


@pytest.mark.parametrize("kind", histories.HEALTHY)
def test_what_is_not_wear_is_seldom_forecast(kind):
    rng = np.random.default_rng(0)
    drawn = (histories.simulate(kind, rng) for _ in range(40))
    found = (forecast(own.time_s, own.values, [Level(value=1, severity="high")]) for own in drawn)
    assert sum(isinstance(own, Forecast) for own in found) <= 2


def test_the_band_follows_the_wear_and_meets_the_limit_at_the_dates():
    found, day = days_of(WEAR + noise())
    band = found.band
    assert day == pytest.approx(280, abs=3) and found.value == pytest.approx(6, abs=0.1)
    assert band.time_s[0] / DAY_S == pytest.approx(80, abs=3) and not found.is_accelerating
    edges = {found.early_s: band.high, found.likely_s: band.middle, found.late_s: band.low}
    for time_s, edge in edges.items():
        assert np.interp(time_s, band.time_s, edge) == pytest.approx(10, abs=0.02)


def test_wear_with_no_noise_gets_its_date():
    assert days_of(WEAR)[1] == pytest.approx(280, abs=0.5)


def test_wear_that_speeds_up_is_not_taken_as_straight():
    found, day = days_of(10 * np.expm1(DAYS / 50) / np.expm1(230 / 50) + noise())
    assert day == pytest.approx(230, abs=3) and found.is_accelerating


def test_an_amplitude_that_grows_steadily_slows_in_decibels():
    levels = [Level(value=18, severity="critical")]  # 7.94 times, on day 219
    found = forecast(DAYS * DAY_S, 20 * np.log10(1 + WEAR) + noise(), levels, Kind.DECIBELS)
    assert found.likely_s / DAY_S == pytest.approx(219, abs=2)


@pytest.mark.parametrize("span_s", [3600, 7 * DAY_S, 1000 * DAY_S])
def test_a_life_may_last_an_hour_or_years(span_s):
    share = np.linspace(0, 1, 120)
    found = forecast(1.7e9 + span_s * share, 16 * (share - 0.5).clip(0) + noise(0.2, 120), LIMIT)
    assert (found.likely_s - 1.7e9) / span_s == pytest.approx(1.125, abs=0.02)


def test_a_fall_to_a_low_limit_mirrors_a_rise():
    rising, _ = days_of(WEAR + noise())
    falling, _ = days_of(-WEAR - noise(), [*LIMIT, Level(value=-10, severity="low", is_high=False)])
    assert (falling.likely_s, falling.value) == (rising.likely_s, -rising.value)
    assert falling.band.low == pytest.approx(-rising.band.high)


def test_the_next_limit_is_the_first_that_lies_ahead():
    levels = [Level(value=value, severity="high") for value in (20, 4, 10)]
    assert days_of(WEAR + noise(), levels)[0].level.value == 10
    assert forecast(DAYS * DAY_S, WEAR + noise(), levels[1:2]) is NoForecast.PAST_LIMITS


def test_it_starts_again_after_a_repair():
    def repaired(day, pace):
        return np.where(day > DAYS, 9 * DAYS / day, pace * (DAYS - day)) + noise()

    assert days_of(repaired(120, 0.08))[1] == pytest.approx(245, abs=3)
    for day in (120, 190, 197, 199):
        assert isinstance(
            forecast(DAYS * DAY_S, repaired(day, 0), LIMIT, Kind.RESIDUAL), NoForecast
        )


def test_a_step_during_wear_brings_the_date_nearer_but_not_the_pace():
    assert days_of(WEAR + 2 * (DAYS > 150) + noise())[1] == pytest.approx(240, abs=3)


def test_gaps_and_spikes_hardly_move_the_date():
    values = WEAR + noise()
    values[::97] += 30
    values[3000:3700] = np.nan
    assert days_of(values)[1] == pytest.approx(280, abs=3)


def test_a_daily_cycle_reaches_the_limit_at_its_peak():
    found, day = days_of(WEAR + 2 * np.sin(2 * np.pi * DAYS) + noise())
    assert day == pytest.approx(240, abs=3) and found.is_at_high_load


def test_an_excess_that_grows_with_load_is_forecast_at_high_load():
    load = np.random.default_rng(1).choice([0.2, 0.6, 1.0], 100).repeat(48)
    assert days_of(WEAR * load + noise(), conditions=[load])[1] == pytest.approx(280, abs=5)


def test_a_spring_is_no_trend():
    for last_day in (150, 200):
        days = DAYS[: last_day * 24]
        values = -5 * np.cos(2 * np.pi * (days - 40) / 365) + noise(count=len(days))
        assert forecast(days * DAY_S, values, LIMIT) is NoForecast.NO_TREND


@pytest.mark.parametrize("values", [[], [1.0] * 11, [np.nan] * 50])
def test_a_few_values_are_too_little(values):
    assert forecast(np.arange(len(values)), values, LIMIT) is NoForecast.TOO_LITTLE_HISTORY


@pytest.mark.filterwarnings("error")
@settings(max_examples=150)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([0, 1, 3600, 3600, DAY_S, 90 * DAY_S]),
            st.sampled_from([0, 0, 0.1, 0.1, 0.1, 1, -3, 1e30, np.nan]),
            st.integers(1, 40),
        ),
        max_size=8,
    )
)
def test_any_history_gets_an_answer(stretches):
    rows = [(wait, rise) for wait, rise, count in stretches for _ in range(count)]
    waits, rises = np.array(rows, float).reshape(-1, 2).T
    found = forecast(waits.cumsum(), np.nancumsum(rises) + 0 * rises, LIMIT, Kind.RESIDUAL, [rises])
    assert isinstance(found, NoForecast) or found.early_s <= found.late_s < np.inf
