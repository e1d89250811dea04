"""`train valve` and `simulate valve`."""

from pathlib import Path
from typing import Any

import click

from trainer.cli.options import FILE, NEW_PATH, comma_list, seed_option, train_options
from trainer.cli.reading import read_options


@click.command()
@click.argument("tables", metavar="TABLE...", type=FILE, nargs=-1)
@click.option("--label", metavar="COL", help="The column that holds the state.")
@click.option("--manifest", type=FILE, help="A list of tables, each with a label and a group.")
@click.option("--group", metavar="COL", help="The machine or event; it is never split.")
@click.option(
    "--given",
    metavar="COL,COL",
    callback=comma_list,
    help="The operating point, load first. The other columns are expected from it.",
)
@click.option("--ignore", metavar="COL", multiple=True, help="A column to leave out. Repeatable.")
@click.option("--keep", metavar="COL", multiple=True, help="Use a column that looks like an id.")
@click.option(
    "--optional", metavar="COL", multiple=True, help="A column that may be missing. Repeatable."
)
@click.option(
    "--history",
    type=click.IntRange(2, 3600),
    metavar="N",
    help="Add each measurement's level and trend over the last N rows.",
)
@train_options
@click.option("--criterion", type=click.Choice(["cost", "paper"]), help="How splits are chosen.")
@click.option("--vote", type=click.Choice(["average", "majority"]), help="How trees are combined.")
@click.option(
    "--max-size-mb",
    type=click.FloatRange(0.05, 16),
    metavar="MB",
    help="Prune the compiled forest to this size (default 8).",
)
@click.option("--jobs", type=click.IntRange(1), metavar="N", help="Threads (default: all cores).")
@click.option("--cluster", metavar="ADDRESS", help="Run the search on this Dask scheduler.")
@read_options
def train_valve(
    tables: tuple[Path, ...],
    manifest: Path | None,
    out: Path,
    asset: str | None,
    jobs: int | None,
    cluster: str | None,
    **given: Any,
) -> None:
    """Fit the cost-sensitive forest on tables of SCADA or inspection values."""
    from codegen.modeldir import REPORT_FILE
    from trainer.valve import training
    from trainer.valve.options import ValveOptions, Workers

    given = {name: value for name, value in given.items() if value is not None}
    options = ValveOptions(**given, workers=Workers(jobs or -1, cluster))
    result = training.train_valve(tables, out, options, manifest=manifest, asset=asset)
    click.echo(result.summary())
    click.echo(f"Wrote {out}; read {out / REPORT_FILE}")


@click.command()
@click.option("--out", type=NEW_PATH, required=True, metavar="FILE.csv", help="The table.")
@click.option(
    "--rows", type=click.IntRange(100, 5_000_000), default=1431, metavar="N", help="Default 1431."
)
@click.option("--year", is_flag=True, help="Hourly rows of 12 valves through a year, unlabelled.")
@seed_option
def simulate_valve(out: Path, rows: int, year: bool, seed: int) -> None:
    """Write synthetic valve records: 39 quantities, and four states in the column `state`."""
    if year:
        from trainer.valve import seasons

        seasons.write_year(seasons.year_table(seed), out)
        click.echo(
            f"Wrote a synthetic year to {out}. From {seasons.FAULTS_FROM:%Y-%m-%d}, "
            f"{seasons.FOULING} fouls and {seasons.DRIFTING} has a drifting sensor; train on "
            f"earlier rows with --baseline --group valve --given {','.join(seasons.GIVEN)}"
        )
        return
    from trainer.valve import simulator

    simulator.simulate_valve(out, seed, rows)
    order = ",".join(simulator.STATES)
    click.echo(f"Wrote {rows:,} synthetic rows to {out}; train with --label state --order {order}")
