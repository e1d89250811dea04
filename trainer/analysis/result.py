"""What `analyse` found, as text and as JSON."""

import json
from dataclasses import dataclass
from pathlib import Path

from edge.domain.channels import Channel
from edge.domain.symptoms import Symptom
from edge.machinery.findings import Sign
from edge.machinery.machine import Machine
from edge.machinery.spectra import Spectra


@dataclass(frozen=True)
class Analysis:
    path: Path
    rate_hz: float
    seconds: float
    channels: tuple[Channel, ...]
    machine: Machine
    stated_rpm: float | None  # if None, the spectra's orders are of an arbitrary speed
    spectra: Spectra
    signs: tuple[Sign, ...]  # the strongest first
    has_baseline: bool
    notes: tuple[str, ...]  # what could not be looked for, and what was seen but not named

    @property
    def speed_rpm(self) -> float | None:
        """As measured, or as stated where the signal does not show it."""
        return self.stated_rpm and round(self.spectra.speed_rpm, 1)

    @property
    def findings(self) -> list[Symptom]:
        return [sign.symptom for sign in self.signs]

    @property
    def speed_text(self) -> str:
        if self.stated_rpm is None:
            return "not given"
        if self.spectra.speed_is_measured:
            return f"{self.speed_rpm:.0f} rpm, measured; stated as {self.stated_rpm:g}"
        return f"{self.stated_rpm:g} rpm, as stated; the signal does not show it"

    @property
    def summary(self) -> str:
        if self.signs:
            return f"{len(self.signs)} finding{'s' * (len(self.signs) > 1)}"
        if self.has_baseline:
            return "No line has risen over the baseline"
        return "No clear finding; a faint fault shows only against a baseline"

    def text(self) -> str:
        lines = [f"Speed: {self.speed_text}", self.summary]
        lines += [f"  {symptom.finding}: {symptom.text}" for symptom in self.findings]
        return "\n".join(lines + [f"Note: {note}" for note in self.notes])

    def json(self) -> str:
        fields = {
            "speed_rpm": self.speed_rpm,
            "speed_is_measured": self.spectra.speed_is_measured,
            "findings": [
                {"name": symptom.finding, "where": symptom.where, "text": symptom.text}
                for symptom in self.findings
            ],
            "notes": self.notes,
        }
        return json.dumps(fields, indent=2)
