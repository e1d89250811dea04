import sqlite3
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.config.gateway import parse_config
from edge.domain.decision import Quality
from edge.domain.summaries import Summaries, Tracked
from edge.engine.summaries import Summariser
from edge.errors import ValvewatchError
from edge.journal.hours import HourStore

QUANTITIES = tuple(Tracked(subject=name, measure="value") for name in "ab")
START_S = 1_800_000_000.0  # a whole hour


def hours(first, count, quantities=QUANTITIES, value=1.0):
    figures = np.full((count, 3, len(quantities)), value, np.float32)
    start_s = START_S + 3600 * np.arange(first, first + count)
    return Summaries(quantities, start_s, np.ones(count, np.int64), np.ones((count, 2)), figures)


def pulled(store, epoch=None, after=0, assets="*"):
    found = []
    while True:
        page = store.page(epoch, after, assets)
        found, epoch, after = found + list(page.summaries()), page.epoch, page.after
        if not page.has_more:
            return found, epoch, after


@given(st.integers(0, 99), st.integers(1, 200))
def test_hours_summed_row_by_row_are_those_of_numpy(seed, flush_every):
    rng, kept = np.random.default_rng(seed), {}
    times, values = START_S + np.sort(rng.uniform(0, 4 * 3600, 150)), rng.normal(size=(150, 2))
    values[rng.random(150) < 0.3, 1] = np.nan
    stopped = rng.random(150) < 0.1

    def keep(part):
        kept.update(zip(part.start_s, zip(part.figures, part.seconds, strict=True), strict=True))

    summariser = Summariser(keep)
    for row, time in enumerate(times):
        quality = Quality.STOPPED if stopped[row] else Quality.GOOD
        summariser.add(QUANTITIES, time, 2.0, quality, 0, values[row])
        if row % flush_every == 0:
            summariser.flush()
    summariser.flush()
    assert len(kept) == 4
    for start_s, (figures, seconds) in kept.items():
        own = times // 3600 == start_s // 3600
        expected = [
            how(values[own & ~stopped], axis=0) for how in (np.nanmean, np.nanmin, np.nanmax)
        ]
        np.testing.assert_allclose(figures[:, 1:], expected, rtol=1e-5, atol=1e-6)
        assert seconds.tolist() == [2 * (own & ~stopped).sum(), 2 * (own & stopped).sum()]


def test_an_hour_that_has_grown_comes_again_and_nothing_else_does(tmp_path):
    store = HourStore(tmp_path / "hours.sqlite", 10**6)
    store.keep("a", hours(0, 3))
    store.keep("b", hours(0, 2))
    found, epoch, after = pulled(store, assets="a*")
    assert [(asset, len(part.count), part.quantities) for asset, part in found] == [
        ("a", 3, QUANTITIES)
    ]
    store.keep("a", hours(2, 1, value=5))
    store.close()
    ((_, part),), *_ = pulled(HourStore(tmp_path / "hours.sqlite", 10**6), epoch, after)
    assert (part.start_s.tolist(), part.figures.max()) == ([START_S + 7200], 5)


def test_the_default_size_holds_two_years_of_pumps_and_a_smaller_one_keeps_the_newest(tmp_path):
    quantities = tuple(Tracked(subject=str(at), measure="value") for at in range(4 * 17 + 2))
    assets = (f'{{ name = "p{n}", source = {{ kind = "mqtt", topic = "t" }} }}' for n in range(128))
    toml = 'station = "s"\ngateway = "g"\nmqtt.url = "mqtt://localhost"\n'
    toml += f"asset = [{', '.join(assets)}]"
    default_bytes = parse_config(toml.encode(), tmp_path).hours_bytes
    for share, path in ((1, tmp_path / "whole"), (0.1, tmp_path / "small")):
        store = HourStore(path, size := int(share * default_bytes / 128))
        for first in range(0, 17_568, 72):
            store.keep("converter-valve-01", hours(first, 72, quantities))
            store.write()
        starts = np.concatenate([part.start_s for _, part in pulled(store)[0]])
        assert starts[-1] == START_S + 17_567 * 3600 and path.stat().st_size < size + 100_000
        assert (len(starts) == 17_568) == (store.problem is None) == (share == 1)


def test_what_cannot_be_written_waits_and_a_corrupt_file_is_set_aside(tmp_path):
    store = HourStore(tmp_path / "later" / "hours.sqlite", 10**6)
    store.keep("a", hours(0, 1))
    store.write()
    assert "cannot be written" in store.problem
    (tmp_path / "later").mkdir()
    (tmp_path / "later" / "hours.sqlite").write_bytes(b"x" * 4096)
    store.write()
    assert len(pulled(store)[0]) == 1 and "set aside" in store.problem


def test_a_later_format_is_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "hours.sqlite")) as db:
        db.execute("PRAGMA user_version = 9")
    with pytest.raises(ValvewatchError, match="upgrade"):
        pulled(HourStore(tmp_path / "hours.sqlite", 10**6))
