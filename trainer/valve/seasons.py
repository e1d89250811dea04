"""A synthetic year of sibling valves under one load and one sky. No figure is from a real valve.

Each heat sink follows its inlet water and the square of the current, through a thermal lag. From
July one valve's cooler fouls, which shows most at high load, and another's sensor drifts.
"""

from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.signal import lfilter

from edge.basics.files import write_atomically

GIVEN = ("load_a", "ambient_c", "inlet_c")
FOULING, DRIFTING = "valve-03", "valve-08"
START, FAULTS_FROM = datetime(2025, 3, 1), datetime(2025, 7, 1)
_VALVES, _DAYS, _ROWS_A_DAY = 12, 365, 24
_RATED_A, _RATED_RISE_K = 4000.0, 32.0
_FOULING_A_DAY = 0.002  # of the thermal resistance
_DRIFT_K_A_DAY = 0.06


def write_year(table: pl.DataFrame, out: Path) -> None:
    write_atomically(out, table.write_csv(datetime_format="%Y-%m-%dT%H:%M:%S").encode())


def year_table(seed: int = 0) -> pl.DataFrame:
    """An hourly row for each valve, in time order."""
    rng, n = np.random.default_rng(seed), _DAYS * _ROWS_A_DAY
    days = np.arange(n)[:, None] / _ROWS_A_DAY

    def wander(hours: float, columns: int = 1) -> NDArray[np.float64]:
        """Noise of deviation 1 that changes over about so many hours."""
        kicks = rng.normal(size=(n, columns)) * (days > 0)
        return np.asarray(_lagged(kicks, hours) / np.sqrt(np.tanh(0.5 / hours)))

    def noise(deviation: float) -> NDArray[np.float64]:
        return rng.normal(0, deviation, (n, _VALVES))

    def each(deviation: float) -> NDArray[np.float64]:
        return rng.normal(0, deviation, _VALVES)

    season = -np.cos(2 * np.pi * (days + 40) / _DAYS)  # 1 in late July
    daytime = -np.cos(2 * np.pi * (days - 1 / 8))
    ambient_c = 14 + 13 * season + 4 * daytime + 3 * wander(72)
    load = np.clip(0.65 + 0.06 * season + 0.12 * daytime + 0.17 * wander(36), 0.1, 1.05)
    heat = _lagged(0.8 * load**2 + 0.2 * load, 0.7)
    # A bypass valve keeps the water warm in cold weather.
    inlet_c = 22 + np.logaddexp(0, (_lagged(ambient_c, 2) + 12 * heat - 18) / 2) * 1.5
    names = [f"valve-{number:02}" for number in range(1, _VALVES + 1)]
    ill_days = np.maximum(days - (FAULTS_FROM - START).days, 0)
    resistance = 1 + each(0.02) + _FOULING_A_DAY * ill_days * np.equal(names, FOULING)
    drift_k = _DRIFT_K_A_DAY * ill_days * np.equal(names, DRIFTING)
    heatsink_c = inlet_c + _RATED_RISE_K * heat * resistance + 0.2 * wander(48, _VALVES)
    flow = 1 + each(0.02) + 0.003 * wander(24, _VALVES)
    columns = {
        "load_a": _RATED_A * load + noise(8),
        "ambient_c": ambient_c + noise(0.2),
        "inlet_c": inlet_c + noise(0.1),
        "heatsink_c": heatsink_c + each(1.0) + drift_k + noise(0.4),
        "outlet_c": inlet_c + 9 * heat / flow + each(0.3) + noise(0.15),
        "reactor_c": _lagged(0.3 * ambient_c + 0.7 * inlet_c + 25 * heat, 4)
        + each(1.5)
        + noise(0.5),
        "flow_l_min": 120 * flow + noise(0.6),
    }
    hours = np.arange(n).repeat(_VALVES).astype("timedelta64[h]")
    return pl.DataFrame(
        {"time": np.datetime64(START, "ms") + hours, "valve": names * n}
        | {name: values.ravel().round(2) for name, values in columns.items()}
    )


def _lagged(values: NDArray[np.float64], hours: float) -> NDArray[np.float64]:
    kept = np.exp(-1 / hours)
    return np.asarray(lfilter([1 - kept], [1, -kept], values - values[:1], axis=0) + values[:1])
