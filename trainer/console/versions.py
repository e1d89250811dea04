"""A cache key that changes when files do, since a pull or a spreadsheet may write at any time."""

from pathlib import Path

Version = tuple[tuple[int, int, int], ...]


def version(*paths: Path) -> Version:
    stats = [path.stat() for path in paths if path.exists()]
    return tuple((stat.st_ino, stat.st_mtime_ns, stat.st_size) for stat in stats)
