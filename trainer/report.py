"""The pieces of a self-contained `report.html`. Every piece shows users' text as text."""

import io
import warnings
from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from markupsafe import Markup
from matplotlib.figure import Figure

from trainer.metrics import Scores, score_lines

FEW_EXAMPLES = 20
_PLOT_STYLE = {
    "svg.fonttype": "none",  # the browser draws text, so that any script shows
    "svg.hashsalt": "valvewatch",
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.25,
    "font.size": 9,
    "legend.frameon": False,
}
_PAGE = Markup("""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title><style>
body {{ font: 15px/1.5 system-ui, sans-serif; color: #1c2733; max-width: 56rem;
  margin: 2rem auto; padding: 0 1rem }}
h2 {{ margin-top: 2rem; border-bottom: 1px solid #d5dbe1 }}
table {{ border-collapse: collapse; margin: .8rem 0; font-variant-numeric: tabular-nums }}
th, td {{ padding: .25rem .8rem; border-bottom: 1px solid #e4e8ec; text-align: left }}
img {{ max-width: 100% }}
.warning {{ background: #fff4de; border-left: 4px solid #d98500; padding: .5rem .8rem }}
</style></head><body><h1>{title}</h1>
{body}
</body></html>
""")


def heading(text: str) -> Markup:
    return Markup("<h2>{}</h2>").format(text)


def paragraph(text: str) -> Markup:
    return Markup("<p>{}</p>").format(text)


def warning(text: str) -> Markup:
    return Markup('<p class="warning">{}</p>').format(text)


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> Markup:
    def line(tag: str, cells: Sequence[object]) -> Markup:
        inner = Markup().join(Markup("<{0}>{1}</{0}>").format(tag, cell) for cell in cells)
        return Markup("<tr>{}</tr>").format(inner)

    lines = [line("th", header), *(line("td", row) for row in rows)]
    return Markup("<table>{}</table>").format(Markup("\n").join(lines))


@contextmanager
def plot(
    page: list[Markup], caption: str, size_in: tuple[float, float] = (8.5, 3.2)
) -> Iterator[Figure]:
    """Yield a figure to draw on, then add it to `page`."""
    with matplotlib.rc_context(_PLOT_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=size_in, layout="constrained")
        yield figure
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata={"Date": None})
    image = Markup('<img alt="{}" src="data:image/svg+xml;base64,{}">')
    page += [paragraph(caption), image.format(caption, b64encode(svg.getvalue()).decode())]


def cautions(scores: Scores) -> list[str]:
    """What an engineer must know before trusting `scores`."""
    found = []
    if scores.always_alarm_amc is not None and scores.amc > 0.95 * scores.always_alarm_amc:
        found.append(
            f"This model is no better than always alarming: its mistakes cost {scores.amc:.3f} "
            f"against {scores.always_alarm_amc:.3f}."
        )
    for name, row in zip(scores.classes, scores.confusion, strict=True):
        if sum(row) < FEW_EXAMPLES:
            found.append(f"{name} has too few examples to judge: {sum(row)} held out.")
    return found


def score_tables(scores: Scores) -> list[Markup]:
    """The measures, with 95% intervals on the rates, and the confusion matrix."""
    rows = [(name, *row) for name, row in zip(scores.classes, scores.confusion, strict=True)]
    return [
        table(("Measure", "Held-out value (95% interval)"), score_lines(scores)),
        table(("True ↓, predicted →", *scores.classes), rows),
    ]


def write_report(path: Path, title: str, page: Iterable[Markup]) -> None:
    path.write_text(_PAGE.format(title=title, body=Markup("\n").join(page)), encoding="utf-8")
