"""A healthy-only valve model through the seasons, by `train`, `build`, `predict` and `replay`.

python -m benchmarks.valve_baseline [--data DIR] [--seeds 5]
"""

import argparse
import io
import os
import tempfile
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import HuberRegressor
from sklearn.preprocessing import StandardScaler

from benchmarks.measure import VALVEWATCH, print_table, run_command
from benchmarks.valve_tables import FIRST_SEED
from trainer.valve.seasons import DRIFTING, FAULTS_FROM, FOULING, GIVEN, year_table

SUMMER = datetime(2025, 6, 1)
EDP_GIVEN = ("Grd_Prod_Pwr_Avg", "Amb_Temp_Avg")
EDP_COLUMNS = (
    *(f"HVTrafo_Phase{phase}_Temp_Avg" for phase in (1, 2, 3)),
    *("Grd_InverterPhase1_Temp_Avg", "Cont_VCP_ChokcoilTemp_Avg", "Cont_VCP_WtrTemp_Avg"),
    "Grd_Busbar_Temp_Avg",
)
IS_SOUND = pl.col("unit").is_in(["T06", "T11"])
PEER_ROWS = 3  # in a row make a peer's alarm, which clears after as many without


class Chain:
    def __init__(self, folder, train, *options):
        self.folder = Path(tempfile.mkdtemp(dir=folder))
        self.env = {**os.environ, "XDG_CONFIG_HOME": str(folder)}
        model, self.bundle = self.folder / "m", self.folder / "m.vwb"
        table = self.written(train)
        self.run("train", "valve", table, "--baseline", "--group", "unit", "--out", model, *options)
        self.run("build", model, "--out", self.bundle)

    def written(self, table):
        table.write_csv(self.folder / "rows.csv")
        return self.folder / "rows.csv"

    def run(self, *arguments):
        return run_command(VALVEWATCH, *arguments, env=self.env)

    def __call__(self, command, table):
        printed = self.run(command, self.bundle, self.written(table)).stdout
        return pl.read_csv(io.StringIO(printed), try_parse_dates=True, infer_schema_length=None)


def regression(train, test, given):
    """Huber's on the given columns, the first one's square and the machine; 4.5 deviations."""
    units = train["unit"].unique().to_list()

    def terms(table):
        squared = (pl.col(given[0]) ** 2).alias("squared")
        own = [(pl.col("unit") == unit).alias(unit) for unit in units]
        return table.select(*given, squared, *own).to_numpy()

    scaler, scores = StandardScaler().fit(terms(train)), {}
    known, new = scaler.transform(terms(train)), scaler.transform(terms(test))
    for name in train.drop("time", "unit", *given).columns:
        fit = HuberRegressor(max_iter=1000).fit(known, train[name])
        spread = 1.4826 * np.median(np.abs(train[name].to_numpy() - fit.predict(known)))
        scores[name] = np.abs(test[name].to_numpy() - fit.predict(new)) / spread
    sizes = np.array(list(scores.values()))
    return sizes.max(axis=0) >= 4.5, np.array(list(scores))[sizes.argmax(axis=0)]


def isolation_forest(train, test, given):
    forest = IsolationForest(contamination=0.01, random_state=FIRST_SEED).fit(
        train.drop("time", "unit")
    )
    return forest.predict(test.drop("time", "unit")) < 0, np.full(len(test), "")


PEERS = {"Regression": regression, "Isolation forest": isolation_forest}


def peer_alarms(test, flagged, where):
    """Its raised alarms, as `replay` would print them."""
    lines = []
    for (unit,), own in test.with_columns(flagged=flagged, where=where).group_by("unit"):
        active, run = False, 0
        for time, now, name in own.select("time", "flagged", "where").iter_rows():
            run = run + 1 if now != active else 0
            if run == PEER_ROWS:
                active, run = now, 0
                lines += [(datetime.fromisoformat(str(time)), unit, "medium", name)] * active
    schema = {"time": pl.Datetime, "asset": str, "severity": str, "detail": str}
    return pl.DataFrame(lines, schema, orient="row")


def methods(folder, train, test, given):
    """Each one's name, whether a row is not normal, and the machine alarms that it raises."""
    chain = Chain(folder, train, "--given", ",".join(given))
    raised = chain("replay", test).filter(event="raised", alarm="unfamiliar")
    raised = raised.with_columns(pl.col("time").dt.replace_time_zone(None))
    yield "valvewatch", (chain("predict", test)["state"] != "normal").to_numpy(), raised
    for name, peer in PEERS.items():
        flagged, where = peer(train, test, given)
        yield name, flagged, peer_alarms(test, flagged, where)


def edp_days(data):
    days = pl.read_csv(data / "edp-scada/daily.csv", try_parse_dates=True)
    days = days.filter(pl.col("n_10min") > 100)
    days = days.select(*EDP_GIVEN, *EDP_COLUMNS, time="date", unit="Turbine_ID")
    is_early = pl.col("time") < date(2016, 5, 1)
    return days.filter(is_early), days.filter(~is_early)


def edp(data, folder):
    train, test = edp_days(data)
    sound = test.select(IS_SOUND).to_series().to_numpy()
    for name, flagged, raised in methods(folder, train, test, EDP_GIVEN):
        grave = raised.filter(pl.col("severity") != "low")
        hot = grave.filter(pl.col("detail").str.contains("Phase3"), asset="T07")["time"].min()
        false = grave["asset"].is_in(["T06", "T11"]).sum()
        yield name, f"{flagged[sound].mean():.1%}", false, f"{hot:%Y-%m-%d}" if hot else "never"


def edp_with_less(data, folder):
    """The share of T06's and T11's later days that are not normal."""
    train, test = edp_days(data)
    for name, options in (("Power and ambient", ["--given", ",".join(EDP_GIVEN)]), ("Nothing", [])):
        shares = []
        for units in (["T06"], ["T11"], train["unit"].unique().to_list()):
            own = pl.col("unit").is_in(units)
            chain = Chain(folder, train.filter(own), *options)
            shares.append(
                (chain("predict", test.filter(own, IS_SOUND))["state"] != "normal").mean()
            )
        yield name, *(f"{share:.1%}" for share in shares)


def years(seeds):
    for seed in range(FIRST_SEED, FIRST_SEED + seeds):
        year = year_table(seed).rename({"valve": "unit"})
        yield year.filter(pl.col("time") < SUMMER), year.filter(pl.col("time") >= SUMMER)


def slow_faults(seeds, folder):
    found = {}
    for train, test in years(seeds):
        for name, _, raised in methods(folder, train, test, GIVEN):
            is_ill = pl.col("asset").is_in([FOULING, DRIFTING]) & (pl.col("time") >= FAULTS_FROM)
            grave = raised.filter(pl.col("severity") != "low")
            firsts = [
                own.filter(is_ill, asset=valve)["time"].min() or datetime.max
                for valve in (FOULING, DRIFTING)
                for own in (raised, grave)
            ]
            days = [(first - FAULTS_FROM) / timedelta(1) for first in firsts]
            found.setdefault(name, []).append([*days, len(grave.filter(~is_ill))])
    for name, runs in found.items():
        spans = zip(np.min(runs, axis=0), np.max(runs, axis=0), strict=True)
        yield name, *(f"{a:.0f} to {b:.0f}" if b < 1000 else "not always" for a, b in spans)


def hot_at_part_load(seeds, folder):
    shares = []
    for train, test in years(seeds):
        healthy = test.filter(~pl.col("unit").is_in([FOULING, DRIFTING]))
        part = healthy.filter(pl.col("load_a").is_between(2000, 2800))
        tables = healthy, part.with_columns(pl.col("heatsink_c") + 15)
        chain = Chain(folder, train)
        ours = [(chain("predict", own)["state"] == "normal").mean() for own in tables]
        shares.append([ours, [1 - isolation_forest(train, own, ())[0].mean() for own in tables]])
    for name, own in zip(("valvewatch", "Isolation forest"), np.mean(shares, axis=0), strict=True):
        yield name, *(f"{share:.1%}" for share in own)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if given.data:
            header = "", "T06 and T11: days not normal", "Medium alarms", "T07's phase 3, medium"
            print_table("edp-scada", header, edp(given.data, folder))
            header = "Given", "T06 alone", "T11 alone", "All four"
            print_table("edp-scada, days not normal", header, edp_with_less(given.data, folder))
        header = "", "Fouling: any alarm", "Medium", "Drift: any alarm", "Medium", "False, medium"
        print_table("A synthetic year, in days", header, slow_faults(given.seeds, folder))
        header = "", "Healthy rows normal", "Hot rows normal"
        print_table("15 K too hot, nothing given", header, hot_at_part_load(given.seeds, folder))


if __name__ == "__main__":
    main()
