"""The long fault run: `python -m benchmarks.faults [COUNT [SEED]]`."""

import sys
import tempfile

from benchmarks.measure import print_table
from benchmarks.prepared import mosquitto, prepared
from tests.faults import run_faults


def main(count: int = 240, seed: int = 0) -> None:
    with prepared() as models, tempfile.TemporaryDirectory() as folder:
        audit = run_faults(mosquitto(), folder, models.key, models.valve, models.pump, count, seed)
    counts = {**audit.faults, **{k: v for k, v in vars(audit).items() if k != "faults"}}
    print_table(f"Fault run, seed {seed} (synthetic input)", ["What", "Count"], counts.items())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
