"""Tells the user, on stderr, what long work is doing."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


@contextmanager
def progress(task: str, steps: int | None = None) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each step. A terminal gets a bar, and a log one line."""
    if not sys.stderr.isatty():
        say(f"{task}...")
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        job = bar.add_task(task, total=steps)
        yield lambda: bar.advance(job)
        bar.update(job, total=1, completed=1)
