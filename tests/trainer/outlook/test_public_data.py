from datetime import date, timedelta

import polars as pl

from trainer.outlook.report import field_report

COLUMNS = (
    "^(date|Turbine_ID|Grd_(Prod_Pwr|Inverter|Busbar).*|Amb_Temp.*|HVTrafo.*|Cont_VCP_[CW].*)$"
)


def test_seasons_in_the_residuals_of_healthy_turbines_are_seldom_forecast(
    shared_data, valvewatch, tmp_path
):
    """No column is given, so the weather is not allowed for."""
    days = pl.read_csv(shared_data / "edp-scada/daily.csv").filter(pl.col("n_10min") > 100)
    days, table, model = days.select(COLUMNS), tmp_path / "days.csv", tmp_path / "model"
    days.filter(pl.col("date") < "2016-05").write_csv(table)
    valvewatch("train", "valve", table, "--baseline", "--group", "Turbine_ID", "--out", model)
    valvewatch("build", model, "--out", tmp_path / "m.vwb")
    days.filter(pl.col("Turbine_ID").is_in(["T06", "T11"])).write_csv(table)
    valvewatch("replay", tmp_path / "m.vwb", table, "--out", tmp_path / "field")
    ends = (date(2016, 5, 10) + timedelta(later) for later in range(0, 600, 20))
    assets = [asset for end in ends for asset in field_report(tmp_path / "field", end=end).assets]
    assert len(assets) == 60 and sum(bool(asset.standing.outlook) for asset in assets) <= 2
