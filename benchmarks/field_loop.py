"""The field loop on the real cavitation recordings: `python -m benchmarks.field_loop --data DIR`.

The first repeat is what happens at the station, and the second is what comes later.
"""

import argparse
import tempfile
from collections import Counter
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks.measure import VALVEWATCH, print_table, run_command
from benchmarks.prepared import mosquitto
from tests.station import Station
from tests.story import tell_story
from trainer.readers import read_manifest


def main(data: Path) -> None:
    entries = read_manifest(data / "pump-cavitation-vib" / "by-repeat.csv")

    def recordings(group: str, label: str) -> list:
        return [e.open().read() for e in entries if (e.group, e.label) == (group, label)]

    worst = max(
        {entry.label for entry in entries} - {"healthy"}, key=lambda name: (len(name), name)
    )
    lists = [
        recordings(group, label) for group in ("repeat1", "repeat2") for label in ("healthy", worst)
    ]
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Station(mosquitto(), folder, [])) as station,
    ):
        run = partial(run_command, VALVEWATCH)
        story = tell_story(run, station, entries[0].rate_hz, *lists, "cavitation")
    states, alarms, advice, seconds = story

    def tally(found: list[str]) -> str:
        return ", ".join(f"{count} {state}" for state, count in Counter(found).most_common())

    rows = [(model, *map(tally, found)) for model, found in states.items()]
    print_table("States of the later windows", ["Model", "Healthy", worst], rows)
    print(f"\nThe baseline alarmed on {alarms.count('raised')} of {len(lists[1])} recordings.")
    print(advice)
    print_table("The last run of each command", ["Command", "Seconds"], seconds.items())


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--data", type=Path, required=True)
    main(parser.parse_args().data)
