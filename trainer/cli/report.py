"""`report`."""

from datetime import date, datetime
from pathlib import Path

import click

from trainer.cli.options import FOLDER, NEW_PATH


def _date(_: click.Context, __: click.Parameter, text: str | None) -> date | None:
    if text is None:
        return None
    for parse in (date.fromisoformat, datetime.fromisoformat):
        try:
            return parse(text)
        except ValueError:
            continue
    raise click.BadParameter(f"{text!r} is not a date; write 2026-03-31 or 2026-03-31T14:00")


@click.command()
@click.argument("field", type=FOLDER)
@click.option("--from", "start", callback=_date, metavar="DATE", help="The period's first day.")
@click.option("--to", "end", callback=_date, metavar="DATE", help="Its last, as known then.")
@click.option("--until", callback=_date, metavar="DATE", help="Such as the next outage.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--out", type=NEW_PATH, metavar="PAGE.html", help="Also a page to print.")
def report(
    field: Path,
    start: date | None,
    end: date | None,
    until: date | None,
    as_json: bool,
    out: Path | None,
) -> None:
    """Rank the assets of a field folder, and forecast when they reach their limits."""
    from trainer.outlook.report import field_report

    found = field_report(field, start, end, until)
    click.echo(found.json() if as_json else found.text())
    if out:
        from trainer.outlook.page import write_report

        write_report(found, out)
        click.echo(f"Wrote {out}", err=True)
