"""The workstation: readers, simulators, fitting, evaluation and the field loop.

Names load on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "CSERFClassifier": "trainer.valve.forest",
    "read_table": "trainer.readers",
    "read_recording": "trainer.readers",
    "read_manifest": "trainer.readers",
    "read_machine": "edge.machinery.machine",
    "analyse": "trainer.analysis.recording",
    "simulate_valve": "trainer.valve.simulator",
    "simulate_pump": "trainer.pump.simulator",
    "train_valve": "trainer.valve.training",
    "train_pump": "trainer.pump.training",
    "build": "codegen.build",
    "open_model": "trainer.inference",
    "predict": "trainer.inference",
    "evaluate": "trainer.inference",
    "retrain": "trainer.retraining",
    "field_report": "trainer.outlook.report",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'trainer' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
