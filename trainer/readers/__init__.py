"""Tables, recordings and manifests, from files as people and instruments save them."""

from trainer.readers.columns import Column
from trainer.readers.manifest import Entry, column_role, is_manifest, lists_files, read_manifest
from trainer.readers.options import ReadOptions
from trainer.readers.recording import Recording, read_recording
from trainer.readers.table import Table, read_parts, read_table
from trainer.readers.text import text_encoding

__all__ = [
    "Column",
    "Entry",
    "ReadOptions",
    "Recording",
    "Table",
    "column_role",
    "is_manifest",
    "lists_files",
    "read_manifest",
    "read_parts",
    "read_recording",
    "read_table",
    "text_encoding",
]
