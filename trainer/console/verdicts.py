"""What the gateway said of one capture, beside its label."""

import csv
from collections import Counter
from dataclasses import dataclass

from edge.domain.capture import Judged
from edge.domain.decision import UNKNOWN
from trainer.console import labelling
from trainer.field.folder import AssetFolder, Pulled
from trainer.field.review import contradiction, healthy_names
from trainer.spreadsheet import unescape


@dataclass(frozen=True)
class VerdictsView:
    diagnosis: str
    judged: Judged
    counts: list[tuple[str, int]]  # over the whole capture, in order of first appearance
    label: str | None
    doubt: str | None  # what the gateway said, if the label contradicts it


def verdicts_view(folder: AssetFolder, pulled: Pulled, normal: str) -> VerdictsView:
    label, counts = labelling.labels(folder).get(pulled.file), Counter[str]()
    if pulled.verdicts and (path := folder.resolve(pulled.verdicts)).exists():
        with path.open(encoding="utf-8", newline="") as file:
            counts.update(map(_in_a_word, csv.DictReader(file)))
    doubt = label and contradiction(label, pulled.judged, pulled.state, healthy_names(normal))
    diagnosis = labelling.diagnosis_text(pulled)
    return VerdictsView(diagnosis, pulled.judged, list(counts.items()), label, doubt)


def _in_a_word(verdict: dict[str, str]) -> str:
    state, quality = unescape(verdict.get("state") or UNKNOWN), verdict.get("quality", "")
    if state != UNKNOWN:
        return state
    return verdict.get("judged", "") if quality == "good" else quality
