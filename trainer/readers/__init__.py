"""Tables, recordings and manifests, from files as people and instruments save them."""

from trainer.readers.columns import Column
from trainer.readers.manifest import Entry, is_manifest, read_manifest
from trainer.readers.options import ReadOptions
from trainer.readers.recording import Recording, read_recording
from trainer.readers.table import Table, read_table

__all__ = [
    "Column",
    "Entry",
    "ReadOptions",
    "Recording",
    "Table",
    "is_manifest",
    "read_manifest",
    "read_recording",
    "read_table",
]
